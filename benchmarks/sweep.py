"""Every op over dtypes, dims, odd widths, layouts and skewed groups, to find the worst case."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from torch_cann_ops import hifloat8
from torch_cann_ops.routing.routes import name_of

from . import peers, report
from .inputs import divisors, groups, values

ELEMENTS = 2**22
MILLION = (1025, 1024)  # where the cost of the call still shows
WIDTHS = (1, 2, 3, 7, 17, 65, 255, 1023, 4095)
U8, F16, BF16, F32, F64 = torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.float64
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2

Make = Callable[[], Tensor]
Cases = Iterator[tuple[str, Callable[[], peers.Case]]]


def matrices(*dtypes: torch.dtype) -> Iterator[tuple[str, Make]]:
    """Every width, with the dtypes in turn; then every dtype at two sizes; then other layouts."""
    for position, width in enumerate(WIDTHS):
        dtype = dtypes[position % len(dtypes)]
        yield f"{name_of(dtype)}, width {width}", partial(values, (ELEMENTS // width, width), dtype)
    for dtype in dtypes:
        yield f"{name_of(dtype)}, 2048 x 2048", partial(values, (2048, 2048), dtype)
        yield f"{name_of(dtype)}, 1025 x 1024", partial(values, MILLION, dtype)
    views = {
        "transposed": ((2048, 2048), lambda x: x.T),
        "transposed, odd": ((1365, 3071), lambda x: x.T),
        "transposed from width 5": ((ELEMENTS // 5, 5), lambda x: x.T),
        "transposed to width 5": ((5, ELEMENTS // 5), lambda x: x.T),
        "half of each row": ((4096, 2048), lambda x: x[:, 512:1536]),
        "9 of every 16 columns": ((ELEMENTS // 9, 16), lambda x: x[:, 2:11]),
        "every other row": ((8192, 1024), lambda x: x[::2]),
        "every other column": ((2048, 4096), lambda x: x[:, ::2]),
        "40 of every 64 columns": ((ELEMENTS // 40, 64), lambda x: x[:, :40]),
    }
    for position, (layout, (shape, view)) in enumerate(views.items()):
        dtype = dtypes[position % len(dtypes)]
        yield f"{name_of(dtype)}, {layout}", lambda s=shape, d=dtype, v=view: v(values(s, d))


def cubes(dtype: torch.dtype) -> Iterator[tuple[str, Make]]:
    for order in ((0, 1, 2), (1, 0, 2), (0, 2, 1), (2, 1, 0)):
        name = f"{name_of(dtype)}, 160 x 192 x 136 permuted {order}"
        yield name, lambda o=order: values((160, 192, 136), dtype).permute(o)
    # Tokens and attention heads that change places.
    for shape in ((16384, 16, 16), (8192, 8, 64), (8, 8192, 64), (32, 1024, 128)):
        name = f"{name_of(dtype)}, {' x '.join(map(str, shape))} permuted (1, 0, 2)"
        yield name, lambda s=shape: values(s, dtype).transpose(0, 1)


def argmin_cases() -> Cases:
    dtypes = (F32, BF16, torch.int64, F16, torch.int32, U8, F64, torch.int16, torch.int8)
    for name, make in matrices(*dtypes):
        for dim in (0, 1):
            yield f"{name}, dim {dim}", lambda m=make, d=dim: peers.argmin(m(), d)
    for name, make in cubes(F32):
        for dim in (1, None):
            yield f"{name}, dim {dim}", lambda m=make, d=dim: peers.argmin(m(), d)


def broadcast_cases() -> Cases:
    def case(shape: tuple[int, ...], target: tuple[int, ...], dtype: torch.dtype) -> peers.Case:
        return peers.broadcast_to(values(shape, dtype), target)

    for position, width in enumerate(WIDTHS):
        rows, dtype = ELEMENTS // width, (F32, BF16, U8, F64)[position % 4]
        for shape, target in (
            ((width,), (rows, width)),
            ((rows, 1), (rows, width)),
            ((rows // 3, 1, width), (rows // 3, 3, width)),
        ):
            name = f"{name_of(dtype)}, {list(shape)} to {list(target)}"
            yield name, partial(case, shape, target, dtype)
    for dtype in (F32, BF16, U8, F64):
        yield f"{name_of(dtype)}, [1024] to {[*MILLION]}", partial(case, (1024,), MILLION, dtype)
    # Attention heads that share their keys, from a short context to a long one.
    for width, copies in itertools.product((2**12, 2**17), (4, 8)):
        heads = ELEMENTS // (copies * width)
        shape, target = (heads, 1, width), (heads, copies, width)
        yield f"bfloat16, {list(shape)} to {list(target)}", partial(case, shape, target, BF16)
    for name, make in (*matrices(F32, BF16, U8, F64), *cubes(F32)):
        if "width" not in name or "transposed" in name:
            yield f"{name}, twice", lambda m=make: peers.broadcast_to(x := m(), (2, *x.shape))


def split_cases() -> Cases:
    def case(make: Make, dim: int, pieces: int) -> peers.Case:
        x = make()
        share = x.shape[dim] // pieces
        return peers.split_v(x, [x.shape[dim] - share * (pieces - 1)] + [share] * (pieces - 1), dim)

    for name, make in (*matrices(F32, BF16, U8, F64), *cubes(BF16)):
        yield f"{name}, dim 1 in 2", partial(case, make, 1, 2)
        if "2048" in name or "transposed" in name:
            yield f"{name}, dim 0 in 3", partial(case, make, 0, 3)
    yield "float32, 2048 x 2048, dim 1 in 64", partial(case, lambda: values((2048, 2048)), 1, 64)


def div_cases() -> Cases:
    def case(make: Make, tile: Callable[..., tuple[int, ...]]) -> peers.Case:
        x = make()
        return peers.div(x, divisors(tile(*x.shape), x.dtype))

    for name, make in matrices(F32, F16, BF16, F64):
        yield f"{name}, by a row", partial(case, make, lambda rows, width: (1, width))
        if "width" in name:
            yield f"{name}, by a column", partial(case, make, lambda rows, width: (rows, 1))
        if "2048" in name:
            yield f"{name}, by its own shape", partial(case, make, lambda *shape: shape)
            yield f"{name}, by 2 x 4", partial(case, make, lambda *shape: (2, 4))
    for name, make in cubes(F16):
        yield f"{name}, by 8 x 1 x 8", partial(case, make, lambda *shape: (8, 1, 8))


def _skews(rows: int) -> dict[str, tuple[Tensor, Tensor]]:
    return {
        "one group": groups(rows, 1),
        "one of 64 groups has nearly all": (groups(rows, 64)[0], torch.arange(rows - 63, rows + 1)),
        "384 tiny groups": groups(rows, 384),
    }


def quant_cases() -> Cases:
    modes = ((E4M3, None), (E5M2, None), (hifloat8, "round"), (hifloat8, "hybrid"))

    def case(make: Make, dst_type: int | torch.dtype, mode: str | None) -> peers.Case:
        x = make()
        return peers.grouped_quant_max(x, *groups(len(x), 8), dst_type, mode)

    for position, (name, make) in enumerate(matrices(BF16, F32, F16)):
        dst_type, mode = modes[position % 4]
        target = f"HiFloat8 {mode}" if mode else name_of(dst_type)
        yield f"{name}, to {target}", partial(case, make, dst_type, mode)
    for name, skew in _skews(1024).items():
        yield name, lambda s=skew: peers.grouped_quant_max(values((1024, 4096), BF16), *s, E4M3)


def dequant_cases() -> Cases:
    def case(make: Make, dtype: torch.dtype) -> peers.Case:
        y = make()
        return peers.grouped_dequant(y, *groups(len(y), 8), dtype)

    for position, (name, make) in enumerate(matrices(E4M3, E5M2)):
        dtype = (BF16, F32, F16)[position % 3]
        yield f"{name}, to {name_of(dtype)}", partial(case, make, dtype)
    for name, skew in _skews(1024).items():
        yield name, lambda s=skew: peers.grouped_dequant(values((1024, 4096), E4M3), *s, BF16)


GENERATORS = {
    "argmin": argmin_cases,
    "broadcast_to": broadcast_cases,
    "split_v": split_cases,
    "div": div_cases,
    "grouped_quant_max": quant_cases,
    "grouped_dequant": dequant_cases,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    cases = {f"{op}, {name}": case for op, make in GENERATORS.items() for name, case in make()}
    results = sorted(report.run(__doc__, cases, rounds=11), key=lambda result: -result.speed_up)
    report.write_table(results, "sweep.md")
    slower = sum(result.speed_up < 1 for result in results)
    print(f"{slower} of {len(results)} cases are slower than their best peer; the worst is last.")
