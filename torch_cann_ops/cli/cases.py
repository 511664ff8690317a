"""The calls that ``selftest`` makes.

Special values have cases of their own, so that a report shows which assumption a device breaks.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..routing.routes import name_of
from . import reference

_NARROW_FLOATS = (torch.float16, torch.bfloat16, torch.float32)
_FLOATS = (*_NARROW_FLOATS, torch.float64)
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_COPIED = (
    *(*_FLOATS, *_INTEGERS, torch.bool, torch.uint16, torch.uint32, torch.uint64),
    *(torch.complex64, torch.complex128, torch.float8_e4m3fn, torch.float8_e5m2),
)
_MODES = {
    "E4M3FN": ("rint", 36),
    "E5M2": ("rint", 35),
    "HiFloat8": ("round", 34),
    "hybrid HiFloat8": ("hybrid", 34),
}
_LARGE = (515, 521)  # enough for several threads or cores, and a multiple of no vector
_RANK_9 = (2, 3, 2, 1, 2, 2, 3, 2, 2)

#: The two points on which the 950 is known to differ from the CPU.
SUBNORMAL_DIVISION = "Does div keep float32 subnormals?"
NONFINITE_AMAX = "Does the amax of a 16-bit group keep infinity and NaN?"


@dataclasses.dataclass
class Case:
    op: str
    about: str
    args: tuple[Any, ...]  # on the CPU
    kwargs: dict[str, Any]
    question: str | None  # what this settles that CANN's source leaves open

    @property
    def name(self) -> str:
        return f"{self.op} of {name_of(self.args[0].dtype)}: {self.about}"

    @functools.cached_property
    def expected(self) -> Any:
        function = "split_v" if self.op.startswith("split_v") else self.op
        return getattr(reference, function)(*self.args, **self.kwargs)


def every_case() -> list[Case]:
    """The same cases in every process."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return [*_argmin(), *_broadcast_to(), *_split_v(), *_div(), *_quantize(), *_dequantize()]


def _case(op: str, about: str, *args: Any, asks: str | None = None, **kwargs: Any) -> Case:
    return Case(op, about, args, kwargs, asks)


def _bits(dtype: torch.dtype, *shape: int) -> Tensor:
    """Any bit pattern."""
    high = 2 if dtype == torch.bool else 256
    return torch.randint(high, (*shape, dtype.itemsize), dtype=torch.uint8).view(dtype)[..., 0]


def _numbers(dtype: torch.dtype, *shape: int) -> Tensor:
    """Of either sign, with quotients that are normal numbers in every dtype."""
    magnitude = 2 ** (torch.rand(shape, dtype=torch.float64) * 12 - 6)
    return (magnitude * (torch.randint(2, shape) * 2 - 1)).to(dtype)


def _one_minimum(dtype: torch.dtype, dim: int, *shape: int) -> Tensor:
    x = _numbers(dtype, *shape) if dtype in _FLOATS else _bits(dtype, *shape)
    lowest = -100 if dtype in _FLOATS else torch.iinfo(dtype).min
    index = torch.randint(shape[dim], x.narrow(dim, 0, 1).shape)
    return x.clamp(min=lowest + 1).scatter(dim, index, lowest)


def _argmin() -> Iterator[Case]:
    op = "argmin"
    for dtype in (*_FLOATS, *_INTEGERS):
        yield _case(op, "rows", _one_minimum(dtype, 1, *_LARGE), 1)
        x = _one_minimum(dtype, 1, 3, 70, 37)
        yield _case(op, "middle dim, to int32", x, 1, True, out_dtype=torch.int32)
        yield _case(op, "flattened, transposed", _one_minimum(dtype, 0, 999).view(27, 37).T, None)
        yield _case(op, "9 dims", _one_minimum(dtype, 6, *_RANK_9), -3)
        patterns = {"Does argmin give a tie to the lowest index?": ("ties", 9.0, 3.0, 3.0)}
        if dtype in _FLOATS:
            tiny = torch.finfo(dtype).smallest_normal
            patterns |= {
                "Does the first NaN win argmin?": ("NaN", 1.0, math.nan, -math.inf),
                "Does -0.0 tie with 0.0 in argmin?": ("signed zeros", 1.0, 0.0, -0.0),
                "Does argmin order subnormals?": ("subnormals", tiny, tiny / 2, tiny / 4),
                "Does argmin order infinities?": (
                    *("infinities", math.inf),
                    *(torch.finfo(dtype).min, -math.inf),
                ),
            }
        for question, (about, usual, *rare) in patterns.items():
            # From rows with no rare value to rows full of them, in either order.
            is_rare = torch.rand(24, 2051) < torch.logspace(-4, 0, 24)[:, None]
            values = torch.tensor([usual, *rare], dtype=torch.float64).to(dtype)
            x = values[is_rare * torch.randint(1, 3, is_rare.shape)]
            yield _case(op, f"{about} in rows", x, 1, asks=question)
            yield _case(op, f"{about} in columns", x.T.contiguous(), 0, asks=question)


