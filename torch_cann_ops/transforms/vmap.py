"""``torch.vmap``. An op's rule folds the batch into one call.

It first checks one example, so that an error quotes the shapes and dims that the caller sees.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._torch_private import Op, hide_from_dynamo
from ..meta.common import aligned

InDims = Sequence[Any]


def register(library: torch.library.Library, op: Op, rule: Callable[..., Any] | None) -> None:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"{op.overloadpacket.__name__}: torch.vmap is not supported")

    torch.library.register_vmap(op, hide_from_dynamo(rule or refuse), lib=library)


def example(tensor: Tensor, batch_dim: int | None) -> Tensor:
    """A tensor with the shape and dtype of one example, of which the batch may have none."""
    if batch_dim is None:
        return tensor
    return tensor.new_empty(()).expand(tensor.movedim(batch_dim, 0).shape[1:])


def batch_first(info: Any, tensor: Tensor, batch_dim: int | None) -> Tensor:
    if batch_dim is None:
        return tensor.expand(info.batch_size, *tensor.shape)
    return tensor.movedim(batch_dim, 0)


def with_rank(batch: Tensor, rank: int) -> Tensor:
    """The batch with each example given leading dims of length 1, up to ``rank`` dims."""
    return batch.view(batch.shape[0], *aligned(batch.shape[1:], rank))
