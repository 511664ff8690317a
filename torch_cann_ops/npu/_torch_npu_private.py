"""Every use of a private torch_npu API, so that a new release has one file to check.

Wherever there is an NPU tensor, torch_npu has been imported.
"""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .._torch_private import LAYOUT_GETTERS

#: The members of ``TaskQueue`` in csrc/npu/task_queue.h: ``OpCommand::RunOpApiV2``,
#: ``getCurrentNPUStream`` and ``NPUStream::stream(bool)``. The same from torch_npu 2.7.1 to 2.13.
TASK_QUEUE_SYMBOLS = (
    "_ZN6at_npu6native9OpCommand10RunOpApiV2ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
    "RKSt8functionIFivEEb",
    "_ZN7c10_npu19getCurrentNPUStreamEa",
    "_ZNK7c10_npu9NPUStream6streamEb",
)
#: The members of ``TensorFunctions`` in csrc/npu/tensors.h, from torch_npu and what it links: the
#: stable C functions and ``THPVariable_Wrap`` of PyTorch, then ``current_device``,
#: ``get_npu_format``, ``apply_tensor_without_format`` and ``allocate_workspace``. The third is
#: exported from 2.7.1.post4, 2.9.0.post2 and 2.10.0 on, as is ``QUEUE_LEVEL_SYMBOL``.
TENSOR_SYMBOLS = (
    *LAYOUT_GETTERS,
    "aoti_torch_get_data_ptr",
    "aoti_torch__reinterpret_tensor",
    "aoti_torch_delete_tensor_object",
    "aoti_torch_device_type_privateuse1",
    "_Z16THPVariable_WrapRKN2at10TensorBaseE",
    "_ZN7c10_npu14current_deviceEv",
    "_ZN6at_npu6native14get_npu_formatERKN2at6TensorE",
    "_ZN6at_npu6native13OpPreparation27apply_tensor_without_formatERKN2at6TensorEN3c108ArrayRefIlEE",
    "_ZN6at_npu6native18allocate_workspaceEmPv",
)
#: ``uint32_t ()``: the level of ``TASK_QUEUE_ENABLE`` that is in force.
QUEUE_LEVEL_SYMBOL = "_Z23OpApiGetTaskQueueEnablev"


def library_path() -> str:
    """The file that holds those symbols."""
    (package,) = importlib.import_module("torch_npu").__path__
    return str(Path(package, "lib", "libtorch_npu.so"))


def current_device() -> int:
    """``torch.npu.current_device``, without its three frames of lazy initialisation."""
    index: int = sys.modules["torch_npu"]._C._npu_getDevice()
    return index


def raw_allocator() -> tuple[Callable[[int, int], int], Callable[[int], None]]:
    """What ``torch.npu.caching_allocator_alloc`` and ``_delete`` call, for the current device."""
    extension = sys.modules["torch_npu"]._C
    return (
        extension._npu_npuCachingAllocator_raw_alloc,
        extension._npu_npuCachingAllocator_raw_delete,
    )


def storage_format(tensor: Tensor) -> int:
    """The aclFormat of a tensor's storage. ``torch_npu.get_npu_format`` takes thrice as long."""
    number: int = torch.ops.npu.get_npu_format.default(tensor)
    return number


def whole_storage(tensor: Tensor) -> Tensor:
    """A tensor with the shape and dtype for which this one's storage was laid out."""
    extension = sys.modules["torch_npu"]._C
    whole: Tensor = extension._tensor_construct_from_storage(tensor.untyped_storage())
    return whole


def set_converter(op: Any, converter: Callable[..., Any]) -> None:
    """What ``torchair.register_fx_node_ge_converter`` does, without importing torchair."""
    converter.require_meta = False  # type: ignore[attr-defined]
    op._ge_converter = converter


def is_building_ge_graph() -> bool:
    """Whether torchair is converting a graph."""
    graph = sys.modules.get("torchair.ge._ge_graph")
    return graph is not None and bool(graph._graph_stack.stack)


def mark_as_hifloat8(node: Any) -> None:
    """Otherwise torchair would declare the node to be what PyTorch takes it for: uint8."""
    graph = importlib.import_module("torchair.ge._ge_graph")
    node.desc.dtype = graph.ProtoDataType.DT_HIFLOAT8
