"""The stand-in's ops refuse what CANN refuses, and go wrong in silence where CANN does.

Every test runs as every chip, and expects that chip's behaviour, so that none needs to skip.
"""

import contextlib
from math import inf, nan

import pytest
import torch

from tests import standin
from tests.standin.direct import (
    E4M3FN,
    E5M2,
    FORMAT_FRACTAL_NZ,
    HIFLOAT8,
    AclError,
    Described,
    call,
    chip,
)

pytestmark = pytest.mark.standin

UNWRITTEN = 7


def npu(values, dtype=None):
    return torch.tensor(values, dtype=dtype).npu()


def blank(*shape, dtype=torch.float32):
    return torch.full(shape, UNWRITTEN, dtype=dtype).npu()


def only_on(*chips, otherwise):
    """Expects the block to succeed on these chips, and to be refused on the others."""
    return contextlib.nullcontext() if chip() in chips else pytest.raises(AclError, match=otherwise)


def logged(function, *arguments):
    with standin.record() as seen:
        call(function, *arguments)
    return seen.launches[0]


def quantize(x, ends, dst_type=E5M2, round_mode="rint", scale=1.0):
    y, amax = blank(*x.shape, dtype=torch.uint8), blank(len(ends), dtype=x.dtype)
    inputs = x, npu([scale] * len(ends)), npu(ends)
    call("aclnnGroupedQuantMax", *inputs, round_mode, dst_type, Described(y, dst_type), amax)
    return y.cpu().flatten().tolist(), amax.tolist()


def index(*shape):
    return blank(*shape, dtype=torch.int64)


def fractal(*shape):
    return Described(blank(*shape), format=FORMAT_FRACTAL_NZ)


