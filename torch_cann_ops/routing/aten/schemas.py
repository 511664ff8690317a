"""What the tables need from an op's schema and registrations, which are private to PyTorch."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._torch_private import Op
from .operands import Operand

Packet = torch._ops.OpOverloadPacket

_Key = torch._C.DispatchKey
_COMPOSITE_KEYS = (
    _Key.CompositeExplicitAutogradNonFunctional,
    _Key.CompositeExplicitAutograd,
    _Key.CompositeImplicitAutograd,
)
#: They touch no element, though their schemas do not say that they return views.
_LAUNCH_NOTHING = frozenset(
    """
    empty empty_like empty_strided empty_permuted new_empty new_empty_strided resize resize_as set
    _resize_output _unsafe_view unsafe_split unsafe_split_with_sizes record_stream is_pinned
    _pin_memory is_set_to is_same_size _has_same_storage_numel _fused_sdp_choice _lazy_clone
    _assert_scalar _assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size _print
    dim size stride numel storage_offset is_contiguous sym_size sym_stride sym_numel
    sym_storage_offset sym_is_contiguous is_strides_like_format is_non_overlapping_and_dense
    promote_types result_type can_cast
    """.split()  # noqa: SIM905
)


class Parameter(NamedTuple):
    name: str  # "x" for self or input
    type: str  # as in "Optional[List[int]]"
    required: bool
    default: Any
    keyword_only: bool
    is_out: bool


class Schema(NamedTuple):
    name: str  # "aten::add_"
    overload: str  # "add_.Tensor"
    rule_names: tuple[str, str]  # ("add.Tensor", "add")
    parameters: tuple[Parameter, ...]
    in_place: bool
    launches_nothing: bool
    has_kernels: bool
    has_cpu_kernel: bool
    composite_key: Any  # where PyTorch defines it by other ops, or None


def _default(argument: Any) -> Any:
    # A schema spells a dtype as a number, and the only one that is ever a default is int64.
    is_dtype = argument.name == "dtype" and argument.default_value is not None
    return torch.int64 if is_dtype else argument.default_value


@functools.cache
def schema_of(op: Op) -> Schema:
    schema = op._schema
    name = schema.name.partition("::")[2]
    base = name if name.endswith("__") else name.removesuffix("_")
    parameters = tuple(
        Parameter(
            "x" if argument.name in ("self", "input") else argument.name,
            str(argument.real_type),
            not argument.has_default_value(),
            _default(argument),
            argument.kwarg_only,
            argument.is_out,
        )
        for argument in schema.arguments
    )
    first = next(iter(schema.arguments), None)
    registered = torch._C._dispatch_has_kernel(op.name())
    key = next(
        (key for key in _COMPOSITE_KEYS if registered and op.has_kernel_for_dispatch_key(key)), None
    )
    # reshape and contiguous are declared as views, but may copy.
    is_view = op.is_view and key != _Key.CompositeImplicitAutograd
    return Schema(
        schema.name,
        op.name().partition("::")[2],
        (f"{base}.{schema.overload_name or 'default'}", base),
        parameters,
        bool(first and first.alias_info and first.alias_info.is_write and not first.is_out),
        is_view or torch.Tag.inplace_view in op.tags or base in _LAUNCH_NOTHING,
        registered,
        registered and op.has_kernel_for_dispatch_key(_Key.CPU),
        key,
    )


def _describe(value: Any, on_device: Callable[[Tensor], bool], may_be_pinned: bool) -> Any:
    if isinstance(value, (list, tuple)):
        return [_describe(item, on_device, may_be_pinned) for item in value]
    if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        raise ValueError("its sizes are symbolic")
    if not isinstance(value, Tensor):
        return value
    if value.layout != torch.strided or value.is_nested:
        raise ValueError("an operand is not a dense tensor")
    shape, strides, placed = tuple(value.size()), value.stride(), on_device(value)
    if any(type(size) is not int for size in (*shape, *strides)):
        raise ValueError("its sizes are symbolic")
    pinned = may_be_pinned and not placed and value.is_pinned()
    return Operand(value.dtype, shape, strides, placed, value.device, pinned)


def bind(
    schema: Schema,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    on_device: Callable[[Tensor], bool],
) -> dict[str, Any]:
    """Every argument by name, with tensors as operands."""
    given = dict(zip((parameter.name for parameter in schema.parameters), args, strict=False))
    given.update(("x" if key in ("self", "input") else key, kwargs[key]) for key in kwargs)
    may_be_pinned = given.get("non_blocking") is True
    return {
        p.name: _describe(given.get(p.name, p.default), on_device, may_be_pinned)
        for p in schema.parameters
    }
