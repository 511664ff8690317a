"""Random quantised operands."""

from collections.abc import Sequence

import torch
from torch import Tensor

#: torch_npu's numbers.
HIFLOAT8, E8M0, E2M1 = 290, 293, 296


def int8(*shape: int) -> Tensor:
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def fp8(*shape: int, dtype: torch.dtype = torch.float8_e4m3fn) -> Tensor:
    return (torch.randn(shape) * 4).to(dtype)


def hifloat8(*shape: int) -> Tensor:
    """Of either sign, from 1/8 to 16."""
    return (torch.randint(8, 0x40, shape) + 0x80 * torch.randint(2, shape)).byte()


def fp4(*shape: int) -> Tensor:
    """``shape`` counts bytes."""
    return torch.randint(256, shape, dtype=torch.uint8)


def typed_fp4(*shape: int) -> Tensor:
    """In PyTorch's own dtype, which is new in torch 2.8."""
    return fp4(*shape).view(getattr(torch, "float4_e2m1fn_x2", torch.uint8))


def mx_scales(*shape: int) -> Tensor:
    return torch.randint(124, 130, (*shape, 2), dtype=torch.uint8)


def scales(*shape: int) -> Tensor:
    return (torch.rand(shape) + 0.5) / 64


def packed_scales(shape: Sequence[int], offset: int = 0) -> Tensor:
    """Few bits, so that a sum times the scale is exact, and its rounding to int8 is certain."""
    values = torch.randint(1, 8, shape) / 1024
    return values.view(torch.int32).long() + (offset % 512 << 37) + (1 << 46)