REFUSALS = {
    "161002.*9 dims": lambda: call("aclnnInplaceCopy", blank(*[1] * 9), blank(1)),
    "161002.*do not broadcast": lambda: call("aclnnDiv", blank(4), blank(2), blank(4)),
    r"161002.*shape \[2, 3\]": lambda: call("aclnnInplaceCopy", blank(3), blank(2, 3)),
    r"161002.*shape \[2\]": lambda: call("aclnnArgMin", blank(2, 3), 1, False, index(3)),
    "161002.*out of range": lambda: call("aclnnArgMin", blank(2), 1, False, index()),
    "161002.*length 0": lambda: call("aclnnArgMin", blank(0), 0, False, index()),
    "161002.*bool": lambda: call("aclnnArgMin", npu([True]), 0, False, index()),
    "161002.*private": lambda: call("aclnnArgMin", fractal(2, 3), 1, False, index(2)),
    "161002.*format 29": lambda: call("aclnnDiv", blank(2, 3), fractal(2, 3), blank(2, 3)),
    "161002.*add up": lambda: call(
        "aclnnSplitWithSize", blank(5), (2, -1), 0, [blank(2), blank(3)]
    ),
    "161002.*roundMode round": lambda: quantize(blank(1, 1), [1], E4M3FN, "round"),
    "161002.*roundMode rint": lambda: quantize(blank(1, 1), [1], HIFLOAT8, "rint"),
    "161002.*at least 2 dims": lambda: quantize(blank(1), [1]),
    "561103.*too many axes": lambda: call(
        "aclnnRepeat", blank(1), (1, 2, 2, 2, 2), blank(1, 2, 2, 2, 2)
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(AclError, match=message):
        REFUSALS[message]()
    assert standin.open_handles() == standin.Handles()


def test_dtypes_depend_on_the_chip():
    halves, words = blank(2, dtype=torch.bfloat16), blank(2, dtype=torch.uint16)
    with only_on("310B", "910B", "950", otherwise="161002.*bfloat16"):
        call("aclnnArgMin", halves, 0, False, index())
    with only_on("950", otherwise="161002.*uint16"):
        call("aclnnSplitWithSize", words, (2,), 0, [blank(2, dtype=torch.uint16)])
    with only_on("950", otherwise="161002.*float8_e5m2"):
        call("aclnnCast", blank(2), E5M2, blank(2, dtype=torch.float8_e5m2))


def test_log_shows_the_casts_around_argmin():
    launch = logged("aclnnArgMin", npu([2, 1], torch.int8), 0, False, index())
    cast_core = "ai_core" if chip() in ("910B", "950") else "ai_cpu"
    expected = [("int8", "int64", cast_core)]
    if chip() == "310P":
        expected.append(("int32", "int64", "ai_core"))
    assert list(launch.casts) == expected
    assert launch.core == ("ai_cpu" if chip() == "310P" else "ai_core")
    assert launch.uses_ai_cpu == (cast_core == "ai_cpu")


def test_log_catches_ordinary_ops_on_the_ai_cpu():
    words, octets = npu([1, 2], torch.int32), npu([1, 2], torch.uint8)
    with standin.record() as seen:
        words & words, octets & octets, words.cumsum(0, dtype=torch.int32), words.cumsum(0)
    assert [launch.uses_ai_cpu for launch in seen.launches] == [False, True, False, True]


def test_copy_routes():
    def core(dtype, *shape):
        return logged("aclnnInplaceCopy", blank(*shape, dtype=dtype), blank(3, dtype=dtype)).core

    assert (core(torch.int32, 2, 3), core(torch.int16, 2, 3)) == ("ai_core", "ai_cpu")
    assert core(torch.int16, 3) is None


def test_expanded_bool_goes_through_int32():
    source = npu([2], torch.uint8).view(torch.bool)
    out = blank(2, dtype=torch.uint8)
    assert not logged("aclnnInplaceCopy", out.view(torch.bool), source).casts
    assert out.tolist() == [2, 2]
    assert logged("aclnnInplaceCopy", out.view(torch.bool), source.expand(2)).casts
    assert out.tolist() == [1, 1]


@pytest.fixture
def private_formats():
    """Allows them for one test: torch_npu does by default only before the 910B."""
    torch.npu.config.allow_internal_format = True
    yield
    torch.npu.config.allow_internal_format = chip() not in ("910B", "950")


@pytest.mark.usefixtures("private_formats")
def test_fractal_nz_passed_as_nd_is_wrong():
    import torch_npu

    plain = torch.arange(20.0 * 40).view(20, 40).half()
    if chip() not in ("910B", "950"):
        with pytest.raises(RuntimeError, match="stand-in lacks"):  # The cast is an aclop there.
            torch_npu.npu_format_cast(plain.npu(), FORMAT_FRACTAL_NZ)
        return
    private = torch_npu.npu_format_cast(plain.npu(), FORMAT_FRACTAL_NZ)
    out = blank(20, 40, dtype=torch.float16)
    call("aclnnInplaceCopy", out, private)
    assert out[0, :32].tolist() == [*range(16), *range(40, 56)]
    assert torch.equal(torch_npu.npu_format_cast(private, 2).cpu(), plain)


def test_split():
    pieces = [blank(2, 1), blank(2, 0), blank(2, 2)]
    call("aclnnSplitWithSize", npu([[1.0, 2, 3], [4, 5, 6]]), (1, 0, 2), -1, pieces)
    assert [piece.tolist() for piece in pieces] == [[[1], [4]], [[], []], [[2, 3], [5, 6]]]


@pytest.mark.parametrize(("sizes", "length"), [((-1, 3), 2), ((1, 2**31), 2**31 + 1)])
def test_split_sizes_are_trusted_and_narrowed(sizes, length):
    first = blank(1)
    call("aclnnSplitWithSize", npu([1.0]).expand(length), sizes, 0, [first, first.expand(sizes[1])])
    assert first.item() == UNWRITTEN


@pytest.mark.stress
def test_310p_indices_wrap():
    x, out = torch.empty(2**31 + 1, dtype=torch.uint8, device="npu").fill_(1), index()
    x[-1:].zero_()
    call("aclnnArgMin", x, 0, False, out)
    assert out.item() == (-(2**31) if chip() == "310P" else 2**31)


def test_div_rounds_to_the_dtype_of_its_inputs():
    out = blank(1)
    call("aclnnDiv", npu([1], torch.float16), npu([3], torch.float16), out)
    assert out.item() == torch.tensor(1 / 3).half().item()


def test_div_flushes_subnormals_on_the_950():
    out, tiny = blank(3), 2.0**-130
    call("aclnnDiv", npu([tiny, 2.0**-126, 2.0**-10]), npu([2.0**-10, 16, tiny]), out)
    assert out.tolist() == ([0, 0, inf] if chip() == "950" else [2.0**-120, tiny, 2.0**120])


def test_quantize_groups():
    with only_on("950", otherwise="561003"):
        x = npu([[1.0], [-2.0], [4.0]])
        assert quantize(x, [2, 2, 3], scale=2.0) == ([0x40, 0xC4, 0x48], [2, 0, 4])
        quantize(x, [3] * 384)
    with pytest.raises(AclError, match="561002" if chip() == "950" else "561003"):
        quantize(x, [3] * 385)


def test_quantize_leaves_amax_of_empty_input_unwritten():
    assert quantize(blank(0, 2), [0]) == ([], [UNWRITTEN])


def test_short_group_list_loses_valid_rows():
    with only_on("950", otherwise="561003"):
        y, amax = quantize(npu([[1.0]] * 6 + [[2.0]] * 2), [7])
        assert (y, amax) == ([0x3C] * 6 + [UNWRITTEN] * 2, [1])


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (torch.float32, [inf, nan]),
        (torch.float16, [65504, 0]),
        (torch.bfloat16, [torch.finfo(torch.bfloat16).max, 0]),
    ],
)
def test_amax_of_infinity_and_nan(dtype, expected):
    with only_on("950", otherwise="561003"):
        _, amax = quantize(npu([[1, -inf], [1, nan]], dtype), [1, 2])
        assert amax == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("dst_type", "round_mode", "codes"),
    [
        (E4M3FN, "rint", [0x00, 0xFE, 0x80, 0x38, 0x58, 0x00]),
        (E5M2, "rint", [0x00, 0xFB, 0x80, 0x3C, 0x4C, 0x00]),
        (HIFLOAT8, "round", [0x00, 0xEE, 0x00, 0x09, 0x40, 0x01]),
        (HIFLOAT8, "hybrid", [0x00, 0xEE, 0x00, 0x09, 0x41, 0x01]),
    ],
)
def test_encoders(dst_type, round_mode, codes):
    with only_on("950", otherwise="561003"):
        x = npu([[nan, -inf, -0.0, 1.0625, 16, 2.0**-23]])
        assert quantize(x, [1], dst_type, round_mode)[0] == codes
