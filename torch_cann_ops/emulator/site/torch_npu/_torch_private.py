"""What the offered torch_npu uses of PyTorch's private API."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import torch
import torch.utils._device
from torch.utils import _pytree

_Function = TypeVar("_Function", bound=Callable[..., Any])

_c10d: Any = torch._C._distributed_c10d
_parameter: Any = torch.nn.parameter

DEVICE_TYPE = torch._C._autograd.DeviceType.PrivateUse1.value
DeviceContext = torch.utils._device.DeviceContext
tree_leaves, tree_map_only = _pytree.tree_leaves, _pytree.tree_map_only


def register_device_module(module: ModuleType) -> None:
    torch._register_device_module("npu", module)


def register_data_parallel(*functions: Callable[..., Any]) -> None:
    """What ``torch.nn.parallel.comm`` calls, and PyTorch has only for CUDA."""
    vars(torch._C).update(
        zip(("_scatter", "_gather", "_broadcast_coalesced"), functions, strict=True)
    )


def constant_when_traced(function: _Function) -> _Function:
    """``torch.compiler.assume_constant_result``, without its import of Dynamo."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def allow_on_lazy_parameters(method: Callable[..., Any]) -> None:
    """Lets a lazy module's parameters be moved before they have a shape."""
    _parameter.UninitializedTensorMixin._allowed_methods.append(method)


def factory_names() -> list[str]:
    """The functions that ``with torch.device(...)`` acts on. PyTorch caches them at this call."""
    return [function.__name__ for function in torch.utils._device._device_constructors()]


def finished_work(result: list[torch.Tensor]) -> Any:
    """The ``Work`` of a collective that has run, as an op returns it."""
    future: torch.futures.Future[list[torch.Tensor]] = torch.futures.Future()
    future.set_result(result)
    return _c10d._create_work_from_future(future).boxed()


def cpu_group_on_npu_backend(boxed_group: Any) -> Any:
    """A process group that sends CPU tensors where an op's group would send npu tensors."""
    group = _c10d.ProcessGroup.unbox(boxed_group)
    backend = group._get_backend(torch.device("npu"))
    result = _c10d.ProcessGroup(group.rank(), group.size())
    result._register_backend(torch.device("cpu"), group.BackendType.CUSTOM, backend)
    return result.boxed()
