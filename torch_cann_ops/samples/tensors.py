"""Random tensors for samples."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)
ALL_DTYPES = (
    *FLOATS,
    *INTEGERS,
    *(torch.bool, torch.uint16, torch.uint32, torch.uint64),
    *(torch.complex32, torch.complex64, torch.complex128),
    *(torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz),
    torch.float8_e8m0fnu,
)

#: Enough for several threads or cores, and a multiple of no vector.
LARGE = (515, 521)

Maker = Callable[[Sequence[int], torch.dtype], Tensor]


def random_bits(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Any bit pattern, so that floats include subnormals and NaNs with payloads."""
    size = math.prod(shape) * dtype.itemsize
    if dtype == torch.bool or size < 2**12:
        data = torch.randint(2 if dtype == torch.bool else 256, (size,), dtype=torch.uint8)
    else:  # a draw costs the same for eight bytes as for one
        words = torch.empty(size // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        data = words.view(torch.uint8)[:size].clone()
    return data.view(dtype).view(shape) if data.numel() else torch.empty(shape, dtype=dtype)


def random_values(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Ordinary numbers: Gaussian floats, or integers over the dtype's whole range."""
    return torch.randn(shape).to(dtype) if dtype in FLOATS else random_bits(shape, dtype)


def away_from_zero(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Of either sign, with magnitudes from 0.5 to 1.5."""
    return ((torch.rand(shape) + 0.5) * (torch.randint(2, shape) * 2 - 1)).to(dtype)


def wide_ranging(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Of either sign, over 12 binades: their quotients are normal numbers in every dtype."""
    magnitude: Tensor = 2 ** (torch.rand(shape, dtype=torch.float64) * 12 - 6)
    return (magnitude * (torch.randint(2, shape) * 2 - 1)).to(dtype)


def layouts(
    shape: Sequence[int], dtype: torch.dtype, make: Maker = random_values
) -> Iterator[Tensor]:
    """Tensors of one shape: contiguous, offset, sliced, stepped, expanded and transposed."""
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


def as_bytes(x: Tensor) -> Tensor:
    """The elements' bytes, in one more dim."""
    return x.as_strided((*x.shape, 1), (*x.stride(), 1)).view(torch.uint8)
