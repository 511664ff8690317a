"""Each piece of advice is tried as it is printed: for its values, and for its own route."""

import re
from typing import NamedTuple

import pytest
import torch

from torch_cann_ops.routing.aten import advice, tables

from .expressions import calls_of, route_of, routes_of

MASK = torch.tensor([[True, False, True, True], [False, False, True, False], [True] * 4])
INDEX = torch.tensor([[0, 3, 3, 1], [2, 2, 0, 1], [1, 0, 3, 2]])
#: At the edge of what float32 holds, and distinct, so that indices have one right answer.
LARGE = (2**24 - torch.tensor([[3, 0, 7, 1], [9, 4, 2, 8], [5, 11, 6, 10]])) * (MASK * 2 - 1)
SMALL = LARGE % 101 - 50
FLOATS = SMALL / 8


class Case(NamedTuple):
    slow: str
    names: dict
    #: What the condition lets a program do with the two results.
    then: str = "result"
    then_slow: str | None = None
    architecture: str = "910B"


CASES = [
    Case("x.cumsum(dim)", {"x": LARGE * 31, "dim": 1}),
    Case("x.argsort(dim)", {"x": LARGE, "dim": 1}),
    Case("x.sort(dim)", {"x": LARGE, "dim": 0}),
    Case("x.topk(k, dim)", {"x": LARGE, "k": 2, "dim": 1}),
    Case("x.kthvalue(k, dim)", {"x": LARGE, "k": 2, "dim": 1}),
    Case("x.argmax(dim)", {"x": SMALL.short(), "dim": 1}),
    Case("x.max(dim)", {"x": LARGE.int() * 127, "dim": 1}),
    Case("x.min(dim)", {"x": LARGE.int() * 127, "dim": 1}),
    Case("x.scatter_add(dim, index, src)", {"x": LARGE, "dim": 1, "index": INDEX, "src": LARGE}),
    Case(
        "x.index_add(dim, index, source)",
        {"x": LARGE, "dim": 1, "index": INDEX[0], "source": LARGE},
    ),
    Case("F.pad(x, pad, value=value)", {"x": LARGE * 127, "pad": (0, 1), "value": -100}),
    Case(
        "x.scatter(dim, index, src)", {"x": MASK, "dim": 1, "index": SMALL.argsort(), "src": MASK}
    ),
    Case("x.gather(dim, index)", {"x": MASK, "dim": 1, "index": INDEX}),
    Case("x.mm(mat2)", {"x": SMALL, "mat2": SMALL.T}),
    Case("x.masked_fill(mask, value)", {"x": LARGE * 2**30, "mask": MASK, "value": -100}),
    Case("torch.ones(size, dtype=dtype)", {"size": (3,), "dtype": torch.int64, "device": "cpu"}),
    Case("x << other", {"x": LARGE, "other": 30}),
    Case("x >> other", {"x": LARGE * 2**30, "other": 7}),
    Case("x.flip(dims)", {"x": FLOATS.bfloat16(), "dims": [1]}),
    Case("x.index_select(dim, index)", {"x": FLOATS * (1 + 2j), "dim": -1, "index": INDEX[0]}),
    Case("torch.fmax(x, other)", {"x": FLOATS, "other": -FLOATS}),
    Case("torch.fmin(x, other)", {"x": FLOATS, "other": -FLOATS}),
    Case(
        "x.scatter_reduce(dim, index, src, 'sum')",
        {"x": SMALL.int(), "dim": 1, "index": INDEX, "src": SMALL.int()},
    ),
    Case("torch.bucketize(x, boundaries)", {"x": FLOATS, "boundaries": FLOATS[0].sort().values}),
    Case("x.nonzero()", {"x": MASK, "count": 8}, then_slow="result[:, 0] * 4 + result[:, 1]"),
    Case("x[mask]", {"x": FLOATS, "mask": MASK}, then="result.sum()"),
    Case("x.masked_select(mask)", {"x": FLOATS, "mask": MASK}, then="result.sum()"),
    Case("x[mask]", {"x": FLOATS, "mask": MASK[:, 0].clone(), "count": 2}),
    Case("x[indices]", {"x": FLOATS, "indices": (torch.tensor([[2], [0]]), INDEX[0])}),
    Case("x.index_put((mask,), values)", {"x": FLOATS, "mask": MASK, "values": torch.tensor(9.0)}),
    Case(
        "x.repeat_interleave(repeats, dim)",
        {"x": FLOATS, "repeats": INDEX[0], "dim": 1, "total": 7},
    ),
    Case("F.one_hot(x)", {"x": INDEX, "count": 4}),
    Case("x.bincount()", {"x": INDEX[0], "count": 4}),
    Case("x.scatter(dim, index, value)", {"x": MASK, "dim": 1, "index": INDEX, "value": 0.5}),
    Case("x[indices]", {"x": FLOATS * (1 + 2j), "indices": (INDEX[1],)}),
    Case("x * other", {"x": FLOATS * (1 + 2j), "other": 1.25}),
    Case("x.to(dtype)", {"x": LARGE * 127, "dtype": torch.float32}, architecture="310P"),
    Case("x.ceil()", {"x": LARGE * 2**30}),
]
#: The same spellings, for calls with options, and for calls that write into a tensor.
FORMS = [
    Case("x.sort(dim=dim, descending=True, stable=True)", {"x": INDEX, "dim": 1}),
    Case("x.argsort(dim=dim, descending=True, stable=True)", {"x": INDEX, "dim": 1}),
    Case("x.topk(k, dim, largest=False)", {"x": LARGE, "k": 2, "dim": 1}),
    Case("x.max(dim, keepdim=True)", {"x": LARGE.int(), "dim": 1}),
    Case(
        "x.index_add_(dim, index, source, alpha=3)",
        {"x": LARGE, "dim": 1, "index": INDEX[0], "source": LARGE},
        then="x",
    ),
    Case(
        "x.scatter_add_(dim, index, src)",
        {"x": LARGE, "dim": 1, "index": INDEX, "src": LARGE},
        then="x",
    ),
    Case("x.cumsum_(dim)", {"x": LARGE, "dim": 1}, then="x"),
    Case("x.masked_fill_(mask, value)", {"x": LARGE, "mask": MASK, "value": -100}, then="x"),
    Case(
        "x.index_put_((mask,), values)",
        {"x": FLOATS, "mask": MASK, "values": torch.tensor(9.0)},
        then="x",
    ),
    Case("torch.cumsum(x, dim, out=out)", {"x": LARGE, "dim": 1, "out": SMALL}, then="out"),
]


