"""Random routings, for the samples of the mixture-of-experts ops."""

import torch
from torch import Tensor


def choices(tokens: int, experts: int, k: int) -> Tensor:
    """k different experts for each token, in int32."""
    return torch.rand(tokens, experts).topk(k).indices.int()


def places(pairs: int) -> Tensor:
    return torch.randperm(pairs, dtype=torch.int32)


def distinct_logits(tokens: int, experts: int, dtype: torch.dtype) -> Tensor:
    """So far apart, for up to 256 experts, that no chip's arithmetic can change their order."""
    return ((torch.rand(tokens, experts).argsort() - experts // 2) / 32).to(dtype)
