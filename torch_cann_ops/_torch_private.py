"""Every use of a private PyTorch API, so that a new release has one file to check.

Only overrides live elsewhere: ``scaling/state.py`` has its own ``nn.Module._apply`` and
``nn.Module._load_from_state_dict``.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses import fake_tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.autograd import forward_ad
from torch.utils import _python_dispatch

Op = torch._ops.OpOverload
Packet = torch._ops.OpOverloadPacket
to_copy = torch.ops.aten._to_copy.default
#: The kernels behind ``scaled_dot_product_attention``, which hides their log-sum-exp.
cpu_attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
cpu_attention_backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward.default

#: What ``F.silu`` calls, and a graph may record instead.
builtin_silu = torch._C._nn.silu
#: The ``__module__`` of the built-ins behind ``F``, ``linalg``, ``fft`` and ``special``.
BUILTIN_MODULES = ("torch._C._nn", "torch._C._linalg", "torch._C._fft", "torch._C._special")

#: An ``autograd.Function`` that, like a built-in formula, serves one level of ``torch.func`` and
#: so can be applied from the Autograd key. The public class raises there.
SingleLevelFunction = torch.autograd.function._SingleLevelFunction
allow_single_level_functions = enable_single_level_autograd_function

#: Inside it, ops record no history and no views at the current level of ``torch.func``.
below_autograd = torch._C._AutoDispatchBelowADInplaceOrView

#: ``tensor.all()`` over every example of a ``vmap`` too, so that it can be read.
all_examples = torch._is_all_true
without_autocast = torch._C._DisableAutocast

bits_of_keys = torch._C.DispatchKeySet.raw_repr
#: The dispatch keys of a call on dense CPU tensors, with no mode, transform or subclass involved.
PLAIN_CPU_KEYS = bits_of_keys(
    torch._C.DispatchKeySet(torch._C.DispatchKey.CPU).add(torch._C.DispatchKey.AutogradCPU)
)

set_forward_mode = forward_ad._set_fwd_grad_enabled
is_forward_mode_enabled = torch._C._is_fwd_grad_enabled

#: The rest of ``Torch`` in csrc/common/layouts.h. ``_cdata`` is the address of a ``TensorImpl``.
LAYOUT_OBJECTS = torch.Tensor, torch.dtype, "_cdata", torch.overrides.has_torch_function_unary
#: The members of ``Getters`` in csrc/common/layouts.h, from PyTorch's stable C interface.
LAYOUT_GETTERS = (
    *(f"aoti_torch_get_{name}" for name in ("device_type", "device_index", "dtype", "dim")),
    *(f"aoti_torch_get_{name}" for name in ("storage_offset", "storage_size", "sizes", "strides")),
)

#: Inductor's allocator: ``(sizes, strides, dtype)``, as tuples. It skips the dispatcher.
empty_strided_cpu = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]

#: Refuses a false one-element tensor when the graph runs, rather than while it is traced.
assert_in_graph = torch._assert_async


def is_fake(tensor: torch.Tensor) -> bool:
    """Whether the tensor is a tracer's placeholder, which has no values."""
    return isinstance(tensor, FakeTensor)


def check_symbolic(
    condition: bool | torch.SymBool, message: Callable[[], str], error: type[Exception]
) -> None:
    """Guard on the condition, or defer it to run time if it depends on a tensor's values."""
    torch._check_with(error, condition, message)


def is_traced(tensor: torch.Tensor) -> bool:
    """Like :func:`is_fake`, but for code above the kernels, where placeholders come wrapped."""
    return fake_tensor.is_fake(tensor)


