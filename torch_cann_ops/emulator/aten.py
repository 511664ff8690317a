"""Registers ATen's ops for the device, and says which need more than their CPU kernel.

An op that reaches a back end is one call, with the arguments that it was given. So composites are
registered too: left alone, they would be seen as their parts.
"""

import torch

from . import _native, _torch_private, substitutes

# These add to the substitutes.
from . import attention, kernels, recurrent, sync_batch_norm  # noqa: F401  # isort: skip

_library = torch.library.Library("aten", "IMPL")

# Beside views, these read or change only a tensor's description, or only allocate. The set is by
# name, and covers every overload.
_LAUNCH_NOTHING = frozenset(
    """
    as_strided_ detach_ resize_ resize_as_ _resize_output_ set_ squeeze_ t_ transpose_ unsqueeze_
    _unsafe_view unsafe_split unsafe_split_with_sizes
    _assert_tensor_metadata _has_same_storage_numel dense_dim is_coalesced is_pinned is_same_size
    is_set_to sparse_dim _pin_memory
    empty_like empty_permuted new_empty new_empty_strided
    """.split()  # noqa: SIM905
)
_ALLOCATE = frozenset({"empty", "empty_strided", "_efficientzerotensor"})

# Composites that are seen as their parts, since a result stays on the CPU.
_DECOMPOSED = frozenset({"_pack_padded_sequence"})

# Kernels that are made of other ops, and are given the device's tensors: a transfer, and those that
# take no generator and must draw from the device's.
_PORTABLE = frozenset(
    """
    _to_copy native_dropout rand rand_like randint randint_like randn randn_like randperm
    """.split()  # noqa: SIM905
)

# Arguments that need not be on the call's device.
_UNCHECKED = {
    op: arguments.split()
    for arguments, ops in {
        "self src": "_to_copy copy copy_ _foreach_copy_",
        "indices": "index index_put index_put_ _index_put_impl_ _unsafe_index _unsafe_index_put",
        "input_lengths target_lengths": "_ctc_loss _ctc_loss_backward",
        "scalars": "_foreach_addcdiv _foreach_addcdiv_ _foreach_addcmul _foreach_addcmul_",
    }.items()
    for op in ops.split()
}

# torch_npu refuses even a 0-d CPU operand in these.
_NO_HOST_SCALARS = frozenset(
    """
    addmm clamp clamp_ clamp_max clamp_min embedding index_select isin logaddexp logical_xor stack
    """.split()  # noqa: SIM905
)


def register() -> None:
    on_cpu = _torch_private.ops_with_kernel("CPU")
    composites = _torch_private.ops_with_kernel("CompositeExplicitAutograd")
    composites |= _torch_private.ops_with_kernel("CompositeExplicitAutogradNonFunctional")
    for name in on_cpu | composites | substitutes.REGISTERED.keys():
        if name.startswith("aten::") and name != "aten::set_":
            _register(name, has_cpu_kernel=name in on_cpu)
    _library.impl("set_", _set_to_nothing, "PrivateUse1")
    _library.impl("record_stream", lambda tensor, stream: None, "PrivateUse1")
    for key in ("PrivateUse1", "AutogradPrivateUse1"):
        _library.impl("_has_compatible_shallow_copy_type", _can_swap_data, key)


def _register(name: str, has_cpu_kernel: bool) -> None:
    schema = _torch_private.schema_named(name)
    op = schema.name.removeprefix("aten::")
    if op in _LAUNCH_NOTHING or _is_view(schema):
        if has_cpu_kernel:
            _native.register_kernel(name, launches=False, portable=True)
    elif op not in _DECOMPOSED:
        unchecked = _UNCHECKED.get(op)
        _native.register_kernel(
            name,
            launches=op not in _ALLOCATE,
            portable=op in _PORTABLE and not (has_cpu_kernel and op == "randperm"),
            host_scalars=op not in _NO_HOST_SCALARS,
            unchecked=[a.name for a in schema.arguments if a.name in unchecked]
            if unchecked
            else (),
            substitute=substitutes.REGISTERED.get(name),
            own_first=name in substitutes.SECOND_TRIES,
        )


def _is_view(schema: torch.FunctionSchema) -> bool:
    return any(r.alias_info is not None and not r.alias_info.is_write for r in schema.returns)


def _set_to_nothing(tensor: torch.Tensor) -> torch.Tensor:
    """The CPU's ``set_()`` would give the tensor a CPU storage."""
    return tensor.set_(torch.UntypedStorage(0, device=tensor.device), 0, (0,), (1,))


def _can_swap_data(tensor: torch.Tensor, data: torch.Tensor) -> bool:
    """Lets ``Module.to`` keep each parameter object, so that tied weights stay tied."""
    return all(
        t.layout == torch.strided and t.device.type in ("cpu", "npu") for t in (tensor, data)
    )
