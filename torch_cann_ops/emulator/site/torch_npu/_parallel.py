"""The copies between devices that ``nn.DataParallel`` makes."""

from collections.abc import Sequence

import torch
from torch import Tensor


def scatter(
    x: Tensor, devices: Sequence[int], sizes: list[int] | None, dim: int, streams: object
) -> list[Tensor]:
    chunks = x.chunk(len(devices), dim) if sizes is None else x.split_with_sizes(sizes, dim)
    return [_to(chunk, index).contiguous() for chunk, index in zip(chunks, devices, strict=False)]


def gather(chunks: Sequence[Tensor], dim: int, destination: int) -> Tensor:
    return torch.cat([_to(chunk, destination) for chunk in chunks], dim)


def broadcast(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    return [[_to(tensor, index) for tensor in tensors] for index in devices]


def _to(tensor: Tensor, index: int) -> Tensor:
    return tensor.cpu() if index < 0 else tensor.to(f"npu:{index}")
