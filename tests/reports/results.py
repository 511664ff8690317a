"""Findings made by hand."""

import collections

from torch_cann_ops.reports.findings import Finding, Results, Site

SOC = "Ascend910B4"


def site(file="model.py", line=41, installed_as=None):
    return Site(file, line, f"/nowhere/{file}", installed_as)


def finding(op="aten::cumsum", engine="ai_cpu", **fields):
    defaults = {"dtype": "int64", "waits": False, "site": site(), "caller": None, "test": None}
    return Finding(op, engine=engine, **defaults | {"reason": "Why.", "advice": None} | fields)


def results(counts, ai_core=0):
    found = Results(SOC, collections.Counter(ai_core=ai_core), collections.Counter(counts))
    for each, count in counts.items():
        found.calls[each.engine] += count
    return found


#: What format_1.json holds.
STORED = {
    finding("aten::_local_scalar_dense", "transfer", waits=True, site=site("train.py", 9)): 20,
    finding(advice="x.float().cumsum(0)", test="tests/test_moe.py::test_step[0]"): 3,
    finding("aten::fmax", "host", dtype="float32", waits=True, site=site("lib/ops.py", 7)): 1,
    finding("aten::mm", "refused", dtype="float64", site=None): 1,
    finding("npu::npu_rare", "unknown", dtype="bfloat16"): 2,
}
