import torch
from torch import Tensor

from .common import FLOAT_DTYPES, INDEX_DTYPES, check_tensor, require
from .moe import check_operand

OP = "moe_token_permute"
DTYPES = (*FLOAT_DTYPES, torch.int8)


def check(tokens: Tensor, indices: Tensor, num_out_tokens: int | None, **_: object) -> None:
    check_operand(OP, "tokens", tokens, DTYPES, ["tokens", "hidden"])
    check_tensor(OP, "indices", indices)
    shape: list[int | str] = [tokens.shape[0]] if indices.dim() == 1 else [tokens.shape[0], "k"]
    check_operand(OP, "indices", indices, INDEX_DTYPES, shape, tokens)
    require(
        (num_out_tokens or 0) >= -indices.numel(),
        lambda: (
            f"{OP}: num_out_tokens is {num_out_tokens}, but there are only {indices.numel()} "
            "rows to leave out"
        ),
    )
