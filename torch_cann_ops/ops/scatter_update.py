import functools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..meta.scatter import check_scatter_update
from ..meta.values import require_values
from ..registry import Function, plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.tensors import random_bits, random_values
from ..samples.tolerance import EXACT
from ._scatter import surely_below, write


def _limits(chip: Chip, input: Tensor, updates: Tensor, **_: object) -> dict[str, bool]:
    return {"takes no empty tensor": not updates.numel(), "takes at most 8 dims": input.dim() > 8}


def _samples() -> Iterator[Call]:
    starts = torch.tensor([3, 1])
    yield Call(torch.randn(2, 2, 5, 8), starts, torch.randn(2, 2, 2, 8), -2)
    for dtype in (
        *(torch.float16, torch.bfloat16, torch.float8_e5m2, torch.float8_e4m3fn),
        *(torch.int8, torch.uint8, torch.int32, torch.int64),
    ):
        yield Call(random_values((2, 4, 32), dtype), starts, random_values((2, 1, 32), dtype), 1)
    yield Call(torch.randn(3, 2, 2, 8), starts.int(), torch.randn(2, 2, 2, 1), -1)
    yield Call(torch.randn(2, 2, 5, 8).transpose(1, 2), starts, torch.randn(2, 1, 8, 2).mT, 1)
    yield Call(torch.randn(2, 4, 8), starts[0], torch.randn(1, 1, 8), 1)
    yield Call(torch.randn(2, 4, 8), starts, torch.randn(2, 0, 8), 1)
    yield Call(torch.randn(3, 2, 5, 8), torch.tensor([[2, 1], [0, 3]]), torch.randn(2, 2, 2, 8), 2)


def _hard_cases() -> Iterator[Case]:
    cache, updates = (random_bits((5, 3, tokens, 128), torch.float16) for tokens in (131, 67))
    yield Case("large", Call(cache, torch.tensor([0, 64, 1, 33, 17]), updates, -2))


def _twin(name: str, tensor: str) -> Callable[[Function], Function]:
    return plain_op(
        schema=(
            f"cann::{name}({tensor} input, Tensor indices, Tensor updates, int axis) -> {tensor}"
        ),
        check=functools.partial(check_scatter_update, name),
        torch_npu_op=name,
        cann_kernel=tables.ai_core_only(
            "aclnnInplaceScatterUpdate",
            "ops-nn/index/scatter",
            undocumented=("310P", "310B"),
            on_910_910B_950="int8 int32 float16 float32",
            on_910B_950="uint8 bfloat16",
            on_950="float8_e5m2 float8_e4m3fn",
        ),
        limits=_limits,
        typical_call=lambda input: Call(input, input.new_zeros(2, dtype=torch.int64), input, 1),
        samples=_samples,
        hard_cases=_hard_cases,
        tolerance=EXACT,
    )


def _update(op: str, input: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    count, length = updates.shape[0], updates.shape[axis]
    if indices.dim() == 2:
        rows, starts = indices.unbind(1)
    else:
        rows, starts = torch.arange(count, device=input.device), indices.reshape(count)
    positions = starts[:, None] + torch.arange(length, device=input.device)
    batch, end, kept = input.shape[0], input.shape[axis] - length + 1, None
    if not (surely_below(rows, batch) and surely_below(starts, end)):
        valid = (indices >= 0) & (indices < end)
        if indices.dim() == 2:
            valid = torch.stack([(rows >= 0) & (rows < batch), valid[:, 1]], 1)
        require_values(op, "indices", indices, valid, "must place all of its update within input")
        kept = valid.all().expand_as(positions)
    index = rows[:, None].expand_as(positions), positions
    write(input.movedim(axis, 1), index, updates.movedim(axis, 1), kept)
    return input


@_twin("scatter_update_", "Tensor(a!)")
def scatter_update_(input: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """Write each sequence's new tokens at its own offset in a cache: ``torch_npu.scatter_update_``.

    Args:
        input: a tensor of any dtype, whose first dim is the batch. It is returned, and is unchanged
            if the call raises.
        indices: int64 or int32: for each sequence of ``updates``, its offset along ``axis``; or a
            pair, of its place in the batch and that offset.
        updates: like ``input``, but perhaps shorter in the first dim and along ``axis``.
        axis: the dim of the tokens.

    Example:
        >>> scatter_update_(torch.zeros(2, 3), torch.tensor([1, 0]), torch.ones(2, 2), 1)
        tensor([[0., 1., 1.],
                [1., 1., 0.]])
    """
    return _update("scatter_update_", input, indices, updates, axis)


@_twin("scatter_update", "Tensor")
def scatter_update(input: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """:func:`scatter_update_` on a copy of ``input``: ``torch_npu.scatter_update``.

    Example:
        >>> scatter_update(torch.zeros(1, 3), torch.tensor([2]), torch.ones(1, 1), 1)
        tensor([[0., 0., 1.]])
    """
    return _update("scatter_update", input.clone(), indices, updates, axis)
