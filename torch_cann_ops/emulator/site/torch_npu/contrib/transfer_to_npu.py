"""Importing this module sends what a program asks of CUDA and NCCL to the NPU and HCCL."""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import device_mesh

from .. import _torch_private, npu, profiler
from .._C._distributed_c10d import ProcessGroupHCCL
from ..npu import _tensor_types

# A device, or a back end such as "nccl" or "cpu:gloo,cuda:nccl". A file's name is left alone.
_SPECIFICATION = re.compile(r"cuda(:\d+)?|nccl|\w+:\w+(,\w+:\w+)*")
_DEVICE_KEYWORDS = ("device", "device_id", "map_location")

# What takes a device or a back end, besides the factories and the functions of `torch.cuda`.
_TRANSLATED: dict[Any, str] = {
    torch: """empty_like full_like ones_like zeros_like rand_like randn_like randint_like normal
        load set_default_device get_device_module is_autocast_enabled set_autocast_enabled
        get_autocast_dtype set_autocast_dtype""",
    torch.fft: "fftfreq rfftfreq",
    torch.Tensor: "new_empty new_empty_strided new_full new_ones new_tensor new_zeros to",
    torch.nn.Module: "to to_empty",
    torch.nn.parallel.DistributedDataParallel: "__init__",
    torch.amp: "custom_fwd custom_bwd",
    torch.autocast: "__init__",
    torch.amp.GradScaler: "__init__",
    _torch_private.DeviceContext: "__init__",
    npu.utils.device: "__init__",
    dist: "init_process_group new_group",
    device_mesh: "init_device_mesh",
    device_mesh.DeviceMesh: "__init__",
}


def _for_npu(value: Any) -> Any:
    if isinstance(value, str) and _SPECIFICATION.fullmatch(value):
        return value.replace("cuda", "npu").replace("nccl", "hccl")
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("npu", value.index)
    return value


def _keyword_for_npu(name: str, value: Any) -> Any:
    if name in _DEVICE_KEYWORDS and type(value) is int:
        return torch.device("npu", value)
    if name == "map_location" and isinstance(value, dict):
        return {_for_npu(old): _for_npu(new) for old, new in value.items()}
    if name == "device_ids" and value is not None:
        return list(map(_for_npu, value))
    return _for_npu(value)


def _translating(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        keywords = {name: _keyword_for_npu(name, value) for name, value in kwargs.items()}
        return function(*map(_for_npu, args), **keywords)

    return call


def _translating_class(base: Any) -> Any:
    """A stand-in for a C++ class, whose constructor cannot be replaced."""

    class Meta(type(base)):  # type: ignore[misc]
        __call__ = staticmethod(_translating(base))
        __instancecheck__ = staticmethod(lambda instance: isinstance(instance, base))

    return Meta(base.__name__, (base,), {})


def _replace(owner: Any, **values: Any) -> None:
    for name, value in values.items():
        setattr(owner, name, value)


def _transfer() -> None:
    factories = _torch_private.factory_names()  # before they are wrapped
    for owner, names in [(torch, " ".join(factories)), *_TRANSLATED.items()]:
        for name in names.split():
            if hasattr(owner, name):
                setattr(owner, name, _translating(getattr(owner, name)))
    _torch_private.allow_on_lazy_parameters(torch.Tensor.to)

    for theirs, ours in ((torch.cuda, npu), (torch.cuda.random, npu.random)):
        for name, value in vars(ours).items():
            if not name.startswith("_") and callable(value) and hasattr(theirs, name):
                setattr(theirs, name, value if isinstance(value, type) else _translating(value))
    _replace(torch.cuda.amp, **{name: getattr(npu.amp, name) for name in npu.amp.__all__})
    _replace(
        torch.cuda,
        CUDAGraph=npu.NPUGraph,
        DoubleTensor=_tensor_types.FloatTensor,
        Stream=_translating_class(npu.streams.Stream),
        default_generators=npu.random.default_generators,
    )
    for owner in (torch.Tensor, torch.nn.Module):
        _replace(owner, cuda=_translating(vars(owner)["npu"]))
    _replace(torch.Tensor, is_cuda=vars(torch.Tensor)["is_npu"])
    _replace(torch, Generator=_translating_class(torch.Generator))
    _replace(dist, is_nccl_available=lambda: True, ProcessGroupNCCL=ProcessGroupHCCL)
    dist.Backend.default_device_backend_map.pop("cuda")
    for name in ("profile", "schedule", "tensorboard_trace_handler"):
        setattr(torch.profiler, name, getattr(profiler, name))
    # TorchScript cannot compile the wrappers, so torch_npu switches it off too.
    _replace(torch.jit, script=lambda function, *_, **__: function)


_transfer()
