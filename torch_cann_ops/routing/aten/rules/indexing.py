"""Reading and writing by index tensors and masks."""

import itertools
import math
from typing import Any

import torch

from ..operands import Operand, Value, dense, is_scalar
from ..planning import Call, rule

Indices = list[Operand | None]
_MASKS = (torch.bool, torch.uint8)


@rule("nonzero")
def _nonzero(call: Call, x: Operand) -> None:
    call.enter("Nonzero", x.dtype)
    call.run("NonZero", x.dtype)
    call.wait("The host waits to learn how many elements are not zero")


@rule("masked_select")
def _masked_select(call: Call, x: Operand, mask: Operand) -> None:
    call.enter("MaskedSelect", x.dtype)
    call.run("MaskedSelect", x.dtype)
    call.wait("The host waits to learn how many elements the mask selects")


@rule("masked_scatter")
def _masked_scatter(call: Call, x: Operand, mask: Operand, source: Operand) -> None:
    call.enter("InplaceMaskedScatter", x.dtype)
    call.run("MaskedScatter", x.dtype)


@rule("masked_scatter_backward")
def _masked_scatter_backward(call: Call, grad_output: Operand, mask: Operand, **_: Any) -> None:
    call.then("masked_select", x=grad_output, mask=mask)


@rule("embedding")
def _embedding(call: Call, weight: Operand, **_: Any) -> None:
    call.enter("Embedding", weight.dtype)
    if not call.on("950"):
        call.run("GatherV2", weight.dtype)


@rule("_embedding_bag_per_sample_weights_backward")
def _per_sample_weights_backward(call: Call, **_: Any) -> None:
    call.fall_back("torch_npu's kernel for the gradient of per_sample_weights is the CPU's")


