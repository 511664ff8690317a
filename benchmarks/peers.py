"""Each op as we run it, and as a user would otherwise write it. All give contiguous results."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

import torch_cann_ops

from .onnx_peer import TYPES, constant, node, session

Run = Callable[[], object]
cann = torch.ops.cann
_EXTRA_DTYPES = {
    torch.bfloat16: ml_dtypes.bfloat16,
    torch.float8_e4m3fn: ml_dtypes.float8_e4m3fn,
    torch.float8_e5m2: ml_dtypes.float8_e5m2,
}


@dataclass
class Case:
    x: Tensor
    ours: Run
    peers: dict[str, Run | None]  # None where a peer cannot do it
    # What the peers must agree with, if they compute something else than `ours`.
    like_peers: Run | None = None


def _array(x: Tensor) -> np.ndarray:
    if x.dtype not in _EXTRA_DTYPES:
        return x.numpy()
    bits = x.view(torch.uint8 if x.element_size() == 1 else torch.int16)
    return bits.numpy().view(_EXTRA_DTYPES[x.dtype])


def _fresh(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def inductor(function: Callable[..., object], *args: Tensor) -> Run:
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=False)
    return lambda: compiled(*args)


def argmin(x: Tensor, dim: int | None) -> Case:
    array = _array(x)
    flatten = [constant("all", [-1]), node("Reshape", "x all", "flat")] if dim is None else []
    reduce = node("ArgMin", "flat" if flatten else "x", "y", axis=dim or 0, keepdims=0)
    peers = {
        "PyTorch": lambda: torch.argmin(x, dim),
        "Inductor": inductor(lambda x: torch.argmin(x, dim).contiguous(), x),
        "NumPy": lambda: array.argmin(dim),
        "ONNX Runtime": session([*flatten, reduce], {"x": x}, {"y": torch.int64}),
    }
    if dim is not None:
        peers["PyTorch min"] = lambda: torch.min(x, dim).indices
    return Case(x, lambda: cann.argmin(x, dim), peers)


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Case:
    array = _array(x)
    graph = [constant("shape", shape), node("Expand", "x shape", "y")]
    peers = {
        "PyTorch": lambda: _fresh(x.expand(shape)),
        "Inductor": inductor(lambda x: _fresh(x.expand(shape)), x),
        "NumPy": lambda: np.broadcast_to(array, shape).copy(),
        "ONNX Runtime": session(graph, {"x": x}, {"y": x.dtype}),
    }
    return Case(x, lambda: cann.broadcast_to(x, shape), peers)


def split_v(x: Tensor, sizes: Sequence[int], dim: int) -> Case:
    # NumPy copies its own dtypes faster than those of ml_dtypes.
    array = (x.view(torch.int16) if x.dtype == torch.bfloat16 else x).numpy()
    cuts = list(itertools.accumulate(sizes))[:-1]
    outputs = {f"y{piece}": x.dtype for piece in range(len(sizes))}
    graph = [constant("sizes", sizes), node("Split", "x sizes", " ".join(outputs), axis=dim)]
    peers = {
        "PyTorch": lambda: [_fresh(piece) for piece in x.split(sizes, dim)],
        "Inductor": inductor(lambda x: [_fresh(piece) for piece in x.split(sizes, dim)], x),
        "NumPy": lambda: [piece.copy() for piece in np.split(array, cuts, dim)],
        "ONNX Runtime": session(graph, {"x": x}, outputs),
    }
    return Case(x, lambda: cann.split_v(x, sizes, dim), peers)


def div(x: Tensor, divisor: Tensor) -> Case:
    """For operands of one rank and dtype. Peers broadcast over the tiles rather than build them."""
    pairs = list(zip(x.shape, divisor.shape, strict=True))
    x_shape = [size for length, period in pairs for size in (length // period, period)]
    tile = [size for _, period in pairs for size in (1, period)]
    a, b = _array(x.view(x_shape)), _array(divisor.view(tile))

    def eager() -> Tensor:
        return torch.div(x.view(x_shape), divisor.view(tile), out=x.new_empty(x_shape))

    def traced(x: Tensor, divisor: Tensor) -> Tensor:
        return (x.view(x_shape) / divisor.view(tile)).contiguous()

    operands = {"x": x.view(x_shape), "divisor": divisor.view(tile)}
    peers = {
        "PyTorch": eager,
        "Inductor": inductor(traced, x, divisor),
        "NumPy": lambda: np.divide(a, b, order="C"),
        "ONNX Runtime": session([node("Div", "x divisor", "y")], operands, {"y": x.dtype}),
    }
    return Case(x, lambda: cann.div(x, divisor), peers)


def _groups(ends: Tensor) -> tuple[list[tuple[int, slice]], Tensor]:
    """The rows of each group that has any, and each row's group."""
    bounds = itertools.pairwise([0, *ends.tolist()])
    slices = [(group, slice(*rows)) for group, rows in enumerate(bounds) if rows[0] < rows[1]]
    return slices, torch.bucketize(torch.arange(int(ends[-1])), ends, right=True)


