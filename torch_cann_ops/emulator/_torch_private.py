"""Every use that the emulated device makes of PyTorch's private Python names."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import torch


def ops_with_kernel(key: str) -> set[str]:
    """The overloads that have a kernel of their own for a dispatch key, or for an alias of keys."""
    return set(torch._C._dispatch_get_registrations_for_dispatch_key(key))


def is_defined(name: str) -> bool:
    return torch._C._dispatch_has_kernel(name)


def schema_named(name: str) -> torch.FunctionSchema:
    op, _, overload = name.partition(".")
    return torch._C._dispatch_find_schema_or_throw(op, overload).schema()


def print_from_host() -> None:
    """Format a device tensor's values on the CPU: one download, and no casts to float64."""
    printing: Any = torch._tensor_str
    format_values = printing._tensor_str

    def format_on_host(tensor: torch.Tensor, indent: int) -> Any:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
        on_device = is_plain and tensor.device.type == "npu"
        return format_values(tensor.cpu() if on_device else tensor, indent)

    printing._tensor_str = format_on_host


def compile_without_codegen(
    module: torch.fx.GraphModule,
    inputs: Sequence[Any],
    run_and_save_rng_state: Callable[..., Any],
    run_with_rng_state: Callable[..., Any],
) -> Callable[..., Any]:
    """The two functions replace PyTorch's of those names, which refuse the device."""
    from torch._dynamo.backends.debugging import aot_eager, boxed_nop
    from torch._prims import rng_prims

    ours = {
        rng_prims.run_and_save_rng_state: run_and_save_rng_state,
        rng_prims.run_with_rng_state: run_with_rng_state,
    }

    def compiler(traced: torch.fx.GraphModule, inputs: list[Any]) -> Any:
        for node in traced.graph.nodes:
            node.target = ours.get(node.target, node.target)
        traced.recompile()
        return boxed_nop(traced, inputs)

    return aot_eager(module, list(inputs), compiler, compiler)


def divert_inductor(
    applies: Callable[..., bool], backend: Callable[..., Any], ignored_options: Container[str]
) -> None:
    """Give ``backend`` the graphs of the default back end for which ``applies`` is true."""
    wrapper: Any = torch._TorchCompileInductorWrapper
    compile_with_inductor, apply_options = wrapper.__call__, wrapper.apply_options

    def apply_known(self: Any, options: dict[str, Any] | None) -> None:
        apply_options(self, {k: v for k, v in (options or {}).items() if k not in ignored_options})

    def choose(self: Any, module: Any, inputs: Any, **settings: Any) -> Any:
        if applies(module, inputs):
            return backend(module, inputs)
        return compile_with_inductor(self, module, inputs, **settings)

    wrapper.__call__, wrapper.apply_options = choose, apply_known
