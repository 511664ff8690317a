"""The record of an op, and the registrations that follow from it. Imports no op."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from . import _torch_private as private
from . import npu
from .routing import auditing, tables
from .routing.routes import Route, Router
from .samples.calls import Call, Case
from .transforms import autograd, vmap

Kernel = Callable[..., Any]
Function = TypeVar("Function", bound=Kernel)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    """What PyTorch needs to know of any op. A field without a default is required."""

    schema: str

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.default is dataclasses.MISSING and getattr(self, field.name) is None:
                raise TypeError(
                    f"{self.name}: {field.name} is None, but every {type(self).__name__} needs one"
                )

    @functools.cached_property
    def namespace(self) -> str:
        return self.schema.partition("::")[0]

    @functools.cached_property
    def name(self) -> str:
        return self.schema.partition("::")[2].partition("(")[0]

    @functools.cached_property
    def overload(self) -> private.Op:
        overload: private.Op = getattr(getattr(torch.ops, self.namespace), self.name).default
        return overload


@dataclasses.dataclass(frozen=True, kw_only=True)
class Op(Record):
    """What ``explain``, ``audit``, ``support``, ``selftest`` and the tests know of a public op.

    Attributes:
        route: takes a chip and the op's checked arguments.
        typical_call: from a 2 x 64 first argument, the call that ``explain`` describes.
        samples: small calls with every kind of argument and layout.
        hard_cases: calls that are large, or hold values on which hardware may differ.
        dtypes: those that the first argument may have; None for all.
        cann_kernel: the table of the CANN kernel that does the work, if there is one.
        copies_bits: whether the op only moves data, so that even NaN payloads must survive.
    """

    route: Router
    typical_call: Callable[[Tensor], Call]
    samples: Callable[[], Iterable[Call]]
    hard_cases: Callable[[], Iterable[Case]] = tuple
    dtypes: Collection[torch.dtype] | None = None
    cann_kernel: tables.Kernel | None = None
    copies_bits: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlainOp(Op):
    """An op that PyTorch sees through, so that its definition gives it every rule.

    Attributes:
        check: refuses bad arguments.
        definition: the op in PyTorch's own ops.
        torch_npu_op: the op in ``torch.ops.npu`` that takes its place on an NPU.
        tolerance: the relative error that a result may have before it is rounded to its dtype, in
            multiples of the ``eps`` of float32, or of float64 for a float64 result.
    """

    check: Callable[..., None]
    definition: Kernel
    torch_npu_op: str
    tolerance: float

    def composite(self, *args: Any, **kwargs: Any) -> Any:
        """The checked definition, with the contiguous results that every op promises."""
        self.check(*args, **kwargs)
        with private.without_autocast():
            result = self.definition(*args, **kwargs)
        if isinstance(result, Tensor):
            return result.contiguous()
        return type(result)(tensor.contiguous() for tensor in result)

    decomposition = composite


@dataclasses.dataclass(frozen=True, kw_only=True)
class Primitive(Record):
    """An op that PyTorch cannot see through, with its rules. A feature without a rule raises.

    Attributes:
        meta: checks the arguments and allocates the results.
        composite: the kernel for devices that have none of their own.
        decomposition: the op in ATen alone, traceable with dynamic shapes.
        converter: builds the op's nodes for torchair, the ``"npu"`` back end.
        sharding: runs the op on DTensors. Only ``torch_cann_ops.distributed`` registers it.
        index_args: the tensor arguments that hold sizes or offsets. They may stay on the CPU, and
            need not be DTensors.
    """

    meta: Kernel
    composite: Kernel
    decomposition: Kernel
    derivative: type[autograd.Derivative] | None = None
    vmap: Kernel | None = None
    converter: Kernel | None = None
    sharding: Kernel | None = None
    index_args: tuple[str, ...] = ()
    tags: tuple[torch.Tag, ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class OpaqueOp(Op, Primitive):
    """A public primitive, with kernels for the CPU and the NPU that give the same bits.

    Attributes:
        reference: the bits that ``selftest`` expects. It shares no code with the kernels.
        replayable: whether the NPU kernel reads no tensor's values, and writes only by launching.
    """

    cpu: Kernel
    npu: Kernel
    reference: Kernel
    replayable: bool = False


#: The public ops, by name.
OPS: dict[str, PlainOp | OpaqueOp] = {}
#: Those, and the internal ones that their derivatives call.
RECORDS: list[PlainOp | Primitive] = []

_library = functools.cache(lambda namespace: torch.library.Library(namespace, "DEF"))


def define(record: PlainOp | Primitive) -> private.Op:
    """Register an op with PyTorch, and return its overload."""
    library = _library(record.namespace)
    tags = record.tags if isinstance(record, Primitive) else ()
    library.define(record.schema.partition("::")[2], tags=(torch.Tag.pt2_compliant_tag, *tags))
    if isinstance(record, PlainOp):
        _register_definition(library, record)
    else:
        _register_kernels(library, record)
        cpu_kernel = record.cpu if isinstance(record, OpaqueOp) else None
        autograd.register(library, record.overload, record.derivative, cpu_kernel)
        vmap.register(library, record.overload, record.vmap)
        npu.register_converter(record.overload, record.converter)
    RECORDS.append(record)
    if isinstance(record, PlainOp | OpaqueOp):
        OPS[record.name] = record
    return record.overload


def plain_op(**fields: Any) -> Callable[[Function], Function]:
    """Define a :class:`PlainOp` by the decorated function, which then calls that op."""

    def decorate(definition: Function) -> Function:
        overload = define(PlainOp(definition=definition, **fields))

        @functools.wraps(definition)
        def function(*args: Any, **kwargs: Any) -> Any:
            return overload(*args, **kwargs)

        return cast(Function, function)

    return decorate


def audited(
    route: Router, kernel: Kernel, missing: Callable[[], frozenset[str]] = frozenset
) -> Kernel:
    """The kernel, which also reports each call to any open ``audit``, as one call.

    ``missing`` gives what the CANN under this kernel lacks.
    """
    audits = auditing.active

    def run(*args: Any, **kwargs: Any) -> Any:
        if not audits() or private.is_traced(args[0]):
            return kernel(*args, **kwargs)
        with auditing.paused():
            result = kernel(*args, **kwargs)
        auditing.observe(lambda chip: route(chip._replace(missing=missing()), *args, **kwargs))
        return result

    return private.hide_from_dynamo(run)


def _register_definition(library: torch.library.Library, op: PlainOp) -> None:
    def call_torch_npu(*args: Any, **kwargs: Any) -> Any:
        op.check(*args, **kwargs)
        return getattr(torch.ops.npu, op.torch_npu_op)(*args, **kwargs)

    def route_on_npu(*args: Any, **kwargs: Any) -> Route:
        return dataclasses.replace(op.route(*args, **kwargs), op=f"npu::{op.torch_npu_op}")

    on_npu, elsewhere = audited(route_on_npu, call_torch_npu), audited(op.route, op.composite)

    @private.hide_from_dynamo
    def kernel(*args: Any, **kwargs: Any) -> Any:
        return (on_npu if getattr(args[0], "is_npu", False) else elsewhere)(*args, **kwargs)

    # Autograd, Meta, DTensor and the compilers decompose an op under the first key, and vmap under
    # the second.
    for key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
        library.impl(op.name, kernel, key)


def _register_kernels(library: torch.library.Library, op: Primitive) -> None:
    meta, kernels = op.meta, {"CompositeExplicitAutograd": op.composite}
    if isinstance(op, OpaqueOp):
        meta, composite = audited(op.route, op.meta), audited(op.route, op.composite)
        ascend = audited(op.route, op.npu, lambda: npu.current_chip().missing)

        @private.hide_from_dynamo
        def by_vendor(*args: Any, **kwargs: Any) -> Any:
            # Other vendors' devices use the same key, and any may be set up after this package.
            return (ascend if hasattr(torch, "npu") else composite)(*args, **kwargs)

        kernels = {
            "CompositeExplicitAutograd": composite,
            "CPU": audited(op.route, op.cpu),
            "PrivateUse1": npu.replaying(op.route, by_vendor) if op.replayable else by_vendor,
            # Jagged tensors would otherwise be refused with nothing but the op's name.
            "CompositeImplicitAutogradNestedTensor": op.meta,
        }
    if torch.Tag.dynamic_output_shape in op.tags:
        meta = npu.refusing_early(op.overload, meta)
    torch.library.register_fake(op.overload, meta, lib=library)
    for key, kernel in kernels.items():
        library.impl(op.name, kernel, key)
