"""Slow paths and refusals that people have met on real cards, in public threads and manuals."""

import pytest
import torch

from .expressions import calls_of, route_of, routes_of

NAMES = {
    "counts": torch.tensor([2, 0, 5]),
    "rows": torch.tensor([1, 0]),
    "grid": torch.ones(2, 4),
    "wide": torch.ones(2, 4, dtype=torch.float64),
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
