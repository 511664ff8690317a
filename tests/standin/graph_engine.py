"""An interpreter in place of GE, so that torchair's own graph builder runs without CANN.

torchair's native modules link much of GE. `install` replaces them, and the graph that torchair
serialises is then run with PyTorch's CPU ops. Inputs and attributes go by their names in each op's
prototype, so a wrong name or order is an error.
"""

import importlib
import inspect
import itertools
import sys
from unittest import mock

import numpy as np
import torch

from tests import casts

# ge::DataType, which attributes hold.
DTYPES = {0: "float32", 1: "float16", 3: "int32", 9: "int64", 11: "float64", 27: "bfloat16"}
# The serialised graph numbers dtypes in another way, and names them.
CONSTANT_DTYPES = {"DT_FLOAT": np.float32, "DT_INT32": np.int32, "DT_INT64": np.int64}


def _dtype(number):
    return getattr(torch, DTYPES[number])


def _same_dtype(*tensors):
    assert len({tensor.dtype for tensor in tensors}) == 1, "GE does not promote"
    return tensors


def _split(x, size_splits, split_dim, *, num_split):
    sizes = size_splits.tolist()
    assert len(sizes) == num_split
    assert not (x.is_floating_point() and x.itemsize == 1)
    rest = x.shape[split_dim] - sum(sizes) - 1
    return x.split([rest if size == -1 else size for size in sizes], int(split_dim))


def _broadcast(x, shape):
    return x.reshape([1] * (len(shape) - x.dim()) + [*x.shape]).expand(shape.tolist())


def _tile(x, multiples):
    assert len(multiples) == x.dim()
    return x.repeat(multiples.tolist())


def _unsqueeze(x, *, axes):
    (axis,) = axes
    return x.unsqueeze(axis)


def _quantize(x, scale, group_list, *, round_mode, dst_type):
    assert group_list.dtype == torch.int64
    assert group_list[-1] == len(x)
    assert len(scale) <= 384
    y = torch.empty(x.shape, dtype=torch.uint8)
    amax = torch.full(scale.shape, 0 if x.numel() else torch.nan, dtype=x.dtype)  # or unwritten
    for group, (start, end) in enumerate(itertools.pairwise([0, *group_list.tolist()])):
        if (rows := x[start:end]).numel():
            values = (rows.float() * scale[group]).numpy()
            y[start:end] = torch.from_numpy(casts.encode(values, dst_type, round_mode))
            amax[group] = rows.abs().max()
    return y.view(casts.TORCH_DTYPES[dst_type]), amax


OPS = {
    "ArgMin": lambda x, dimension, *, dtype: x.argmin(int(dimension)).to(_dtype(dtype)),
    "BroadcastTo": _broadcast,
    "Cast": lambda x, *, dst_type: x.to(_dtype(dst_type)),
    "ConcatV2": lambda x, concat_dim, *, N: torch.cat(_same_dtype(*x[:N]), int(concat_dim)),
    "Cumsum": lambda x, axis: x.cumsum(int(axis), dtype=x.dtype),
    "FloorDiv": lambda x1, x2: torch.floor_divide(*_same_dtype(x1, x2)),
    "Gather": lambda x, indices: x[indices],
    "GroupedQuantMax": _quantize,
    "Pack": lambda x, *, axis, N: torch.stack(x[:N], axis),
    "RealDiv": lambda x1, x2: torch.div(*_same_dtype(x1, x2)),
    "Reshape": lambda x, shape: x.reshape(shape.tolist()),
    "Shape": lambda x, *, dtype: torch.tensor(x.shape, dtype=_dtype(dtype)),
    "Slice": lambda x, offsets, size: x.narrow(0, int(offsets), int(size)),
    "SplitV": _split,
    "Sub": lambda x1, x2: x1 - x2,  # from torchair, for arithmetic on sizes
    "Tile": _tile,
    "Unsqueeze": _unsqueeze,
    "ZerosLike": lambda x: torch.zeros_like(x),
}


def _constant(value):
    name = value.desc.DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number
    data = np.frombuffer(value.data, CONSTANT_DTYPES[name[value.desc.dtype].name])
    return torch.tensor(data).view([*value.desc.shape.dim])


def _attribute(attribute):
    value = getattr(attribute, kind := attribute.WhichOneof("value"))
    return [*value.i] if kind == "list" else value.decode() if kind == "s" else value


def _apply(op, values):
    parameters = inspect.signature(OPS[op.type]).parameters.values()
    operands = {}
    for description, value in zip(op.input_desc, values, strict=True):
        if "N" in op.attr and description.name[-1].isdigit():
            operands.setdefault(description.name.rstrip("0123456789"), []).append(value)
        else:
            operands[description.name] = value
    assert [*operands] == [p.name for p in parameters if p.kind != p.KEYWORD_ONLY], op.type
    names = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
    assert set(names) <= set(op.attr), op.type
    result = OPS[op.type](**operands, **{name: _attribute(op.attr[name]) for name in names})
    return result if isinstance(result, tuple) else [result]


class Graph:
    """`TorchNpuGraphBase`. `loaded` collects every graph that torchair hands over."""

    loaded = []  # noqa: RUF012

    def __init__(self, name):
        pass

    def load(self, serialised, *_):
        protos = importlib.import_module("torchair._ge_concrete_graph.ge_ir_pb2")
        self.definition = protos.ModelDef.FromString(serialised).graph[0]
        self.loaded.append(self.definition)

    def set_hint_shape(self, *_):
        pass

    def compile(self):
        pass

    def run(self, arguments):
        inputs, results = arguments[0], {}
        for op in self.definition.op:
            edges = [edge.rpartition(":") for edge in op.input if not edge.endswith(":-1")]
            values = [results[name][int(index)] for name, _, index in edges]
            if op.type == "NetOutput":
                outputs = values
            elif op.type == "Data":
                results[op.name] = [inputs[op.attr["index"].i].cpu()]
            elif op.type == "Const":
                results[op.name] = [_constant(op.attr["value"].t)]
            else:
                results[op.name] = _apply(op, values)
        return [value.contiguous().npu() for value in outputs]


def install():
    """Call this before torchair is imported."""
    native = mock.MagicMock(TorchNpuGraphBase=Graph)
    native.check_cann_compat.return_value = ""
    native.get_registered_ir_def = lambda name: ("SUCCESS" if name in OPS else "", [], [], [])
    for package in ("torchair", "torch_npu.dynamo.torchair"):
        sys.modules.setdefault(f"{package}.core._torchair", native)
        sys.modules.setdefault(f"{package}.core._npu_graph_executor", mock.MagicMock())
