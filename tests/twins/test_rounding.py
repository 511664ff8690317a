"""Where the norms, activations and rotary embeddings round, which a tolerance cannot show."""

import pytest
import torch

import torch_cann_ops as cann
from tests.records import BY_NAME
from tests.records.twin import copied, mapped, tensors_of
from tests.tensors import assert_same_bits
from torch_cann_ops.routing import chips

NARROW = (torch.float16, torch.bfloat16)
ROUNDED_ONCE = [
    *("rms_norm", "add_rms_norm", "swiglu", "geglu", "cross_entropy_loss"),
    *("rotary_mul", "apply_rotary_pos_emb", "interleave_rope"),
]


def as_chip(soc, name, call):
    facts, call = BY_NAME[name].facts, copied(call)
    return facts.compute(facts.definition_on(chips.named(soc)), facts.bind(call.args, call.kwargs))


def narrow_calls(name, dtypes=NARROW):
    twin = BY_NAME[name]
    calls = [c for c in (*twin.samples(), *twin.edges()) if c.args[0].dtype in dtypes]
    assert calls
    return calls


def in_float32(call):
    return mapped(lambda x: x.float() if x.dtype in NARROW else x, call)


@pytest.mark.parametrize("name", ROUNDED_ONCE)
def test_a_narrow_result_is_the_float32_one_rounded_to_nearest(name):
    function = BY_NAME[name].function
    for call in narrow_calls(name, [torch.bfloat16] if name == "geglu" else NARROW):
        if name == "rotary_mul":  # which first rounds its angles
            call = mapped(lambda x, dtype=call.args[0].dtype: x.to(dtype), call)
        got, wide = tensors_of(call(function)), tensors_of(in_float32(call)(function))
        assert_same_bits(got, [w.to(y.dtype) for y, w in zip(got, wide, strict=True)], note=call)


@pytest.mark.parametrize("soc", ["910B", "950"])
@pytest.mark.parametrize("name", [name for name in ROUNDED_ONCE if BY_NAME[name].facts.on_card])
def test_each_chips_formula_is_within_the_tolerance(name, soc):
    for call in narrow_calls(name):
        results = tensors_of(as_chip(soc, name, call))
        BY_NAME[name].compare(call, results)
        if soc == "950":
            assert_same_bits(results, tensors_of(call(BY_NAME[name].function)))


def test_rotary_mul_rounds_the_angles_to_the_dtype_of_input():
    x, (cos, sin) = torch.randn(9, 64).bfloat16(), torch.rand(2, 9, 64)
    want = cann.rotary_mul(x, cos.bfloat16(), sin.bfloat16())
    assert_same_bits(cann.rotary_mul(x, cos, sin), want)


@pytest.mark.parametrize("dtype", NARROW)
def test_a_910b_rounds_add_rms_norms_row_before_gamma(dtype):
    call = narrow_calls("add_rms_norm", [dtype])[0]
    x1, x2, gamma = call.args
    total = (x1 + x2).float() if dtype == torch.float16 else x1.float() + x2.float()
    unit, rstd = cann.rms_norm(total, torch.ones_like(total[0]))
    want = unit.to(dtype) * gamma, rstd, x1 + x2
    assert_same_bits(as_chip("910B", "add_rms_norm", call), want)


def test_a_310p_leaves_add_rms_norms_rstd_invalid():
    y, rstd, _ = as_chip("310P", "add_rms_norm", BY_NAME["add_rms_norm"].samples()[0])
    assert rstd.isnan().all()
    assert y.isfinite().all()


def test_geglu_rounds_a_float16_gelu_before_the_product():
    call = narrow_calls("geglu", [torch.float16])[0]
    y, gelu = call(cann.geglu)
    assert_same_bits(y, gelu * call.args[0].chunk(2, -1)[0])


def test_a_910b_computes_apply_rotary_pos_emb_of_float16_in_float16():
    call = narrow_calls("apply_rotary_pos_emb", [torch.float16])[0]
    query, _, cos, sin = call.args
    want = query * cos + torch.cat([-query[..., 64:], query[..., :64]], -1) * sin
    assert_same_bits(as_chip("910B", "apply_rotary_pos_emb", call)[0], want)