def _broadcast_to() -> Iterator[Case]:
    op, question = "broadcast_to", "Do copies keep every bit, NaN payloads included?"
    for dtype in _COPIED:
        yield _case(
            op, "new and inner dims", _bits(dtype, 37, 1, 19), [2, -1, 3, 19], asks=question
        )
        yield _case(op, "strided column", _bits(dtype, 70, 3)[:, 1:2], [70, 33])
        yield _case(op, "10 dims", _bits(dtype, *[2, 1] * 5), [2] * 10)
    yield _case(op, "large", _bits(torch.float32, _LARGE[1]), [*_LARGE])
    yield _case(op, "scalar", _bits(torch.int16), [3, 5])
    yield _case(op, "empty", _bits(torch.int32, 3), [0, 3])


def _split_v() -> Iterator[Case]:
    op = "split_v"
    for dtype in _COPIED:
        x = _bits(dtype, 5, 70, 3)
        yield _case(op, "sizes of 0 and -1", x, [33, 0, -1, 1], 1)
        yield _case(op, "one piece, transposed", x.transpose(0, 1), [70], 0)
        yield _case(op, "40 pieces", x, [1] * 39 + [31], -2)
    x = _bits(torch.float16, *_LARGE)
    yield _case(op, "large", x, [200, 321], 1)
    yield _case(op, "515 pieces", x, [1] * 515, 0)
    yield _case(op, "9 dims", _bits(torch.int32, *_RANK_9), [1, 2], 6)
    for op, dim in (("split_v_dynamic", 0), ("split_v_dynamic_dim", torch.tensor(-1))):
        for dtype in (torch.int32, torch.int64):
            sizes = torch.tensor([3, -1, 9], dtype=dtype)
            yield _case(op, f"{name_of(dtype)} sizes", x[:20], sizes, dim)


def _div() -> Iterator[Case]:
    op, question = "div", "Is division correctly rounded?"
    for dtype, other, out in itertools.product(_FLOATS, repeat=3):
        about = f"over tiled {name_of(other)}, to {name_of(out)}"
        x, divisor = _numbers(dtype, 6, 74), _numbers(other, 3, 37)
        yield _case(op, about, x, divisor, out_dtype=out, asks=question)
    for dtype in _FLOATS:
        yield _case(op, "large", _numbers(dtype, *_LARGE), _numbers(dtype, 515, 1), asks=question)
        yield _case(op, "transposed", _numbers(dtype, 37, 9).T, _numbers(dtype), asks=question)
        x, divisor = _numbers(dtype, *[4] * 5), _numbers(dtype, *[2] * 5)
        yield _case(op, "tiled in 5 dims", x, divisor, asks=question)
        info = torch.finfo(dtype)
        specials = [0.0, -0.0, 1.0, -0.25, math.inf, -math.inf, math.nan]
        x = torch.tensor([*specials, info.max], dtype=dtype).repeat(len(specials), 1)
        divisor = torch.tensor(specials, dtype=dtype)[:, None]
        asks = "Does div follow IEEE for zeros, overflow, infinity and NaN?"
        yield _case(op, "special values", x, divisor, asks=asks)
        # Each pair has a subnormal operand or quotient.
        tiny = info.smallest_normal
        x = torch.tensor([tiny / 4, tiny * 3, tiny, -tiny / 8], dtype=dtype)
        divisor = torch.tensor([0.125, 16.0, tiny / 2, tiny / 4], dtype=dtype)
        in_float32 = dtype in (torch.bfloat16, torch.float32)
        asks = SUBNORMAL_DIVISION if in_float32 else "Does div keep float16 and float64 subnormals?"
        yield _case(op, "subnormals", x, divisor, asks=asks)
    x, divisor = torch.tensor([1e5]), torch.tensor([6e4], dtype=torch.float16)
    yield _case(op, "beyond float16's range", x, divisor)


