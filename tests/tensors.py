"""Making, moving and comparing tensors."""

import math

import numpy as np
import torch

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)
# One dtype of each size, then the rest.
DTYPE_OF_EACH_SIZE = (torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128)
ALL_DTYPES = (
    *FLOATS,
    *INTEGERS,
    *(torch.bool, torch.uint16, torch.uint32, torch.uint64),
    *(torch.complex32, torch.complex64, torch.complex128),
    *(torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz),
    torch.float8_e8m0fnu,
)

# Below, at and above every multiple of a vector that a kernel unrolls by.
VECTOR_EDGES = sorted({n + step for n in (2, 4, 8, 16, 32, 64, 128, 512) for step in (-1, 0, 1)})
# Round the sizes at which kernels change buffer or start threads.
THREAD_EDGES = [n + step for n in (2**12, 2**16, 2**18) for step in (-1, 0, 1)]


def random_bits(shape, dtype):
    """Any bit pattern, so that floats include subnormals and NaNs with payloads."""
    size = math.prod(shape) * dtype.itemsize
    if dtype == torch.bool or size < 2**12:
        data = torch.randint(2 if dtype == torch.bool else 256, (size,), dtype=torch.uint8)
    else:  # a draw costs the same for eight bytes as for one
        words = torch.empty(size // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        data = words.view(torch.uint8)[:size].clone()
    return data.view(dtype).view(shape) if data.numel() else torch.empty(shape, dtype=dtype)


def random_values(shape, dtype):
    """Ordinary numbers: Gaussian floats, or integers over the dtype's whole range."""
    return torch.randn(shape).to(dtype) if dtype in FLOATS else random_bits(shape, dtype)


def layouts(shape, dtype, make=random_values):
    """Tensors of one shape: contiguous, transposed, offset, sliced, stepped and expanded."""
    shape, rank = tuple(shape), len(shape)
    yield make(shape, dtype)
    yield make((math.prod(shape) + 3,), dtype)[3:].view(shape)
    if rank == 0:
        return
    yield make((*shape[:-1], shape[-1] + 3), dtype)[..., 1:-2]
    yield make((*shape[:-1], shape[-1] * 2), dtype)[..., ::2]
    yield make((1, *shape[1:]), dtype).expand(shape)
    if rank >= 2:
        yield make(shape[::-1], dtype).permute(*reversed(range(rank)))
        yield make((*shape[:-1], 1), dtype).expand(shape)
    if rank >= 3:
        yield make((shape[1], shape[0], *shape[2:]), dtype).transpose(0, 1)
        yield make((*shape[:-2], shape[-1], shape[-2]), dtype).mT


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
