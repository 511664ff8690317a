import itertools

import numpy as np
import pytest
import torch

import torch_cann_ops as cann
from tests.records import quantized as q
from tests.tensors import FLOATS
from torch_cann_ops import fake_quant

INT8, E4M3, E5M2, FP4 = torch.int8, torch.float8_e4m3fn, torch.float8_e5m2, cann.float4_e2m1fn_x2
FORMATS = [INT8, E4M3, E5M2, cann.hifloat8, FP4]
RECIPES = [
    *itertools.product(FORMATS, ["tensor", "row", (2, 16)]),
    *itertools.product([E4M3, E5M2, FP4], ["mx"]),
]
each_recipe = pytest.mark.parametrize(("dst_type", "granularity"), RECIPES, ids=str)


def blocks_of(shape, granularity):
    """The index of each part of a 3-d array that shares a scale."""
    if granularity == "tensor":
        return [...]
    rows, columns = {"row": (1, shape[2]), "mx": (1, 32)}.get(granularity, granularity)
    starts = itertools.product(*map(range, (0, 0, 0), shape, (1, rows, columns)))
    return [np.s_[b, r : r + rows, c : c + columns] for b, r, c in starts]


def reference(x, dst_type, granularity, amax_target=None):
    form, values = q.number(dst_type), q.floats(x)
    target = q.f32(amax_target or (15 if form == q.HIFLOAT8 else q.LARGEST[form]))
    result = np.empty_like(values)
    for index in blocks_of(x.shape, granularity):
        amax = abs(values[index]).max()
        if granularity == "mx":
            scale = q.f32(2.0 ** (np.frexp(amax)[1] - np.frexp(target)[1]))
        else:
            scale = amax / target if isinstance(granularity, tuple) else amax * (1 / target)
        result[index] = q.decode(q.encode(values[index] / scale, form), form) * scale
    return torch.from_numpy(result).to(x.dtype)


def varied(*shape):
    return torch.randn(shape) * 4.0 ** torch.randint(-3, 4, shape)


@each_recipe
def test_values(dst_type, granularity):
    for dtype in FLOATS:
        x = varied(2, 70, 5).to(dtype).mT
        y = fake_quant(x, dst_type, granularity)
        assert y.dtype == dtype
        assert y.is_contiguous()
        assert y.equal(reference(x, dst_type, granularity))


@pytest.mark.parametrize(("dst_type", "target"), [(cann.hifloat8, 32768), (E4M3, 100), (INT8, 7)])
def test_amax_target(dst_type, target):
    x = varied(1, 4, 40)
    for granularity in ("tensor", "row", (2, 16)):
        y = fake_quant(x, dst_type, granularity, amax_target=target)
        assert y.equal(reference(x, dst_type, granularity, target))
        assert not y.equal(fake_quant(x, dst_type, granularity))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("dst_type", "granularity"),
    [
        *itertools.product([INT8, E4M3, E5M2, cann.hifloat8], ["row", (1, 128), (128, 128)]),
        *itertools.product([E4M3, E5M2, FP4], ["mx"]),
    ],
    ids=str,
)
def test_agrees_with_the_twins(dst_type, granularity, dtype):
    x, form = varied(130, 200).to(dtype), q.number(dst_type)
    if granularity == "mx":
        y, scale = cann.dynamic_mx_quant(x, dst_type=dst_type, scale_alg=0)
        scale, block = torch.exp2(scale.view(torch.uint8).flatten(1) - 127.0), (1, 32)
    elif granularity == "row":
        y, scale = cann.dynamic_quant(x, dst_type=dst_type)
        scale, block = scale[:, None], (1, 200)
    else:
        rows, columns = block = granularity
        mode = "round" if dst_type == cann.hifloat8 else "rint"
        y, scale = cann.dynamic_block_quant(
            x, dst_type=dst_type, round_mode=mode, row_block_size=rows, col_block_size=columns
        )
    codes = y.view(torch.uint8)
    if dst_type == FP4:
        codes = torch.stack([codes & 15, codes >> 4], -1).flatten(1)
    scale = scale.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:130, :200]
    expected = torch.from_numpy(q.decode(codes.numpy(), form)) * scale
    target = 32768 if dst_type == cann.hifloat8 else None  # the twins' default
    assert fake_quant(x, dst_type, granularity, amax_target=target).equal(expected.to(dtype))


@each_recipe
def test_zeros_stay_and_a_non_finite_value_spoils_only_its_block(dst_type, granularity):
    assert fake_quant(torch.zeros(3, 40), dst_type, granularity).equal(torch.zeros(3, 40))
    for bad in (torch.nan, torch.inf, -torch.inf):
        x = varied(1, 4, 70)
        expected = fake_quant(x, dst_type, granularity)
        x[0, 0, 0], expected[blocks_of(x.shape, granularity)[0]] = bad, torch.nan
        y = fake_quant(x, dst_type, granularity)
        torch.testing.assert_close(y, expected, rtol=0, atol=0, equal_nan=True)