def primal_of(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor without its tangent at the current level."""
    return tensor if tensor.is_inference() else forward_ad.unpack_dual(tensor, level=0).primal


def has_tangent(tensor: torch.Tensor) -> bool:
    """Whether forward mode is tracking the tensor.

    ``forward_ad.unpack_dual`` would miss the levels that compiled and exported graphs open.
    """
    if tensor.layout is not torch.strided or tensor.is_nested:
        return False
    with torch._C._DisableTorchDispatch():  # asking makes a view, which no mode should see
        return plain_has_tangent(tensor)


def plain_has_tangent(tensor: torch.Tensor) -> bool:
    """:func:`has_tangent` in half the time, for a call with ``PLAIN_CPU_KEYS``."""
    return not tensor.is_inference() and torch._unpack_dual(tensor, 0)[1] is not None


def func_transforms_active() -> bool:
    """Whether the caller runs under ``torch.func.grad``, ``vmap`` or the like."""
    return torch._C._are_functorch_transforms_active()


def functionalize_active() -> bool:
    """Whether one of those transforms is ``torch.func.functionalize``."""
    functorch = torch._C._functorch
    levels = functorch.get_interpreter_stack() or ()
    return any(level.key() == functorch.TransformType.Functionalize for level in levels)


def current_backward_pass() -> int | None:
    """The number of the backward pass that is running the caller, as in a recomputation."""
    number = torch._C._current_graph_task_id()
    return None if number == -1 else number


def after_backward_pass(callback: Callable[[], None]) -> None:
    """Call it when the backward pass that is running the caller ends, unless that fails."""
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def next_node_number() -> int:
    """The sequence number of the next autograd node that this thread builds."""
    return torch._C._autograd._get_sequence_nr()


def current_node_number() -> int | None:
    """The sequence number of the autograd node that is running the caller, if one is."""
    node: Any = torch._C._current_autograd_node()
    return None if node is None else int(node._sequence_nr())


def has_forward_hooks(layer: torch.nn.Module) -> bool:
    """Whether calling the layer runs a hook, its own or a global one, around ``forward``."""
    shared = torch.nn.modules.module
    own = layer._forward_pre_hooks or layer._forward_hooks
    return bool(own or shared._global_forward_pre_hooks or shared._global_forward_hooks)


def overloads_of(target: object) -> list[Op]:
    """The ops that ``target`` may run, if it is in ``torch.ops``; otherwise none."""
    if isinstance(target, torch._ops.OpOverloadPacket):
        return [getattr(target, name) for name in target.overloads()]
    return [target] if isinstance(target, Op) else []


def tensor_arguments(op: Op) -> list[str]:
    """The names of the arguments that are single tensors."""
    return [each.name for each in op._schema.arguments if isinstance(each.type, torch.TensorType)]


def defaults_of(op: Op) -> dict[str, Any]:
    """Every argument's default, in order; None for one that has none."""
    return {each.name: each.default_value for each in op._schema.arguments}


@contextlib.contextmanager
def with_autograd() -> Iterator[None]:
    """Record history again inside a kernel, where the dispatcher has switched that off."""
    keys = torch._C.DispatchKey
    with contextlib.ExitStack() as stack:
        for key in (keys.AutogradFunctionality, keys.ADInplaceOrView):
            stack.enter_context(torch._C._SetExcludeDispatchKeyGuard(key, False))
        yield


def writes_to_arguments(op: Op) -> bool:
    return bool(op._schema.is_mutable)


def storage_id(tensor: torch.Tensor) -> int:
    """Equal for tensors that share memory, placeholders included."""
    return int(tensor.untyped_storage()._cdata)


def find_backend(
    backend: str | Callable[..., Any], mode: str | None, options: dict[str, Any] | None
) -> Callable[[torch.fx.GraphModule, Any], Any]:
    """What ``torch.compile`` would call, given a back end and a ``mode`` or ``options``."""
    if backend == "inductor":
        return torch._TorchCompileInductorWrapper(mode, options, None)
    return torch._TorchCompileWrapper(backend, mode, options, None)


def set_dtensor_handler(op: Op, handler: Callable[..., Any]) -> None:
    """Have DTensor call ``handler(op, args, kwargs)``, below autograd, to run the op."""
    from torch.distributed.tensor import DTensor

    DTensor._op_dispatcher._custom_op_handlers[op] = handler


def constant_for_dynamo(function: Callable[[], bool]) -> Callable[[], bool]:
    """``torch.compiler.assume_constant_result``, without importing Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def hide_from_dynamo(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Keep Dynamo out of a kernel and its callees, which it would compile after a graph break.

    Unlike ``torch.compiler.disable``, this imports nothing and adds nothing to a call.
    """
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
    return kernel


DispatchMode = _python_dispatch.TorchDispatchMode
dispatch_modes = _python_dispatch._get_current_dispatch_mode_stack
#: A block in which a subclass's `__torch_function__` is not called, nor a mode's.
without_torch_function = torch._C.DisableTorchFunction
#: Removes all that a ``Library`` has registered.
unregister = torch.library.Library._destroy
#: The code of the last Python frame before autograd's engine.
RUN_BACKWARD = torch.autograd.graph._engine_run_backward.__code__


def is_tracing() -> bool:
    """Whether the tensors that ops make now are placeholders."""
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


@functools.cache
def definition_by_other_ops(op: object, device_type: str) -> Callable[..., Any] | None:
    """The kernel of an op that a device sees only as its parts.

    For ATen that is one which autograd takes apart, and so reaches a mode only in inference mode.
    """
    if not isinstance(op, Op) or not torch._C._dispatch_has_kernel(op.name()):
        return None
    backend = (
        "PrivateUse1" if device_type == "npu" else torch._C._dispatch_key_for_device(device_type)
    )
    keys = ["CompositeImplicitAutograd"]
    if op.namespace not in ("aten", "npu"):
        keys.append("CompositeExplicitAutograd")
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    key = None if has_kernel(backend) else next(filter(has_kernel, keys), None)
    return None if key is None else functools.partial(op._op_dk, getattr(torch._C.DispatchKey, key))


def latest_node_number() -> int:
    """The number of the autograd node that this thread made last."""
    return torch._C._autograd._get_sequence_nr() - 1


def running_node() -> tuple[int, str] | None:
    """The number and name of the autograd node whose backward is running the caller."""
    node = torch._C._current_autograd_node()
    return None if node is None else (node._sequence_nr(), node.name())


def op_names() -> set[str]:
    """Every registered op, as in ``aten::add``."""
    return {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
