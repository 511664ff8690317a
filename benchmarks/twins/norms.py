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


def _add_rms_norm(tokens: int) -> tuple[Run, Run]:
    (x1, x2), gamma = torch.randn(2, tokens, 4096).bfloat16(), torch.randn(4096).bfloat16()

    def spelling() -> tuple[torch.Tensor, torch.Tensor]:
        x = x1.float() + x2
        return F.rms_norm(x, [4096], gamma.float(), 1e-6).bfloat16(), x.bfloat16()

    return lambda: cann.add_rms_norm(x1, x2, gamma)[::2], spelling


def _geglu(tokens: int) -> tuple[Run, Run]:
    x = torch.randn(tokens, 2 * 3072).bfloat16()

    def spelling() -> torch.Tensor:
        up, gate = x.float().chunk(2, -1)
        return (F.gelu(gate, approximate="tanh") * up).bfloat16()

    return lambda: cann.geglu(x)[0], spelling


def _cross_entropy_loss(tokens: int) -> tuple[Run, Run]:
    logits, target = torch.randn(tokens, 151936).bfloat16(), torch.randint(151936, (tokens,))
    return (
        lambda: cann.cross_entropy_loss(logits, target, reduction="none")[0],
        lambda: F.cross_entropy(logits.float(), target, reduction="none"),
    )


CASES = [
    Case("rms_norm, 4096 wide", _rms_norm),
    Case("swiglu, 2 x 3072 wide", _swiglu),
    Case("add_rms_norm, 4096 wide", _add_rms_norm),
    Case("geglu, 2 x 3072 wide", _geglu),
    Case("cross_entropy_loss, 151,936 classes", _cross_entropy_loss, 200),
]
