"""Slow paths and refusals that people have met on real cards, in public threads and manuals."""

import pytest
import torch

from tests import shared_data

from .expressions import calls_of, route_of, routes_of, worst

NAMES = {
    "counts": torch.tensor([2, 0, 5]),
    "rows": torch.tensor([1, 0]),
    "grid": torch.ones(2, 4),
    "wide": torch.ones(2, 4, dtype=torch.float64),
    "ids": torch.ones(2, dtype=torch.uint64),
    "layer": torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval(),
}


@pytest.mark.parametrize(
    ("story", "expression", "engine"),
    [
        ("offsets from expert counts", "counts.cumsum(0)", "ai_cpu"),
        ("their remedy", "counts.int().cumsum(0, dtype=torch.int32)", "ai_core"),
        ("tokens ordered by expert", "counts.argsort()", "ai_cpu"),
        ("their remedy", "counts.float().argsort(stable=True)", "ai_core"),
        ("graph edges ordered by node", "counts.sort(stable=True)", "ai_cpu"),
        ("token counts for a penalty", "counts.scatter_add(0, rows, rows)", "ai_cpu"),
        ("rows of a spectrum", "(grid * 1j).index_select(0, rows)", "ai_cpu"),
        ("a product of int16", "counts.short() * counts.short()", "ai_cpu"),
        ("a comparison of int16", "counts.short() == counts.short()", "ai_cpu"),
        ("equality of int64", "counts.equal(counts)", "ai_cpu"),
        ("max aggregation", "grid[0].scatter_reduce(0, rows, grid[1], 'amax')", "host"),
        ("the encoder's fast path", "layer(grid[None])", "host"),
        ("rotary tables in float64", "wide.repeat_interleave(2, dim=1)", "refused"),
        ("a complex gather", "(wide * 1j).gather(1, rows[None])", "refused"),
        ("a complex addcmul", "torch.addcmul(*[grid * 1j] * 3)", "refused"),
        ("seeds in uint64", "torch.randint(5, (1,), dtype=torch.uint64)", "refused"),
        ("video patches", "torch.empty([2] * 10).transpose(2, 5).contiguous()", "refused"),
        ("a look-up in complex rotary tables", "(grid * 1j)[rows]", "refused"),
        ("rotary products in complex128", "(wide * 1j) * (wide * 1j)", "ai_cpu"),
        ("complex32 noise", "torch.randn(2, dtype=torch.complex32)", "refused"),
        ("a check of complex results", "torch.isclose(grid * 1j, grid * 1j)", "refused"),
        ("accepted draft tokens", "(grid > 0).cumprod(1)", "refused"),
        ("cautious weight decay", "grid.addcmul(grid, grid > 0)", "refused"),
        ("padding in a byte buffer", "grid.byte().masked_fill_(grid > 0, 0)", "refused"),
        ("request ids in uint64", "torch.cat([ids, ids])", "refused"),
        ("a reference in float64", "wide @ wide.T", "refused"),
        ("expm1 in float64", "wide.expm1()", "refused"),
        ("a delta rule", "torch.linalg.solve_triangular(grid[:, :2], grid, upper=False)", "ai_cpu"),
        ("neighbours of voxels", "torch.searchsorted(counts, rows)", "ai_cpu"),
        ("a partition by a mask", "(counts > 0).argsort(stable=True)", "ai_cpu"),
        ("a paged cache, read", "torch.empty(2, 3, 2, 4)[rows, :, rows]", "ai_cpu"),
        ("a count of ones", "torch.ones(3, dtype=torch.int64)", "ai_cpu"),
        ("an inverse by Cholesky", "torch.cholesky_inverse(torch.eye(2))", "host"),
        (
            "ring attention",
            "torch.ops.aten._scaled_dot_product_efficient_attention(*[grid] * 3, None, True)",
            "host",
        ),
    ],
)
def test_route(story, expression, engine):
    assert route_of("910B", expression, **NAMES).engine == engine


@pytest.mark.parametrize(
    "expression",
    ["bool((counts == 0).all())", "counts.repeat_interleave(counts)", "counts[counts > 0]"],
)
def test_wait(expression):
    assert any(each.waits for each in routes_of("910B", calls_of(expression, **NAMES)))


def test_a_cache_write_on_the_310p_is_unknown_but_names_the_ai_cpu():
    """People have seen it run there, although CANN's manual denies the chip."""
    cache = torch.zeros(2, 256, dtype=torch.float16)
    route = route_of("310P", "cache.index_put_((rows,), cache.clone())", cache=cache, **NAMES)
    assert route.engine == "unknown"
    assert "IndexPut runs on the AI CPU" in route.reason


FACTORIES = ("aten::ones", "aten::zeros", "aten::arange")
#: What the tables predict in place of a report, by a part of its call. The manual says why.
NOT_FOUND = {
    "index_put_": "unknown",
    ".half()": "ai_cpu",
    "equal(torch.ones(3, dtype=torch.float64)": "ai_cpu",
}


def _prediction(report):
    architecture = "310P" if (report["chip"] or "").startswith("310P") else "910B"
    routes = routes_of(architecture, calls_of(report["call"]))
    if report["observed"] == "sync":
        return "sync" if any(each.waits for each in routes) else "no wait"
    # What made the operands is no part of the report.
    return worst([each for each in routes if each.op not in FACTORIES] or routes).engine


def test_collected_reports():
    for report in shared_data.load("field_reports.json"):
        instead = (engine for part, engine in NOT_FOUND.items() if part in report["call"])
        assert _prediction(report) == next(instead, report["observed"]), report["call"]
