"""A small byte-level transformer whose feed-forward layers are mixtures of experts."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from torch_cann_ops import DelayedScaling

VOCABULARY = 256
CONTEXT = 32
WIDTH = 96
HEADS = 4
LAYERS = 2
EXPERTS = 8
EXPERTS_PER_TOKEN = 2

DstType = int | torch.dtype | None  # None is float32


class ExpertLinear(nn.Module):
    """One matrix for each expert. Its input and its weights are quantised, expert by expert."""

    def __init__(self, inputs: int, outputs: int, dst_type: DstType) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(EXPERTS, inputs, outputs) * inputs**-0.5)
        self.quantized = dst_type is not None
        if dst_type is not None:
            options = {"amax_history_len": 16, "group_list_type": 1}
            self.input_scaling = DelayedScaling(EXPERTS, dst_type, **options)
            self.weight_scaling = DelayedScaling(EXPERTS, dst_type, **options)

    def forward(self, x: Tensor, counts: Tensor) -> Tensor:
        """The rows of `x` are sorted by expert, and `counts` says how many each expert has."""
        weight = self.weight
        if self.quantized:
            x = self.input_scaling(x, counts)
            weight = self.weight_scaling(weight, torch.ones_like(counts))  # a "row" is a matrix
        pieces = x.split(counts.tolist())
        return torch.cat([rows @ matrix for rows, matrix in zip(pieces, weight, strict=True)])


class MixtureOfExperts(nn.Module):
    def __init__(self, dst_type: DstType) -> None:
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS)
        self.up = ExpertLinear(WIDTH, WIDTH, dst_type)
        self.down = ExpertLinear(WIDTH, WIDTH, dst_type)

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(0, 1)
        gates, experts = self.router(tokens).softmax(-1).topk(EXPERTS_PER_TOKEN)
        order = experts.flatten().argsort(stable=True)
        counts = experts.flatten().bincount(minlength=EXPERTS)
        source = order // EXPERTS_PER_TOKEN
        hidden = F.gelu(self.up(tokens.index_select(0, source), counts))
        weighted = self.down(hidden, counts) * gates.flatten()[order, None]
        return torch.zeros_like(tokens).index_add(0, source, weighted).view_as(x)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class LanguageModel(nn.Module):
    def __init__(self, dst_type: DstType) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.position = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.branches = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(WIDTH), branch)
            for _ in range(LAYERS)
            for branch in (Attention(), MixtureOfExperts(dst_type))
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, windows: Tensor) -> Tensor:
        """The mean loss of predicting each byte of `[batch, CONTEXT + 1]` from those before it."""
        x = self.embedding(windows[:, :-1]) + self.position
        for branch in self.branches:
            x = x + branch(x)
        return F.cross_entropy(self.head(x).flatten(0, 1), windows[:, 1:].flatten())