def fresh(names):
    return {name: v.clone() if isinstance(v, torch.Tensor) else v for name, v in names.items()}


def evaluate(expression, names, then="result"):
    scope = {"torch": torch, "F": torch.nn.functional, **fresh(names)}
    return eval(then, {"result": eval(expression, scope), **scope})


def advice_for(case):
    return route_of(case.architecture, case.slow, **fresh(case.names)).advice


def spelling_in(text):
    return re.fullmatch(r"Write `(.+?)`\. It is .*lossless.*\.", text)[1]


def test_every_spelling_has_a_case():
    offered = {advice_for(case).partition(" It replaces")[0] for case in CASES}
    assert offered == {each.text() for each in advice.ADVICE}


@pytest.mark.parametrize("case", CASES + FORMS, ids=lambda case: case.slow)
def test_the_spelling_gives_the_same_values(case):
    expected = evaluate(case.slow, case.names, case.then_slow or case.then)
    actual = evaluate(spelling_in(advice_for(case)), case.names, case.then)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_dtype=False)


@pytest.mark.parametrize("case", CASES + FORMS, ids=lambda case: case.slow)
def test_the_spelling_stays_on_the_ai_core_wherever_it_is_offered(case):
    for architecture in tables.ARCHITECTURES:
        slow = route_of(architecture, case.slow, **fresh(case.names))
        if slow.advice and slow.advice.startswith("Write"):
            assert slow.engine != "ai_core" or slow.waits
            routes = routes_of(
                architecture, calls_of(spelling_in(slow.advice), **fresh(case.names))
            )
            assert {(route.engine, route.waits) for route in routes} == {("ai_core", False)}


@pytest.mark.parametrize(
    ("architecture", "expression", "x"),
    [
        ("910B", "x * x", FLOATS.double()),
        ("910B", "x.mm(x.T)", FLOATS.double()),
        ("910B", "x + x", FLOATS.to(torch.complex128)),
        ("310P", "x * x", FLOATS.bfloat16()),
        ("910B", "x**3", SMALL),
        ("910B", "x * x", SMALL.short()),
        ("910B", "x.abs()", SMALL.char()),
        ("910B", "x.remainder(7)", SMALL.abs().byte()),
    ],
)
def test_another_dtype_gives_the_same_values_on_the_ai_core(architecture, expression, x):
    slow = route_of(architecture, expression, x=x)
    assert slow.engine in ("ai_cpu", "refused")
    other = x.to(eval(re.search(r"`dtype=(.+?)`", slow.advice)[1]))
    assert route_of(architecture, expression, x=other).engine == "ai_core"
    expected = evaluate(expression, {"x": x})
    assert torch.equal(evaluate(expression, {"x": other}).to(expected.dtype), expected)


def test_advice_for_a_part_of_a_composite_names_the_part():
    text = route_of("910B", "x.rot90()", x=FLOATS.bfloat16()).advice
    assert text.endswith("It replaces aten::flip, which this op calls.")


def test_the_limit_of_float32_is_real():
    x = torch.tensor([2**24 + 1, 2**24])
    text = route_of("910B", "x.argsort(0)", x=x).advice
    assert "2^24" in text
    assert not torch.equal(evaluate(spelling_in(text), {"x": x, "dim": 0}), x.argsort(0))


@pytest.mark.parametrize(
    ("architecture", "expression"),
    [
        ("910B", "x.float().lgamma()"),
        ("910B", "x.float().cumprod(0)"),
        ("910B", "x.unique()"),
        ("950", "x.cumsum(0)"),
        ("910", "x.sort()"),  # It would sort the float32 copy as float16.
    ],
)
def test_no_advice_where_no_spelling_is_better(architecture, expression):
    assert route_of(architecture, expression, x=SMALL).advice is None