@each_recipe
def test_the_ends_of_the_range_and_empty_tensors(dst_type, granularity):
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        largest = torch.full((2, 2), torch.finfo(dtype).max, dtype=dtype)
        torch.testing.assert_close(
            fake_quant(largest, dst_type, granularity), largest, rtol=0.25, atol=0
        )
    assert fake_quant(torch.full((2, 2), 1e-38), dst_type, granularity).abs().max() < 2e-38
    for shape in ((0, 40), (3, 0)):
        assert fake_quant(torch.empty(shape), dst_type, granularity).shape == shape


def test_int8_is_symmetric_even_when_its_scale_is_rounded_down():
    x = torch.tensor([-180.0, 180.0]) * 2.0**-149
    assert fake_quant(x, INT8).equal(torch.tensor([-127.0, 127.0]) * 2.0**-149)


def test_a_target_that_rounds_up_does_not_overflow():
    x = torch.tensor([65504.0], dtype=torch.float16)
    assert fake_quant(x, E4M3, amax_target=103).equal(x)


def test_names_as_people_type_them():
    x = varied(4, 40)
    assert fake_quant(x, 292, "MX").equal(fake_quant(x, E4M3, "mx"))
    assert fake_quant(x, INT8, [2, 16]).equal(fake_quant(x, INT8, (2, 16)))
    assert fake_quant(torch.tensor(3.0), E4M3, "Tensor").item() == pytest.approx(3)


def test_the_gradient_goes_straight_through():
    x, grad = varied(3, 40).requires_grad_(), torch.randn(3, 40) * 1e-20

    def f(x):
        return fake_quant(x, FP4, "mx")

    assert torch.autograd.grad(f(x), x, grad)[0].equal(grad)
    y, tangent = torch.func.jvp(f, (x,), (grad,))
    assert y.equal(f(x))
    assert tangent.equal(grad)
    assert torch.vmap(f)(x).equal(y)


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.exhaustive)]
)
def test_compiles_whole_with_the_same_bits(backend):
    def f(x):
        return (
            fake_quant(x, INT8),
            fake_quant(x, E4M3, (2, 16), amax_target=100),
            fake_quant(x, cann.hifloat8, "tensor"),
            fake_quant(x, FP4, "mx"),
        )

    compiled = torch.compile(f, fullgraph=True, backend=backend)
    for shape in ((3, 40), (5, 70)):  # the second time, the sizes are symbolic
        x = varied(*shape).requires_grad_()
        results = compiled(x)
        torch.testing.assert_close(results, f(x), rtol=0, atol=0)
        assert torch.autograd.grad(sum(results).sum(), x)[0].equal(torch.full(shape, 4.0))


@each_recipe
def test_stays_on_the_ai_core_of_a_910b(dst_type, granularity):
    x = torch.empty(4, 70, dtype=torch.bfloat16, device="meta")
    with cann.audit("910B", strict=True, all_ops=True) as report:
        fake_quant(x, dst_type, granularity)
    assert {(route.engine, route.waits) for route in report} == {("ai_core", False)}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            {"dst_type": torch.float16},
            RuntimeError,
            "float16, but must be torch.int8, torch.f",
        ),
        ({"granularity": "token"}, ValueError, "'token', but must be 'tensor', 'row', 'mx' or a"),
        ({"granularity": (0, 2)}, ValueError, r"granularity is \(0, 2\), but must be"),
        ({"granularity": 128}, ValueError, r"positive \(rows, columns\)"),
        ({"dst_type": INT8, "granularity": "mx"}, ValueError, "for int8. 'mx' takes torch.float8"),
        ({"granularity": "mx", "amax_target": 1}, ValueError, "amax_target is 1, but must be None"),
        ({"amax_target": 449}, ValueError, "amax_target is 449, .* no greater than 448"),
        ({"amax_target": "15"}, TypeError, "amax_target is '15', but must be a real number"),
        ({"x": torch.ones(2).int()}, RuntimeError, "x has dtype torch.int32, but must be"),
        ({"x": None}, TypeError, "x is None, but must be a tensor"),
        ({"x": torch.ones(())}, RuntimeError, "at least 1 dim for granularity 'row'"),
        ({"granularity": (2, 2)}, RuntimeError, r"x has shape \[2\], but must have at least 2"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=f"^fake_quant: .*{message}"):
        fake_quant(**{"x": torch.ones(2), "dst_type": E4M3, **arguments})
