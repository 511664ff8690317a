import torch
from torch import Tensor

from .common import FLOAT_DTYPES, check_tensor
from .moe import check_between, check_operand

OP = "moe_gating_top_k_softmax"


def check(x: Tensor, finished: Tensor | None, k: int) -> None:
    check_tensor(OP, "x", x)
    check_operand(OP, "x", x, FLOAT_DTYPES, [*["batch"] * (x.dim() > 2), "tokens", "experts"])
    if finished is not None:
        check_operand(OP, "finished", finished, [torch.bool], x.shape[:-1], x)
    check_between(OP, "k", k, 0, x.shape[-1], "the number of experts")
