"""Finding CANN, in installations that are old, incomplete or extended.

Starting torch_npu takes seconds, so each of these processes also checks something else that needs
one of its own.
"""

import os
from pathlib import Path

import pytest
import torch

from tests import standin
from tests.processes import run_python
from torch_cann_ops.npu import aclnn, symbols


def test_libraries_are_tried_in_torch_npus_order(tmp_path, monkeypatch):
    def touch(*parts):
        path = tmp_path.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return str(path)

    folders = ["mine", "opp/vendors/second", "opp/vendors/first", "opp/vendors/unlisted"]
    vendors = [touch(folder, "op_api/lib/libcust_opapi.so") for folder in folders]
    (tmp_path / "opp/vendors/config.ini").write_text("# vendors\nload_priority=second,gone,first\n")
    for name in ("libopapi_nn.so", "libopapi_math.so", "libopapi.so", "libgraph.so"):
        touch("lib64", name)
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", f"{tmp_path}/gone::{tmp_path}/mine")
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path / "opp"))
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    standard = ["libopapi_math.so", "libopapi_nn.so", "libopapi.so", "libaclnn_ops_infer.so"]
    assert symbols.search_order()[:7] == [*vendors[:3], *standard]

    if os.getuid() == 0:
        os.chown(vendors[0], 12345, -1)
    else:
        monkeypatch.setattr(os, "getuid", lambda: 0)
    assert vendors[0] not in symbols.search_order()


@pytest.mark.standin
def test_locations():
    found = {name: Path(library).name for name, library in symbols.locations().items()}
    assert found["aclnnArgMin"] == "libopapi_math.so"
    assert found["aclnnGroupedQuantMax"] == "libopapi_nn.so"
    assert found["aclCreateTensor"] == "libnnopbase.so"
    assert found["aclGetRecentErrMsg"] == "libascendcl.so"


@pytest.mark.standin
def test_launching_a_missing_function_says_where_it_was_sought():
    with pytest.raises(
        aclnn.AclnnError, match=r"new: aclnnNew is in none of .*libopapi\.so.*doctor"
    ):
        aclnn.launch("new", "aclnnNew", aclnn.describe(torch.ones(1).npu()))


@pytest.mark.standin
@pytest.mark.played_as("Ascend950")
def test_a_950_on_an_incomplete_cann_9_1_and_then_that_direct_launch_repeats_nothing():
    script = """
import sys, warnings, torch, torch_cann_ops as cann
assert "torch_npu" not in sys.modules
assert "torchair" not in sys.modules
import torch_npu
from tests.npu.common import check, observe
from tests.records import BY_NAME, Call
from torch_cann_ops.npu import replay, symbols

found = symbols.locations()
assert found["aclnnArgMin"] is None and found["aclnnDiv"].endswith("/libopapi.so")
x = torch.randn(4, 6)
for name, call, engine, function in [
    ("div", Call(x, x[0]), "ai_core", "aclnnDiv"),
    ("argmin", Call(x.T, 1), "host", None),
    ("grouped_quant_max", Call(x, torch.ones(2), torch.tensor([1, 4])), "composite", None),
]:
    result, route, seen = observe(call.to("npu"), BY_NAME[name].op)
    check(BY_NAME[name], call, result)
    assert (route.engine, route.entry_point) == (engine, function), route

for _ in range(5):
    assert cann.div(x.npu(), x.npu()).cpu().equal(x / x)
assert not replay.plans and not replay._seen
"""
    hidden = ["libopapi_math.so", "libopapi_nn.so", "aclnnArgMin"]
    environment = standin.environment(standin.soc(), hide=hidden, cann_version="9.1.0")
    variables = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "TORCH_CANN_OPS_DIRECT_LAUNCH": "1"}
    errors = run_python(script, base=environment, **variables).stderr
    assert "runs on the host, with copies. The installed CANN lacks aclnnArgMin." in errors


@pytest.mark.standin
@pytest.mark.played_as("Ascend910B")
def test_composites_under_cann_8_5_and_then_a_launch_after_a_refused_torch_npu_op():
    script = """
import pytest, torch, torch_cann_ops as cann
from tests import casts, standin

x, scale, ends = torch.randn(4, 6).npu(), torch.ones(2).npu(), torch.tensor([1, 4]).npu()
with standin.record() as seen:
    x.int() // 2
assert seen.launches[-1].uses_ai_cpu
with standin.record() as seen:
    for dst_type, round_mode in casts.MODES:
        cann.grouped_fake_quant(x, scale, ends, round_mode, dst_type, padded=True)
assert not [launch.function for launch in seen.launches if launch.uses_ai_cpu]

for _ in range(4):  # derived at first, and then repeated
    with standin.inject_failure("aclnnAbs", phase=1), pytest.raises(RuntimeError):
        x.abs()  # torch_npu leaks this op's descriptors
    assert cann.argmin(ends, 0).item() == 0
"""
    run_python(script, base=standin.environment(standin.soc(), cann_version="8.5.0"))


@pytest.mark.standin
@pytest.mark.played_as("Ascend310P")
def test_a_vendors_library_comes_first_and_then_fails_on_the_queues_thread():
    script = """
import pytest, torch, torch_cann_ops as cann
from tests import standin

x = torch.ones(3).npu()
with standin.record() as seen:
    cann.argmin(x)
assert seen.launches[0].library == "libcust_opapi.so"
with pytest.raises(RuntimeError, match="(?s)cann::argmin/aclnnArgMin.*injected"):
    with standin.inject_failure("aclnnArgMin", phase=2, status=361001):
        cann.argmin(x).item()
assert standin.open_handles() == standin.Handles()
"""
    environment = standin.environment(standin.soc(), queue_mode=1, vendor=True)
    errors = run_python(script, base=environment).stderr
    assert "argmin: aclnnArgMin failed with status 361001 (ACLNN_ERR_RUNTIME_ERROR)" in errors
