"""Questions for CANN itself, about things that the library works round for want of an answer.

A probe returns None for yes, or what it saw instead. It may also raise. Neither is a failure.
"""

import ctypes
import functools
import math
from collections.abc import Callable

import torch

from .. import composite
from ..npu import aclnn, symbols
from ..samples import broadcast_to, div, grouped_quant_max
from .comparing import difference, move

Probe = Callable[[torch.device], str | None]

_OP = "selftest"
_NPU_ARCH = 601  # ACL_DEV_ATTR_NPU_ARCH
_FRACTAL_NZ = 29


def _architecture_query(device: torch.device) -> str | None:
    if (symbol := symbols.find("aclrtGetDeviceInfo")) is None:
        return "nothing: it is missing"
    value = ctypes.c_int64()
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint32, ctypes.c_int, ctypes.c_void_p)
    status = signature(symbol.address)(device.index or 0, _NPU_ARCH, ctypes.byref(value))
    return f"status {status}" if status else str(value.value)


def _floor_division(device: torch.device) -> str | None:
    numbers = range(2**24 + 1, 2**31, 2**21 + 12345)
    quotients = torch.tensor(numbers, dtype=torch.int32).to(device) // 3
    return difference(quotients, torch.tensor([n // 3 for n in numbers], dtype=torch.int32))


def _products(x: list[float], factor: list[float], device: torch.device) -> str | None:
    expected = torch.tensor([a * b for a, b in zip(x, factor, strict=True)])
    return difference(torch.tensor(x).to(device) * torch.tensor(factor).to(device), expected)


def _subnormal_casts(device: torch.device) -> str | None:
    x = torch.arange(1, 1024) * 2.0**-24
    half = x.to(device).half()
    return difference(half, x.half()) or difference(half.float(), x)


def _float16_division(device: torch.device) -> str | None:
    x = torch.linspace(1, 2, 1024).half()
    divisor = x.flip(0)
    tensors = [move(tensor, device) for tensor in (x, divisor, torch.zeros_like(x))]
    aclnn.launch(_OP, "aclnnDiv", *map(aclnn.describe, tensors))
    return difference(tensors[-1], div.reference(x, divisor))


def _empty_piece(device: torch.device) -> str | None:
    x, sizes = torch.arange(64.0).view(8, 8), [3, 0, 5]
    pieces = [move(torch.zeros(size, 8), device) for size in sizes]
    targets = [aclnn.describe(piece) for piece in pieces]
    aclnn.launch(_OP, "aclnnSplitWithSize", aclnn.describe(x.to(device)), sizes, 0, targets)
    return difference(pieces[0], x[:3]) or difference(pieces[2], x[3:])


def _broadcast(dtype: torch.dtype, device: torch.device) -> str | None:
    x = torch.arange(8).to(dtype)
    out = move(torch.zeros(4, 8, dtype=dtype), device)
    aclnn.launch(_OP, "aclnnInplaceCopy", aclnn.describe(out), aclnn.describe(move(x, device)))
    return difference(out, broadcast_to.reference(x, out.shape))


def _large_float8_copy(device: torch.device) -> str | None:
    x = (torch.arange(2**19) % 251).to(torch.uint8).view(torch.float8_e4m3fn)
    return difference(move(x, device).clone(), x)


def _private_format(device: torch.device) -> str | None:
    x = torch.arange(2048).half().view(32, 64)
    private = torch.ops.npu.npu_format_cast(x.to(device), _FRACTAL_NZ)
    return difference(torch.ops.cann.broadcast_to(private, x.shape), x)


def _quantizer(groups: int, device: torch.device) -> str | None:
    x = torch.linspace(-400, 400, groups * 32).view(groups, 32)
    inputs = x, torch.ones(groups), torch.arange(1, groups + 1)
    want_y, want_amax = grouped_quant_max.reference(*inputs, "rint", 36)
    y, amax = move(torch.zeros_like(want_y), device), torch.zeros(groups).to(device)
    aclnn.launch(
        _OP,
        "aclnnGroupedQuantMax",
        *(aclnn.describe(tensor.to(device)) for tensor in inputs),
        "rint",
        36,
        aclnn.view(y, y.dtype, y.shape, y.stride(), acl_type=36),
        aclnn.describe(amax),
    )
    return difference(y, want_y) or difference(amax, want_amax)


def _composite_quantizer(device: torch.device) -> str | None:
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.bfloat16).float()[None]
    inputs = x, torch.ones(1), torch.tensor([1])
    x, scale, ends = (tensor.to(device) for tensor in inputs)
    y, amax = composite.grouped_quant_max.kernel(x, scale, ends, "rint", 36)
    want_y, want_amax = grouped_quant_max.reference(*inputs, "rint", 36)
    return difference(y, want_y) or difference(amax, want_amax)


QUESTIONS: dict[str, Probe] = {
    "Which NpuArch does aclrtGetDeviceInfo report?": _architecture_query,
    "Is int32 floor division exact above 2^24?": _floor_division,
    "Does multiplication keep subnormals?": functools.partial(
        _products, [2.0**-140, 2.0**-100], [2.0**100, 2.0**-40]
    ),
    "Does multiplication give infinity and NaN, and not saturate?": functools.partial(
        _products, [2.0**100, math.inf, math.nan], [2.0**100, 0.0, 1.0]
    ),
    "Do casts keep float16 subnormals?": _subnormal_casts,
    "Is aclnnDiv of float16 correctly rounded without a cast?": _float16_division,
    "Does aclnnSplitWithSize take a size of 0?": _empty_piece,
    "Does the AI CPU broadcast int16?": functools.partial(_broadcast, torch.int16),
    "Does the AI CPU broadcast float64?": functools.partial(_broadcast, torch.float64),
    "Can torch_npu clone more than 400,000 bytes of float8?": _large_float8_copy,
    "Can a FRACTAL_NZ tensor be made, and read by the ops?": _private_format,
    "Is the composite quantiser exact on this chip?": _composite_quantizer,
    "Does aclnnGroupedQuantMax run on this chip?": functools.partial(_quantizer, 4),
    "Does aclnnGroupedQuantMax take 385 groups?": functools.partial(_quantizer, 385),
}
