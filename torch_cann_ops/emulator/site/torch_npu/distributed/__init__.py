"""The ``"hccl"`` back end: each collective runs at once on gloo, over the tensors' own memory."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from torch_cann_ops.emulator import _native, graphs

from .. import _start, _torch_private
from .._C._distributed_c10d import ProcessGroupHCCL

# The ops of `torch.ops.c10d`. A collective's first argument is its result.
_COLLECTIVES = (
    *("allreduce_", "allreduce_coalesced_", "reduce_", "broadcast_", "gather_", "scatter_"),
    *("allgather_", "_allgather_base_", "allgather_coalesced_", "allgather_into_tensor_coalesced_"),
    *("reduce_scatter_", "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"),
    *("alltoall_", "alltoall_base_", "barrier"),
)
_REDUCTIONS = tuple(name for name in _COLLECTIVES if "reduce" in name)
_ONE_BUFFER = (
    *("_allgather_base_", "allgather_into_tensor_coalesced_"),
    *("_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"),
)
_POINT_TO_POINT = ("send", "recv_", "recv_any_source_")
_MEMORY_FORMATS = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
_MOVED_AS = {
    **dict.fromkeys((torch.float8_e4m3fn, torch.float8_e5m2), torch.uint8),
    **dict.fromkeys((torch.int16, torch.uint16), torch.float16),
    torch.uint32: torch.int32,
    torch.uint64: torch.int64,
}


def is_hccl_available() -> bool:
    return True


def register_hccl() -> None:
    dist.Backend.register_backend("hccl", _new_backend, extended_api=True, devices=["npu"])
    vars(dist)["is_hccl_available"] = is_hccl_available
    # A group holds only the C++ object, and hands it back as an instance of the base class.
    gloo: Any = dist.ProcessGroupGloo
    gloo.get_hccl_comm_name = ProcessGroupHCCL.get_hccl_comm_name


def _new_backend(group: Any, options: object) -> ProcessGroupHCCL:
    if torch.__version__ < "2.9":  # In 2.7, gloo's reduce_scatter sums when asked to average.
        raise RuntimeError(
            f"On the emulated card, hccl needs torch 2.9 or later, and this is {torch.__version__}."
        )
    _register_kernels()
    backend = ProcessGroupHCCL(group.store, group.group_rank, group.group_size, group.timeout)
    backend.options.group_name = group.group_id
    return backend


@functools.cache
def _register_kernels() -> torch.library.Library:
    library = torch.library.Library("c10d", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that they replace PyTorch's, which pass npu tensors on
        for names, kernel in ((_COLLECTIVES, _collective), (_POINT_TO_POINT, _point_to_point)):
            for name in names:
                op = getattr(torch.ops.c10d, name).default
                library.impl(name, functools.partial(kernel, op), "PrivateUse1")
    return library


def _collective(op: torch._ops.OpOverload, *arguments: Any) -> Any:
    start, returns_tensors = _on_host(op, arguments), len(op._schema.returns) == 2
    graphs.run_or_capture(
        lambda: dist.Work.unbox(start()[1] if returns_tensors else start()).wait()
    )
    # DDP reads the result from the future, where gloo would have put CPU tensors.
    done = _torch_private.finished_work(_torch_private.tree_leaves(arguments[0]))
    return (arguments[0], done) if returns_tensors else done


def _point_to_point(op: torch._ops.OpOverload, *arguments: Any) -> Any:
    """Does not wait, since both ranks may send before they receive."""
    if graphs.is_current_stream_capturing():
        raise NotImplementedError(f"the emulated card cannot capture {op.name()} in a graph")
    return _on_host(op, arguments)()


def _on_host(op: torch._ops.OpOverload, arguments: tuple[Any, ...]) -> Callable[[], Any]:
    """The call, on CPU views of its tensors and in a group that has our back end for the CPU."""
    position = [argument.name for argument in op._schema.arguments].index("process_group")
    name = op.name().removeprefix("c10d::")
    view = functools.partial(_host_view, name)
    views = list(_torch_private.tree_map_only(torch.Tensor, view, arguments))
    views[position] = _torch_private.cpu_group_on_npu_backend(arguments[position])
    own: dict[str, Callable[..., Any]] = {"alltoall_": _all_to_all, "allgather_": _all_gather}
    return functools.partial(own.get(name, op), *views)


def _all_gather(outputs: list[list[torch.Tensor]], inputs: list[torch.Tensor], *rest: Any) -> Any:
    return _all_to_all(outputs[0], inputs * len(outputs[0]), *rest)


def _all_to_all(
    outputs: list[torch.Tensor], inputs: list[torch.Tensor], group: Any, *options: Any
) -> Any:
    """Through one buffer, since HCCL takes pieces of different sizes and gloo does not."""
    received, sent = ([piece.numel() for piece in pieces] for pieces in (outputs, inputs))
    if len({piece.dtype for piece in (*outputs, *inputs)}) > 1:
        raise RuntimeError("The inputs and outputs of a collective must have the same dtype.")
    outbox = torch.cat([piece.flatten() for piece in inputs])
    inbox = outbox.new_empty(sum(received))
    work = torch.ops.c10d.alltoall_base_(inbox, outbox, group, received, sent, *options)
    dist.Work.unbox(work).wait()
    for output, piece in zip(outputs, inbox.split(received), strict=True):
        output.copy_(piece.view(output.shape))
    return outputs, work


def _host_view(name: str, tensor: torch.Tensor) -> torch.Tensor:
    """HCCL sees only an address and a count, whereas gloo minds shapes and knows fewer dtypes."""
    if name in _REDUCTIONS and tensor.dtype == torch.float64:
        _refuse_float64(name)
    view = _native.host_view(tensor)
    if name in _ONE_BUFFER:
        if not any(view.is_contiguous(memory_format=each) for each in _MEMORY_FORMATS):
            raise RuntimeError(
                f"{name}: tensors must be contiguous; one has strides {view.stride()}"
            )
        view = view.as_strided((view.numel(),), (1,))
    return view if name in _REDUCTIONS else view.view(_MOVED_AS.get(view.dtype, view.dtype))


def _refuse_float64(name: str) -> None:
    if _start.card.chip.architecture != "950" and not _start.card.lenient:
        raise RuntimeError(
            f"HCCL {name.strip('_')}: Unsupported data type at::kDouble on {_start.card.soc}. Use "
            "float32. This refusal is predicted from torch_npu's source."
        )
