import torch
from torch import Tensor

from .common import INDEX_DTYPES, check_choice, check_tensor, require, wide_dtypes
from .moe import E8M0_DTYPES, TOKEN_DTYPES, check_operand

OP = "moe_re_routing"
# torch_npu's hifloat8, float4_e2m1fn_x2 and float4_e1m2fn_x2.
_BYTE_FORMATS = (290, 296, 297)


def check(
    tokens: Tensor,
    expert_token_num_per_rank: Tensor,
    per_token_scales: Tensor | None,
    expert_token_num_type: int,
    idx_type: int,
    tokens_dtype: int | None,
) -> None:
    check_choice(OP, "tokens_dtype", tokens_dtype, (None, *_BYTE_FORMATS))
    dtypes = TOKEN_DTYPES if tokens_dtype is None else [torch.uint8]
    check_operand(OP, "tokens", tokens, dtypes, ["tokens", "hidden"])
    counts, name = expert_token_num_per_rank, "expert_token_num_per_rank"
    check_operand(OP, name, counts, INDEX_DTYPES, ["ranks", "experts"], tokens)
    require(
        counts.numel() > 0,
        lambda: f"{OP}: {name} has shape {[*counts.shape]}, but must not be empty",
    )
    if (scales := per_token_scales) is not None:
        check_tensor(OP, "per_token_scales", scales)
        shape = [tokens.shape[0], *scales.shape[1:3]]
        taken = (*wide_dtypes(tokens), *E8M0_DTYPES)
        check_operand(OP, "per_token_scales", scales, taken, shape, tokens)
    check_choice(OP, "expert_token_num_type", expert_token_num_type, (0, 1))
    check_choice(OP, "idx_type", idx_type, (0, 1))
