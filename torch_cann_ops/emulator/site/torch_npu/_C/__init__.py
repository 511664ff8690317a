"""The few private names of torch_npu's extension that other projects use."""

from torch import Tensor

from . import _distributed_c10d


def _weak_ref_tensor(tensor: Tensor) -> Tensor:
    """An alias of ``tensor``. Here it keeps the memory alive, as a graph's pool does on a card."""
    return tensor.detach()
