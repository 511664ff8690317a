"""Moving and comparing tensors. The makers of random ones are those of the ops' samples."""

import numpy as np
import torch

from torch_cann_ops.samples.tensors import (  # noqa: F401
    ALL_DTYPES,
    FLOATS,
    INTEGERS,
    layouts,
    random_bits,
    random_values,
)

DTYPE_OF_EACH_SIZE = (torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128)

# Below, at and above every multiple of a vector that a kernel unrolls by.
VECTOR_EDGES = sorted({n + step for n in (2, 4, 8, 16, 32, 64, 128, 512) for step in (-1, 0, 1)})
# Round the sizes at which kernels change buffer or start threads.
THREAD_EDGES = [n + step for n in (2**12, 2**16, 2**18) for step in (-1, 0, 1)]


def move(tensor, device):
    """The tensor on another device, with its strides and offset, moved as plain bytes."""
    if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_nested:
        return tensor if tensor.is_meta else tensor.to(device)
    if tensor.numel() == 0:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
    data = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).to(device)
    return data.view(tensor.dtype).as_strided(
        tensor.shape, tensor.stride(), tensor.storage_offset()
    )


def as_list(result):
    return [result] if isinstance(result, torch.Tensor) else list(result)


def to_bytes(tensor):
    """The elements' bytes, as a uint8 CPU tensor with one more dim."""
    tensor = tensor.detach()
    if tensor.numel() == 0:
        return torch.empty((*tensor.shape, tensor.element_size()), dtype=torch.uint8)
    strides = (*tensor.stride(), 1)
    return tensor.as_strided((*tensor.shape, 1), strides).view(torch.uint8).cpu()


def from_bytes(array, dtype):
    """Undo `to_bytes`, from a NumPy array."""
    if array.size == 0:
        return torch.empty(array.shape[:-1], dtype=dtype)
    return torch.from_numpy(array.flatten()).view(dtype).view(array.shape[:-1])


def assert_same_bits(actual, expected, *, nan_payloads=False, note=""):
    """Compare tensors or lists of them. Any two NaNs are equal unless `nan_payloads` is set."""
    for got, want in zip(as_list(actual), as_list(expected), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), note
        got_bytes, want_bytes = to_bytes(got), to_bytes(want)
        if np.array_equal(got_bytes.numpy(), want_bytes.numpy()):  # much faster than torch.equal
            continue
        differs = (got_bytes != want_bytes).any(-1)
        if got.dtype in FLOATS and not nan_payloads:
            differs &= ~(got.cpu().isnan() & want.cpu().isnan())
        if differs.any():
            first = tuple(differs.nonzero()[0].tolist())
            raise AssertionError(
                f"{differs.sum()} of {differs.numel()} elements differ, first at {first}: bytes "
                f"{got_bytes[first].tolist()}, not {want_bytes[first].tolist()}. {note}"
            )
