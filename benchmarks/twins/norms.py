"""Norms, activations and the loss, in bfloat16 and computed in float32."""

import torch
import torch.nn.functional as F

import torch_cann_ops as cann

from ..peers import Run
from . import Case


def _rms_norm(tokens: int) -> tuple[Run, Run]:
    x, gamma = torch.randn(tokens, 4096).bfloat16(), torch.randn(4096).bfloat16()
    return lambda: cann.rms_norm(x, gamma)[0], lambda: F.rms_norm(x, [4096], gamma, 1e-6)


def _swiglu(tokens: int) -> tuple[Run, Run]:
    x = torch.randn(tokens, 2 * 3072).bfloat16()

    def spelling() -> torch.Tensor:
        gate, up = x.float().chunk(2, -1)
        return (F.silu(gate) * up).bfloat16()

    return lambda: cann.swiglu(x), spelling


CASES = [
    Case("rms_norm, 4096 wide", _rms_norm),
    Case("swiglu, 2 x 3072 wide", _swiglu),
]
