"""The products, at the sizes of Qwen3-30B-A3B's experts and DeepSeek-V3's heads."""

import torch
from torch import Tensor

import torch_cann_ops as cann

from ..peers import Run
from . import Case

EXPERTS, HIDDEN, INNER = 16, 2048, 1536
E8M0 = torch.float8_e8m0fnu


def _groups(tokens: int) -> tuple[list[int], dict[str, object]]:
    counts = torch.randint(EXPERTS, (tokens,)).bincount(minlength=EXPERTS)
    options = {"group_list": counts, "group_list_type": 1, "group_type": 0, "split_item": 2}
    return counts.tolist(), options


def _grouped(tokens: int) -> tuple[Run, Run]:
    x, weight = (
        torch.randn(tokens, HIDDEN).bfloat16(),
        torch.randn(EXPERTS, HIDDEN, INNER).bfloat16(),
    )
    counts, options = _groups(tokens)

    def spelling() -> Tensor:
        pairs = zip(x.split(counts), weight, strict=True)
        return torch.cat([(rows.float() @ matrix.float()).bfloat16() for rows, matrix in pairs])

    return lambda: cann.grouped_matmul([x], [weight], **options)[0], spelling


def _grouped_gradient(tokens: int) -> tuple[Run, Run]:
    x, grad = torch.randn(tokens, HIDDEN).bfloat16(), torch.randn(tokens, INNER).bfloat16()
    counts, options = _groups(tokens)
    options["group_type"] = 2

    def spelling() -> Tensor:
        pairs = zip(x.split(counts), grad.split(counts), strict=True)
        return torch.stack([(a.float().T @ b.float()).bfloat16() for a, b in pairs])

    return lambda: cann.grouped_matmul([x.T], [grad], **options)[0], spelling


def _grouped_int8(tokens: int) -> tuple[Run, Run]:
    x, by_token = cann.dynamic_quant(torch.randn(tokens, HIDDEN))
    weight = torch.randint(-127, 128, (EXPERTS, HIDDEN, INNER), dtype=torch.int8)
    scale, (counts, options) = torch.rand(EXPERTS, INNER), _groups(tokens)
    options |= {"scale": [scale], "per_token_scale": [by_token], "output_dtype": torch.bfloat16}

    def spelling() -> Tensor:
        groups = zip(x.split(counts), weight, scale, strict=True)
        y = torch.cat(
            [rows.float() @ matrix.float() * by_column for rows, matrix, by_column in groups]
        )
        return (y * by_token[:, None]).bfloat16()

    return lambda: cann.grouped_matmul([x], [weight], **options)[0], spelling


def _int8(tokens: int) -> tuple[Run, Run]:
    (x, by_token), (weight, scale) = (
        cann.dynamic_quant(torch.randn(n, 4096)) for n in (tokens, HIDDEN)
    )
    return (
        lambda: cann.quant_matmul(
            x, weight.T, scale, pertoken_scale=by_token, output_dtype=torch.bfloat16
        ),
        lambda: (x.float() @ weight.float().T * scale * by_token[:, None]).bfloat16(),
    )


def _mxfp8(tokens: int) -> tuple[Run, Run]:
    (x, by_token), (weight, scale) = (
        cann.dynamic_mx_quant(torch.randn(n, 4096).bfloat16(), dst_type=torch.float8_e4m3fn)
        for n in (tokens, HIDDEN)
    )
    by_token, scale = by_token.view(E8M0), scale.view(E8M0)

    def values(codes: Tensor, scales: Tensor) -> Tensor:
        return (
            codes.float().unflatten(1, (-1, 32)) * scales.float().flatten(1)[..., None]
        ).flatten(1)

    options = {"pertoken_scale": by_token, "output_dtype": torch.bfloat16}
    return (
        lambda: cann.quant_matmul(x, weight.T, scale.transpose(0, 1), **options),
        lambda: (values(x, by_token) @ values(weight, scale).T).bfloat16(),
    )


def _heads(tokens: int) -> tuple[Run, Run]:
    x, weight = torch.randn(tokens, 128, 128).bfloat16(), torch.randn(128, 128, 512).bfloat16()
    return (
        lambda: cann.transpose_batchmatmul(x, weight, perm_x1=[1, 0, 2]),
        lambda: (
            (x.transpose(0, 1).float() @ weight.float()).bfloat16().transpose(0, 1).contiguous()
        ),
    )


CASES = [
    Case("grouped_matmul, 16 experts of 2048 x 1536", _grouped),
    Case("grouped_matmul, their weights' gradient", _grouped_gradient),
    Case("grouped_matmul, the same in int8", _grouped_int8),
    Case("quant_matmul, int8, 4096 x 2048", _int8, tokens=1024),
    Case("quant_matmul, MXFP8, 4096 x 2048", _mxfp8, tokens=1024),
    Case("transpose_batchmatmul, 128 heads of 128 x 512", _heads, tokens=512),
]