def grouped_quant_max(
    x: Tensor, scale: Tensor, ends: Tensor, dst_type: int | torch.dtype, mode: str | None = None
) -> Case:
    """For a 2-d ``x``. No peer has HiFloat8, so for that they make E4M3FN."""
    dtype = dst_type if isinstance(dst_type, torch.dtype) else torch.float8_e4m3fn
    largest, array = torch.finfo(dtype).max, _array(x)
    slices, group_of_row = _groups(ends)

    def loop() -> tuple[Tensor, Tensor]:
        y, amax = torch.empty(x.shape, dtype=dtype), x.new_zeros(len(scale))
        for group, rows in slices:
            y[rows] = (x[rows].float() * scale[group]).clamp_(-largest, largest)
            amax[group] = x[rows].abs().max()
        return y, amax

    def traced(x: Tensor, scale: Tensor, group: Tensor) -> tuple[Tensor, Tensor]:
        y = (x.float() * scale[group, None]).clamp(-largest, largest).to(dtype)
        amax = x.new_zeros(len(scale)).scatter_reduce(0, group, x.abs().amax(1), "amax")
        return y.contiguous(), amax

    def numpy_loop() -> tuple[np.ndarray, np.ndarray]:
        y, amax = np.empty(x.shape, _EXTRA_DTYPES[dtype]), np.zeros(len(scale), array.dtype)
        for group, rows in slices:
            values = array[rows].astype(np.float32)
            y[rows] = (values * scale.numpy()[group]).clip(-largest, largest)
            amax[group] = np.abs(values).max()
        return y, amax

    graph = [
        constant("columns", [1]),
        constant("group", group_of_row),
        constant("row_scale", scale[group_of_row, None]),
        constant("zeros", torch.zeros(len(scale))),
        node("Cast", "x", "wide", to=TYPES[torch.float32]),
        node("Mul", "wide row_scale", "scaled"),
        node("Cast", "scaled", "y", to=TYPES[dtype]),
        node("Abs", "wide", "size"),
        node("ReduceMax", "size columns", "row_max", keepdims=0),
        node("ScatterElements", "zeros group row_max", "largest", reduction="max"),
        node("Cast", "largest", "amax", to=TYPES[x.dtype]),
    ]
    peers = {
        "PyTorch": loop,
        "Inductor": inductor(traced, x, scale, group_of_row),
        "NumPy": numpy_loop,
        "ONNX Runtime": session(graph, {"x": x}, {"y": dtype, "amax": x.dtype}),
    }
    return Case(
        x,
        lambda: torch_cann_ops.grouped_quant_max(x, scale, ends, mode, dst_type),
        peers,
        like_peers=lambda: torch_cann_ops.grouped_quant_max(x, scale, ends, None, dtype),
    )


def grouped_dequant(y: Tensor, scale: Tensor, ends: Tensor, dtype: torch.dtype) -> Case:
    """For a 2-d ``y`` in a float8 dtype."""
    slices, group_of_row = _groups(ends)
    array, result_type = _array(y), _array(torch.empty(0, dtype=dtype)).dtype

    def loop() -> Tensor:
        out = torch.empty(y.shape, dtype=dtype)
        for group, rows in slices:
            out[rows] = y[rows].float().div_(scale[group])
        return out

    def traced(y: Tensor, scale: Tensor, group: Tensor) -> Tensor:
        return (y.float() / scale[group, None]).to(dtype).contiguous()

    def numpy_loop() -> np.ndarray:
        out = np.empty(y.shape, result_type)
        for group, rows in slices:
            out[rows] = array[rows].astype(np.float32) / scale.numpy()[group]
        return out

    graph = [
        constant("row_scale", scale[group_of_row, None]),
        node("Cast", "y", "wide", to=TYPES[torch.float32]),
        node("Div", "wide row_scale", "quotient"),
        node("Cast", "quotient", "out", to=TYPES[dtype]),
    ]
    peers = {
        "PyTorch": loop,
        "Inductor": inductor(traced, y, scale, group_of_row),
        "NumPy": numpy_loop,
        "ONNX Runtime": session(graph, {"y": y}, {"out": dtype}),
    }
    return Case(y, lambda: cann.grouped_dequant(y, scale, ends, out_dtype=dtype), peers)
