import functools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..meta.scatter import check_scatter_nd_update
from ..meta.values import require_values
from ..registry import Function, plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call, Case
from ..samples.tensors import LARGE, random_bits, random_values
from ..samples.tolerance import EXACT
from ._scatter import surely_below, write
from ._traceable import lengths_of


def _limits(chip: Chip, input: Tensor, indices: Tensor, updates: Tensor) -> dict[str, bool]:
    return {"takes at most 8 dims": max(input.dim(), indices.dim(), updates.dim()) > 8}


def _samples() -> Iterator[Call]:
    slots = torch.tensor([[4], [0], [2]])
    yield Call(torch.randn(6, 2, 8), slots, torch.randn(3, 2, 8))
    for dtype in (
        *(torch.float16, torch.bfloat16, torch.int8, torch.int64, torch.bool),
        *(torch.uint8, torch.int16, torch.int32, torch.uint16, torch.complex64),
        *(torch.float8_e4m3fn, torch.float8_e5m2),
    ):
        yield Call(random_values((5, 8), dtype), slots.int(), random_values((3, 8), dtype))
    yield Call(torch.randn(6, 2, 8)[:, 1], slots, torch.randn(8, 3).T)
    yield Call(torch.randn(8, 6).T, slots, torch.randn(8).expand(3, 8))
    yield Call(torch.randn(3, 4), torch.tensor([[[2, 3]], [[0, 1]]]), torch.randn(2, 1))
    yield Call(torch.randn(6, 8), slots[:0], torch.randn(0, 8))
    yield Call(torch.randn(6, 8), torch.full((2, 1), -1), torch.randn(2, 8))
    yield Call(torch.randn(3, 4, 8), torch.tensor([[-1, 3], [1, 2], [0, 0]]), torch.randn(3, 8))


def _hard_cases() -> Iterator[Case]:
    slots = torch.randperm(LARGE[0])[:400, None]
    cache, updates = (random_bits((rows, LARGE[1]), torch.float16) for rows in (LARGE[0], 400))
    yield Case("large", Call(cache, slots, updates))


def _twin(name: str, tensor: str) -> Callable[[Function], Function]:
    return plain_op(
        schema=f"cann::{name}({tensor} input, Tensor indices, Tensor updates) -> {tensor}",
        check=functools.partial(check_scatter_nd_update, name),
        torch_npu_op=f"npu_{name}",
        cann_kernel=tables.ai_core_only(
            "aclnnScatterNdUpdate",
            "ops-nn/index/scatter_nd_update",
            undocumented=("910", "310P", "310B"),
            on_910B_950="bool int8 int64 float16 bfloat16 float32",
            on_910B="int16 int32",
            on_950="uint8 float8_e5m2 float8_e4m3fn",
        ),
        limits=_limits,
        typical_call=lambda input: Call(input, input.new_zeros(1, 1, dtype=torch.int64), input[:1]),
        samples=_samples,
        hard_cases=_hard_cases,
        tolerance=EXACT,
    )


def _kept(op: str, input: Tensor, indices: Tensor) -> Tensor:
    padding = indices[..., :1] == -1
    lengths = lengths_of(input.shape[: int(indices.shape[-1])], indices.device)
    valid = (indices >= -padding.long()) & (indices < lengths)
    rule = "must be within input, unless the first index of its row is -1"
    require_values(op, "indices", indices, valid, rule)
    return ~padding[..., 0] & valid.all()


def _update(op: str, input: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    index = indices.unbind(-1)
    is_plain = all(map(surely_below, index, input.shape))
    write(input, index, updates, None if is_plain else _kept(op, input, indices))
    return input


@_twin("scatter_nd_update_", "Tensor(a!)")
def scatter_nd_update_(input: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """``input[*indices.unbind(-1)] = updates``: ``torch_npu.npu_scatter_nd_update_``.

    Args:
        input: a tensor of any dtype. It is returned, and is unchanged if the call raises.
        indices: int64 or int32, with 2 or more dims. Each row picks a slice of ``input`` by its
            first dims. A row that starts with -1 is padding, and writes nothing. Where rows are
            equal, which update remains is not defined.
        updates: a slice for each row of ``indices``, in the dtype of ``input``.

    Example:
        >>> scatter_nd_update_(torch.zeros(3), torch.tensor([[1], [-1]]), torch.tensor([5.0, 6.0]))
        tensor([0., 5., 0.])
    """
    return _update("scatter_nd_update_", input, indices, updates)


@_twin("scatter_nd_update", "Tensor")
def scatter_nd_update(input: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """:func:`scatter_nd_update_` on a copy of ``input``: ``torch_npu.npu_scatter_nd_update``.

    Example:
        >>> scatter_nd_update(torch.zeros(2, 2), torch.tensor([[1, 0]]), torch.tensor([5.0]))[1]
        tensor([5., 0.])
    """
    return _update("scatter_nd_update", input.clone(), indices, updates)
