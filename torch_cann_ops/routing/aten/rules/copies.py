"""Copies, casts, transfers, and ops that only rearrange elements."""

import dataclasses
import functools
from typing import Any

import torch

from .. import layouts
from ..operands import Operand, dense
from ..planning import Call, rule

#: Up to this many bytes, a plain copy is a memcpy (ops-math/conversion/tensor_move).
_MEMCPY_BYTES = {"910": 800_000, "910B": 400_000, "950": 400_000, "310P": 31, "310B": 0}


def _cross(call: Call, source: Operand, target: Operand, non_blocking: bool) -> None:
    """A copy between the host and the device. A cast, if any, is left to the host."""
    there, here = (target, source) if target.on_device else (source, target)
    direction = "to the device" if target.on_device else "to the host"
    if non_blocking and here.pinned:
        call.transfer(f"It is a copy {direction} that pinned memory lets run ahead", waits=False)
    else:
        call.transfer(f"The host waits for the device, then copies {direction}")
    if not there.is_contiguous:
        call.then("clone", x=there)


@rule("copy")
def _copy(call: Call, x: Operand, src: Any, non_blocking: bool = False) -> None:
    if call.is_empty:
        return
    if not isinstance(src, Operand):
        return call.then("fill", into=call.destination, x=x, value=src)
    if x.on_device != src.on_device:
        return _cross(call, src, x, non_blocking)
    if len({operand.device.index for operand in (x, src) if operand.device} - {None}) > 1:
        # The 950 orders the two streams by waiting, and other chips by events.
        return call.transfer("It is a copy from one card to another", waits=call.on("950"))
    call.enter("InplaceCopy", src.dtype, x.dtype)
    call.cast(src.dtype, x.dtype)
    if x.numel != src.numel:
        call.move("BroadcastTo", x.dtype, "spreads the source")
    plain = (x.dtype, x.numel) == (src.dtype, src.numel) and x.is_contiguous and src.is_contiguous
    if plain and x.numel * x.dtype.itemsize > _MEMCPY_BYTES[call.architecture]:
        call.run("TensorMove", x.dtype)


def _like(x: Operand, dtype: torch.dtype, memory_format: Any) -> Operand:
    keeps_strides = memory_format in (None, torch.preserve_format) and layouts.is_permuted(x)
    return x.to(dtype) if keeps_strides else dense(dtype, x.shape)


@rule("clone")
def _clone(call: Call, x: Operand, memory_format: Any = None) -> None:
    target = call.destination or dense(x.dtype, x.shape)
    call.then("copy", into=target, x=target, src=x)


@rule("_to_copy.default")
def _to_copy(
    call: Call,
    x: Operand,
    dtype: torch.dtype | None,
    layout: Any,
    device: torch.device | None,
    non_blocking: bool,
    memory_format: Any,
    **_: Any,
) -> None:
    if memory_format in (torch.channels_last, torch.channels_last_3d):
        # torch_npu/csrc/aten/common/ToKernelNpu.cpp
        return call.refuse("torch_npu's `to` does not take channels_last, so leave that out")
    if dtype == torch.float64 != x.dtype and layout is None and device is None:
        dtype = torch.float32  # as torch_npu does, with a warning
    target = _like(x, dtype or x.dtype, memory_format)
    target = dataclasses.replace(target, on_device=x.on_device, device=device or x.device)
    if device and x.device and device.type != x.device.type:
        # A download that does not block goes to pinned memory.
        on_device = device.type != "cpu"
        target = dataclasses.replace(target, on_device=on_device, pinned=not on_device)
    call.then("copy", into=target, x=target, src=x, non_blocking=non_blocking)


@rule("_local_scalar_dense")
def _item(call: Call, x: Operand) -> None:
    call.transfer("The host waits for the device, to read one value")


def _join(call: Call, entry_point: str, tensors: list[Operand]) -> torch.dtype:
    dtype = functools.reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
    filled = [tensor for tensor in tensors if tensor.numel]
    call.is_empty = not filled
    call.enter(entry_point, dtype)
    for source in {tensor.dtype for tensor in filled}:
        call.cast(source, dtype)
    call.result(dtype)
    return dtype


@rule("cat")
def _cat(call: Call, tensors: list[Operand], dim: int) -> None:
    _join(call, "Cat", tensors)


@rule("stack", "_stack")
def _stack(call: Call, tensors: list[Operand], dim: int) -> None:
    call.run("Pack", _join(call, "Stack", tensors))


@rule("_chunk_cat")
def _chunk_cat(call: Call, tensors: list[Operand], dim: int, **_: Any) -> None:
    """FSDP2 gathers its gradients with this."""
    source, target = tensors[0].dtype, (call.destination or tensors[0]).dtype
    floats = {source, target} <= {torch.float16, torch.bfloat16, torch.float32}
    narrows = source == torch.float32 != target
    contiguous = all(x.is_contiguous for x in (*tensors, call.destination) if x)
    if floats and contiguous and not narrows and dim in (0, -tensors[0].ndim):
        return call.enter("ChunkCat", source)
    call.leave_to_pytorch()


@rule("roll")
def _roll(call: Call, x: Operand, **_: Any) -> None:
    call.enter("Roll", x.dtype)
    call.run("Roll", x.dtype)


@rule("constant_pad_nd")
def _constant_pad(call: Call, x: Operand, pad: list[int], **_: Any) -> None:
    call.enter("ConstantPadNd", x.dtype)
    if any(amount < 0 for amount in pad):
        call.move("Slice", x.dtype, "cuts off the negative padding")
    if any(amount > 0 for amount in pad):
        call.run("PadV3", torch.int8 if x.dtype == torch.bool else x.dtype)


def _fill_part(call: Call, part: Operand, source: Operand) -> None:
    call.then("zero", x=dense(part.dtype, part.shape))
    call.then("copy", into=part, x=part, src=source)


# These two are PyTorch's composites. Nearly every backward pass calls them, so they are spelled
# out to spare it a decomposition.
@rule("select_backward")
def _select_backward(
    call: Call, grad_output: Operand, input_sizes: list[int], dim: int, index: int
) -> None:
    strides = list(dense(grad_output.dtype, input_sizes).strides)
    del strides[dim]
    shape = [size for d, size in enumerate(input_sizes) if d != dim % len(input_sizes)]
    _fill_part(call, Operand(grad_output.dtype, tuple(shape), tuple(strides)), grad_output)


@rule("slice_backward")
def _slice_backward(
    call: Call, grad_output: Operand, input_sizes: list[int], dim: int, step: int, **_: Any
) -> None:
    strides = list(dense(grad_output.dtype, input_sizes).strides)
    strides[dim] *= step
    _fill_part(call, dataclasses.replace(grad_output, strides=tuple(strides)), grad_output)


@rule("unfold_backward")
def _unfold_backward(call: Call, grad_in: Operand, **_: Any) -> None:
    if not call.on("910B", "950"):
        return call.fall_back("torch_npu has no kernel for unfold_backward on this chip")
    call.enter("UnfoldGrad", grad_in.dtype)
