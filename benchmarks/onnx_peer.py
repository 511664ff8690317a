"""Small ONNX graphs, run by ONNX Runtime on PyTorch tensors."""

import ctypes
import os
from collections.abc import Callable, Sequence

import onnxruntime
import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from torch import Tensor

TYPES = {
    torch.uint8: TensorProto.UINT8,
    torch.int8: TensorProto.INT8,
    torch.int16: TensorProto.INT16,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float32: TensorProto.FLOAT,
    torch.float64: TensorProto.DOUBLE,
    torch.float8_e4m3fn: TensorProto.FLOAT8E4M3FN,
    torch.float8_e5m2: TensorProto.FLOAT8E5M2,
}
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def node(op: str, inputs: str, outputs: str, **attributes: object) -> NodeProto:
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def constant(name: str, values: Tensor | Sequence[int]) -> NodeProto:
    return node(
        "Constant", "", name, value=numpy_helper.from_array(torch.as_tensor(values).numpy())
    )


def session(
    nodes: list[NodeProto], inputs: dict[str, Tensor], outputs: dict[str, torch.dtype]
) -> Callable[[], object] | None:
    """A function that runs the graph, or None if ONNX Runtime has no kernel for it."""
    describe = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "peer",
        [describe(name, TYPES[x.dtype], x.shape) for name, x in inputs.items()],
        [describe(name, TYPES[dtype], None) for name, dtype in outputs.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    # With its arena it would write into the last call's result, where all the others allocate one.
    options.enable_cpu_mem_arena = os.environ.get("ORT_ARENA") == "1"
    # Its threads would otherwise spin on through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        runtime = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except errors.NotImplemented:
        return None

    def wrap(x: Tensor) -> onnxruntime.OrtValue:
        # ONNX has no strides, so the copy is part of its time.
        array = x.contiguous().view(_INTEGERS[x.element_size()]).numpy()
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, TYPES[x.dtype])

    return lambda: runtime.run_with_ort_values(None, {n: wrap(x) for n, x in inputs.items()})


def to_bytes(value: onnxruntime.OrtValue) -> bytes:
    return ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
