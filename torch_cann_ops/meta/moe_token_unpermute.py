import torch
from torch import Tensor

from .common import FLOAT_DTYPES, require
from .moe import check_operand

OP = "moe_token_unpermute"


def check(
    permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None, **_: object
) -> None:
    check_operand(OP, "permuted_tokens", permuted_tokens, FLOAT_DTYPES, ["rows", "hidden"])
    check_operand(
        OP, "sorted_indices", sorted_indices, [torch.int32], ["tokens * k"], permuted_tokens
    )
    if probs is not None:
        check_operand(OP, "probs", probs, FLOAT_DTYPES, ["tokens", "k"], permuted_tokens)
        require(
            probs.numel() == sorted_indices.shape[0],
            lambda: (
                f"{OP}: probs has shape {[*probs.shape]}, but must have as many elements as "
                f"sorted_indices, {sorted_indices.shape[0]}"
            ),
        )