def _fits_one_row(call: Call, x: Operand, index: Operand, dim: int, same_rest: bool) -> bool:
    """Whether GatherElements can hold whole rows in the core's buffer."""
    room = (190 if call.on("910B") else 254) * 1024
    block = 32 // min(x.dtype.itemsize, index.dtype.itemsize)
    row, picks = x.size(dim) * x.dtype.itemsize, index.size(dim)
    need = row + picks * (x.dtype.itemsize + index.dtype.itemsize)
    if not same_rest:
        return picks >= block and need < room
    in_slices = row <= room // 2 and picks % block == 0
    return in_slices or need * (block // math.gcd(block, picks)) < room


@rule("gather")
def _gather(call: Call, x: Operand, dim: int, index: Operand, **_: Any) -> None:
    """ops-nn/index/gather_elements_v2 and gather_elements"""
    call.enter("Gather", x.dtype)
    dim %= max(x.ndim, 1)
    if dim == 0 and index.strides == (1, 0) and index.shape[1] == x.size(-1):
        return call.run("GatherV2", x.dtype)
    same_rest = all(x.size(d) == index.size(d) for d in range(x.ndim) if d != dim)
    large = x.numel * x.dtype.itemsize > 3000 * 1024 and index.numel > 2000
    slow = large and not call.on("950") and not _fits_one_row(call, x, index, dim, same_rest)
    if slow and call.takes("GatherElementsV2", x.dtype):
        if same_rest:
            return
        if math.prod(x.shape[dim + 1 :]) > 32:
            return call.doubt("aclnnGather picks a kernel for these shapes by its workspace's size")
    call.run("GatherElements", x.dtype, slow_for="long rows of a large tensor" if slow else None)


def _expand_masks(call: Call, indices: Indices) -> Indices:
    """torch_npu uploads each index, and turns each mask into integers, of an unknown number."""
    expanded: Indices = []
    for index in indices:
        if index is not None and not index.on_device:
            call.wait("The host waits while an index is copied to the device")
        if index is None or index.dtype not in _MASKS:
            expanded.append(index)
            continue
        call.wait("The host waits to learn how many elements the mask selects")
        mask = Call(call.plan, {"x": index})
        mask.enter("NonzeroV2", index.dtype)
        mask.run("NonZero", index.dtype)
        expanded += [dense(torch.int64, [index.numel])] * index.ndim
    return expanded


def _has_gap(indices: Indices) -> bool:
    return any(a is not None and b is None for a, b in itertools.pairwise(indices))


@rule("index", "_unsafe_index")
def _index(call: Call, x: Operand, indices: Indices) -> None:
    """ops-nn/index/index"""
    has_mask = any(index is not None and index.dtype in _MASKS for index in indices)
    indices = _expand_masks(call, indices)
    call.enter("Index", x.dtype)
    given = [index for index in indices if index is not None]
    slow_for = None
    if len({index.shape for index in given}) > 1:
        slow_for = "indices of different shapes"
    elif _has_gap(indices) and not call.on("950"):
        slow_for = "a slice between two indices"
    elif len(given) == x.ndim and given[0].numel > 500_000 and not call.on("910B", "950"):
        slow_for = "more than 500,000 single elements"
    if has_mask and slow_for and not _has_gap(indices) and call.takes("Index", x.dtype):
        return call.doubt("CANN's Index picks its core by how many elements the mask selects")
    call.run("Index", x.dtype, slow_for=slow_for)


def _slow_index_put(call: Call, x: Operand, indices: Indices, accumulate: bool) -> str | None:
    """What sends aclnnIndexPutImpl to the AI CPU before the 950 (ops-nn/index/index_put_v2)."""
    given = [index for index in indices if index is not None]
    start = indices.index(given[0])
    count, row = given[0].numel, math.prod(x.shape[len(indices) :])
    has_atomics = call.on("910B", "310B")
    if len({index.shape for index in given}) > 1:
        return "indices of different shapes"
    if any(index is None for index in indices[start : start + len(given)]):
        return "a slice between two indices"
    if start and not has_atomics:
        return "a slice before the first index"
    if call.takes("IndexPut:atomic", x.dtype):
        return None
    if row <= 1024 and count > 20_000:
        return "more than 20,000 indices"
    if row <= 100 and count <= 100 and (row > 70 or x.numel > 5_400_000):
        return "a few short rows of this size"
    long_rows = row > 128 or (start and row * math.prod(x.shape[:start]) > 128)
    adds_floats = accumulate and x.dtype in (torch.float16, torch.float32)
    if (count > 100 or long_rows) and not adds_floats:
        return "this dtype with over 100 indices or over 128 elements to each"
    return None


@rule("index_put", "_index_put_impl", "_unsafe_index_put")
def _index_put(
    call: Call, x: Operand, indices: Indices, values: Operand, accumulate: bool, **_: Any
) -> None:
    given = [index for index in indices if index is not None]
    one_mask = len(given) == 1 and given[0].dtype in _MASKS and given[0].on_device
    fills = call.accepts("InplaceMaskedFillScalar", x.dtype) or x.dtype == torch.bfloat16
    if one_mask and fills and values.numel == 1 and not accumulate:
        if values.on_device:
            call.wait("The host waits to read the value that fills the mask")
        return call.then("masked_fill", into=call.destination, x=x, mask=given[0], value=0)
    has_mask = any(index.dtype in _MASKS for index in given)
    indices = _expand_masks(call, indices)
    call.enter("IndexPutImpl", x.dtype)
    if has_mask and values.ndim == x.ndim - len(indices) + 1 and len(given) == 1:
        # The values tell how many elements the mask selects.
        indices = [index and dense(index.dtype, values.shape[:1]) for index in indices]
        has_mask = False
    slow_for = None if call.on("950") else _slow_index_put(call, x, indices, accumulate)
    if has_mask and slow_for and call.takes("IndexPut", x.dtype):
        return call.doubt("CANN's IndexPut picks its core by how many elements the mask selects")
    call.run("IndexPut", x.dtype, slow_for=slow_for)
    if accumulate and x.dtype == torch.bfloat16:
        call.cast(x.dtype, torch.float32, x.dtype)


@rule("index_add")
def _index_add(call: Call, x: Operand, **_: Any) -> None:
    call.enter("IndexAdd", x.dtype)
    call.run("InplaceIndexAdd", x.dtype)


@rule("index_copy")
def _index_copy(call: Call, x: Operand, **_: Any) -> None:
    call.enter("IndexCopy", x.dtype)
    call.run("ScatterUpdate", x.dtype)


@rule("index_fill")
def _index_fill(call: Call, x: Operand, value: Value, **_: Any) -> None:
    call.enter("IndexFill", x.dtype)
    if not is_scalar(value):
        call.wait("The host waits to read the value to fill with")
    elif call.on("950") and not call.in_place:
        call.wait("The host waits to read the index, which torch_npu hands to CANN as a list")


@rule("put")
def _put(call: Call, x: Operand, accumulate: bool, **_: Any) -> None:
    call.enter("InplacePut", x.dtype)
    if accumulate and x.dtype == torch.bfloat16:
        call.refuse("aclnnInplacePut does not accumulate bfloat16, so cast it to float32")
    call.run("ScatterNdAdd" if accumulate else "ScatterNdUpdate", x.dtype)


@rule("repeat_interleave")
def _repeat_interleave(
    call: Call, repeats: Value, output_size: int | None, x: Operand | None = None, dim: Any = None
) -> None:
    if isinstance(repeats, Operand) and output_size is None:
        call.wait("The host waits for the sum of the repeats, which sets the result's length")
    if x is not None:
        form = ("" if isinstance(repeats, Operand) else "Int") + ("" if dim is None else "WithDim")
        return call.enter(f"RepeatInterleave{form}", x.dtype)
    call.enter("RepeatInterleaveTensor", call.operands[0].dtype)
    call.then("cumsum", x=repeats)


@rule("one_hot")
def _one_hot(call: Call, x: Operand, num_classes: int) -> None:
    call.enter("OneHot", x.dtype)
    if num_classes == -1:
        call.wait("The host waits for the largest value, since num_classes is not given")
        call.run("ReduceMax", x.dtype)