def _group_layouts(data: Tensor) -> Iterator[tuple[str, tuple[Tensor, ...], dict[str, Any]]]:
    """Ways to group 400 rows: a description, the tensor arguments and the options."""
    scale = _numbers(torch.float32, 400).abs()
    yield "three groups", (data, scale[:3], torch.tensor([1, 150, 400])), {}
    yield "empty groups", (data, scale[:5], torch.tensor([0, 7, 7, 400, 400])), {}
    counts = torch.tensor([9, 30, 200], dtype=torch.int32)
    options = {"group_list_type": 1, "padded": True}
    yield "strided, padded counts", (data[:, 1::2], scale[:3], counts), options
    yield "400 groups", (data, scale, torch.arange(1, 401)), {}
    yield "no rows", (data[:0], scale[:2], torch.tensor([0, 0])), {}


def _quantize() -> Iterator[Case]:
    op, one = "grouped_quant_max", torch.ones(1)
    for dtype, (form, mode) in itertools.product(_NARROW_FLOATS, _MODES.items()):
        if dtype == torch.float32:
            # Each code's value and each tie, with the floats on either side, then random bits.
            grid = reference.code_values(reference.CODE_DTYPES[mode[1]]).unique()
            edges = torch.cat([grid, (grid[1:] + grid[:-1]) / 2]).float().view(torch.int32)
            x = torch.cat([edges - 1, edges, edges + 1, _bits(torch.int32, 2**16)]).view(dtype)
        else:
            x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
        x = x[x.isfinite()][None]
        asks = f"Does the cast to {form} round and saturate as documented?"
        yield _case(op, f"the whole range to {form}", x, one, torch.tensor([1]), *mode, asks=asks)
        x = _numbers(dtype, 400, 37)
        yield _case(op, f"scaled to {form}", x, one * 3.7, torch.tensor([400]), *mode)
        x = torch.tensor(
            [[1, math.inf], [-math.inf, 1], [math.nan, 1], [1, -math.nan]], dtype=dtype
        )
        asks = NONFINITE_AMAX if dtype.itemsize == 2 else "Does a float32 amax keep inf and NaN?"
        groups = torch.ones(4), torch.arange(1, 5)
        yield _case(op, f"infinity and NaN to {form}", x, *groups, *mode, asks=asks)
    mode = _MODES["E4M3FN"]
    for dtype in _NARROW_FLOATS:
        for about, tensors, options in _group_layouts(_numbers(dtype, 400, 37)):
            empty = "Is the amax of an empty group 0?" if about == "empty groups" else None
            yield _case(op, about, *tensors, *mode, asks=empty, **options)
        tiny = torch.finfo(dtype).smallest_normal
        x = (torch.arange(-15, 16, dtype=torch.float64) * tiny / 16).to(dtype)[None]
        asks = "Does quantisation keep subnormal inputs?"
        yield _case(op, "subnormals", x, one / tiny, torch.tensor([1]), *mode, asks=asks)
    x = _numbers(torch.bfloat16, *_LARGE)
    yield _case(op, "large", x, torch.tensor([0.3, 9.0]), torch.tensor([200, 515]), *mode)
    yield _case(op, "9 dims", _numbers(torch.float16, *_RANK_9), one, torch.tensor([2]), *mode)


def _dequantize() -> Iterator[Case]:
    op = "grouped_dequant"
    for dtype in reference.CODE_DTYPES.values():
        codes = torch.arange(256, dtype=torch.uint8).repeat(4, 1).view(dtype)
        ends = torch.arange(1, 5)
        for out in _FLOATS:
            scale = torch.tensor([1.0, 3.7, 0.0, -0.011])
            yield _case(op, f"every code to {name_of(out)}", codes, scale, ends, out_dtype=out)
        scale = torch.tensor([3e38, 1.1e36, 1e-40, 2e-38])
        asks = "Does dequantisation keep subnormal scales and results?"
        yield _case(op, "extreme scales", codes, scale, ends, asks=asks)
        for about, tensors, options in _group_layouts(_bits(dtype, 400, 37)):
            yield _case(op, about, *tensors, **options)
    y = _bits(torch.float8_e4m3fn, *_LARGE)
    yield _case(op, "large", y, torch.tensor([0.3, 9.0]), torch.tensor([200, 515]))
