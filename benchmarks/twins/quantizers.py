"""The quantisers that have no C++ kernel, or one for only a part. See also ../quantizers.py."""

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_cann_ops as cann

from ..inputs import values
from ..peers import Run
from . import Case

E4M3 = torch.float8_e4m3fn


def _int8_by_token(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1).float() / 127
    return (x.float() / scale[:, None]).round().clamp(-128, 127).to(torch.int8), scale


def _mxfp8(x: Tensor, dim: int) -> Tensor:
    """The codes, for a negative ``dim`` that is a multiple of 32."""
    blocks = x.unflatten(dim, (-1, 32))
    scale = (blocks.abs().amax(dim, keepdim=True).float().log2().floor() - 8).exp2()
    return (blocks.float() / scale).clamp(-448, 448).to(E4M3).view(x.shape)


def _smoothed(tokens: int) -> tuple[Run, Run]:
    x, smooth = values((tokens, 7168), torch.bfloat16), values((7168,), torch.bfloat16)
    return lambda: cann.dynamic_quant(x, smooth_scales=smooth), lambda: _int8_by_token(
        x.float() * smooth
    )


def _blocks(tokens: int) -> tuple[Run, Run]:
    x = values((tokens, 7168), torch.bfloat16)

    def spelling() -> tuple[Tensor, Tensor]:
        blocks = x.view(tokens, -1, 128)
        scale = blocks.abs().amax(-1).float() / 448
        return (blocks.float() / scale[..., None]).clamp(-448, 448).to(E4M3).view(x.shape), scale

    return lambda: cann.dynamic_block_quant(x, dst_type=E4M3), spelling


def _mx_by_column(tokens: int) -> tuple[Run, Run]:
    x = values((tokens, 4096), torch.bfloat16)
    return lambda: cann.dynamic_mx_quant(x, axis=-2, dst_type=E4M3)[0], lambda: _mxfp8(x, -2)


def _dual_axis(tokens: int) -> tuple[Run, Run]:
    x = values((tokens, 4096), torch.bfloat16)
    return lambda: cann.dynamic_mx_quant_with_dual_axis(x, dst_type=E4M3)[::2], lambda: (
        _mxfp8(x, -1),
        _mxfp8(x, -2),
    )


def _grouped(tokens: int) -> tuple[Run, Run]:
    x, ends = values((tokens, 4096), torch.bfloat16), torch.arange(1, 9) * tokens // 8

    def spelling() -> Tensor:
        return torch.cat([_mxfp8(group, -2) for group in x.tensor_split(ends[:-1])])

    return lambda: cann.grouped_dynamic_mx_quant(x, ends, dst_type=E4M3)[0], spelling


def _quantize(tokens: int) -> tuple[Run, Run]:
    x, (scales, offsets) = (
        values((tokens, 4096), torch.bfloat16),
        values((2, 4096), torch.bfloat16) * 20,
    )

    def spelling() -> Tensor:
        return (x.float() * scales + offsets).round().clamp(-128, 127).to(torch.int8)

    return lambda: cann.quantize(x, scales, offsets, torch.qint8, -1, False), spelling


def _swiglu(tokens: int) -> tuple[Run, Run]:
    x = torch.randint(-3000, 3000, (tokens, 4096), dtype=torch.int32)
    weight, activation, smooth = torch.rand(8, 4096) / 50, torch.rand(tokens), torch.rand(8, 2048)
    counts = torch.full((8,), tokens // 8)
    scales = {"weight_scale": weight, "activation_scale": activation, "quant_scale": smooth}

    def twin() -> tuple[Tensor, Tensor]:
        return cann.dequant_swiglu_quant(
            x, **scales, group_index=counts, activate_left=True, quant_mode=1
        )

    def spelling() -> tuple[Tensor, Tensor]:
        gate, up = (x * weight.repeat_interleave(counts, 0) * activation[:, None]).chunk(2, -1)
        return _int8_by_token(F.silu(gate) * up * smooth.repeat_interleave(counts, 0))

    return twin, spelling


CASES = [
    Case("dynamic_quant, smoothed, 7168 wide", _smoothed),
    Case("dynamic_block_quant, E4M3FN in 1 x 128, 7168 wide", _blocks),
    Case("dynamic_mx_quant, E4M3FN along axis -2, 4096 wide", _mx_by_column, tokens=2560),
    Case("dynamic_mx_quant_with_dual_axis, E4M3FN, 4096 wide", _dual_axis, tokens=2560),
    Case("grouped_dynamic_mx_quant, E4M3FN, 8 groups, 4096 wide", _grouped, tokens=2560),
    Case("quantize, int8, 4096 wide", _quantize),
    Case("dequant_swiglu_quant, 8 groups, 2 x 2048 wide", _swiglu, tokens=2560),
]
