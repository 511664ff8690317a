"""The record of an op, and the registrations that follow from it. Imports no op."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from . import _torch_private as private
from . import npu
from .meta.modes import refuse_lacking_modes, write_to_out
from .nested import map_tensors, tensors_in
from .routing import auditing, tables
from .routing.chips import Chip
from .routing.routes import Choice, Route, Router
from .samples.calls import Call, Case
from .samples.tolerance import Tolerance
from .transforms import autograd, one_node, vmap
from .transforms.one_node import Arguments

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
        typical_call: from a 2 x 64 first tensor, the call that ``explain`` describes.
        samples: small calls with every kind of argument and layout.
        hard_cases: calls that are large, or hold values on which hardware may differ.
        dtypes: those that the first tensor may have; None for all.
        copies_bits: whether the op only moves data, so that even NaN payloads must survive.
    """

    typical_call: Callable[[Tensor], Call]
    samples: Callable[[], Iterable[Call]]
    hard_cases: Callable[[], Iterable[Case]] = tuple
    dtypes: Collection[torch.dtype] | None = None
    copies_bits: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlainOp(Op):
    """The twin of an op of torch_npu. PyTorch sees through it, so its definition is every rule.

    The functions here are given all the arguments by name, with their defaults filled in.

    Attributes:
        check: refuses bad arguments. For a mode that the definition lacks it raises
            ``NotImplementedError``, and on an NPU the call then goes to torch_npu all the same.
        definition: the op in PyTorch's own ops.
        torch_npu_op: the op in ``torch.ops.npu`` that takes its place on an NPU.
        cann_kernel: the first tensor's dtypes that each chip takes.
        tolerance: ``EXACT`` for an op that promises the card's bits.
        lacks: for each argument that the definition does not fully honour, the values that it does
            besides the default.
        limits: takes a chip too, and tells for each of its other limits whether the call breaks it.
        on_card: takes a chip too, and replaces the definition on the emulated card, for an op whose
            formula depends on the chip or that leaves some of its results unwritten.
        overloads: the schemas of the others. The registry writes the results to an ``out`` list.
        card_derivative: the positions of the tensor results that torch_npu differentiates.
        card_constants: the arguments that this derivative leaves out, so that torch_npu refuses
            one that requires grad.
        repeat: for a random op, gives from its results the arguments that draw the same again.
    """

    check: Callable[..., object]
    definition: Kernel
    torch_npu_op: str
    cann_kernel: tables.Kernel
    tolerance: Tolerance
    lacks: Mapping[str, Collection[object]] = dataclasses.field(default_factory=dict)
    limits: Callable[..., Mapping[str, bool]] | None = None
    on_card: Kernel | None = None
    overloads: tuple[str, ...] = ()
    card_derivative: tuple[int, ...] = ()
    card_constants: tuple[str, ...] = ()
    repeat: Callable[[Any], Arguments] | None = None

    @functools.cached_property
    def defaults(self) -> Arguments:
        return private.defaults_of(self.overload)

    @functools.cached_property
    def in_place(self) -> bool:
        return private.writes_to_arguments(self.overload)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        return {**self.defaults, **dict(zip(self.defaults, args, strict=False)), **kwargs}

    def validate(self, arguments: Arguments) -> None:
        refuse_lacking_modes(self.name, arguments, self.defaults, self.lacks)
        self.check(**arguments)

    def composite(self, *args: Any, **kwargs: Any) -> Any:
        return self.compute(self.definition, self.bind(args, kwargs))

    decomposition = composite

    def definition_on(self, chip: Chip | None) -> Kernel:
        return functools.partial(self.on_card, chip) if chip and self.on_card else self.definition

    def compute(self, definition: Kernel, arguments: Arguments) -> Any:
        """The checked definition, with the contiguous results that every op promises."""
        own = {name: arguments[name] for name in self.defaults}
        self.validate(own)
        with private.without_autocast():
            result = definition(**own)
        if arguments.get("out") is not None:
            return write_to_out(self.name, result, arguments["out"])
        if self.in_place:
            return result
        return map_tensors(lambda tensor: tensor.contiguous(), result)

    def route(self, chip: Chip, /, *args: Any, **kwargs: Any) -> Route:
        arguments = self.bind(args, kwargs)
        choice = Choice(chip, self.name, self.cann_kernel, tensors_in(arguments)[0].dtype)
        try:
            self.validate(arguments := {name: arguments[name] for name in self.defaults})
        except NotImplementedError:
            return choice.unknown("The twin lacks this mode, and does not know its limits")
        return choice.through_torch_npu(self.limits(chip, **arguments) if self.limits else {})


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
        route: takes a chip and the op's checked arguments.
        cann_kernel: the table of the CANN kernel that does the work, if there is one.
        reference: the bits that ``selftest`` expects. It shares no code with the kernels.
        replayable: whether the NPU kernel reads no tensor's values, and writes only by launching.
    """

    cpu: Kernel
    npu: Kernel
    route: Router
    cann_kernel: tables.Kernel | None = None
    reference: Kernel
    replayable: bool = False


#: The public ops, by name.
OPS: dict[str, PlainOp | OpaqueOp] = {}
#: The plain ones, by the name of their op in torch_npu.
TWINS: dict[str, PlainOp] = {}
#: The public ops, and the internal ones that their derivatives call.
RECORDS: list[PlainOp | Primitive] = []

_library = functools.cache(lambda namespace: torch.library.Library(namespace, "DEF"))


def define(record: PlainOp | Primitive) -> private.Op:
    """Register an op with PyTorch, and return its overload."""
    library = _library(record.namespace)
    tags = record.tags if isinstance(record, Primitive) else ()
    library.define(record.schema.partition("::")[2], tags=(torch.Tag.pt2_compliant_tag, *tags))
    if isinstance(record, PlainOp):
        _register_definition(library, record, "")
        for schema in record.overloads:
            library.define(schema.partition("::")[2], tags=(torch.Tag.pt2_compliant_tag,))
            _register_definition(library, record, schema.partition("(")[0].partition(".")[2])
        TWINS[record.torch_npu_op] = record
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
        record = PlainOp(definition=definition, **fields)
        overload = define(record)
        op = overload.overloadpacket if record.overloads else overload

        @functools.wraps(definition)
        def function(*args: Any, **kwargs: Any) -> Any:
            return op(*args, **kwargs)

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
        if not audits() or any(map(private.is_traced, tensors_in(args))):
            return kernel(*args, **kwargs)
        with auditing.paused():
            result = kernel(*args, **kwargs)
        auditing.observe(lambda chip: route(chip._replace(missing=missing()), *args, **kwargs))
        return result

    return private.hide_from_dynamo(run)


def _audited_twin(route: Router, kernel: Kernel) -> Kernel:
    """As :func:`audited`, but the call is reported before it runs, since a card may refuse it."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if not (audits := auditing.active()) or any(map(private.is_traced, tensors_in(args))):
            return kernel(*args, **kwargs)
        with auditing.paused():
            auditing.observe(lambda chip: route(chip, *args, **kwargs), audits)
            return kernel(*args, **kwargs)

    return private.hide_from_dynamo(run)


def route_of(chip: Chip, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Route | None:
    """The route of a ``cann::`` or ``npu::`` call; None for an op of torch_npu that has no twin.

    A twin's ``_backward`` is given the arguments of its forward call. A bad call has no route, and
    raises the op's own error.
    """
    namespace, _, bare = name.partition("::")
    if namespace == "cann":
        return OPS[bare].route(chip, *args, **kwargs)
    twin = TWINS.get(bare) or TWINS.get(bare.removesuffix("_backward"))
    return dataclasses.replace(twin.route(chip, *args, **kwargs), op=name) if twin else None


def _register_definition(library: torch.library.Library, op: PlainOp, overload: str) -> None:
    def call_torch_npu(*args: Any, **kwargs: Any) -> Any:
        arguments = op.bind(args, kwargs)
        with contextlib.suppress(NotImplementedError):
            op.validate({name: arguments[name] for name in op.defaults})
        packet = getattr(torch.ops.npu, op.torch_npu_op)
        return getattr(packet, overload or "default")(*args, **kwargs)

    def route_on_npu(*args: Any, **kwargs: Any) -> Route:
        return dataclasses.replace(op.route(*args, **kwargs), op=f"npu::{op.torch_npu_op}")

    def backward(grads: Sequence[Any], needs: Sequence[bool], arguments: Arguments) -> list[Tensor]:
        name = f"{op.name}_backward"
        auditing.observe(lambda chip: dataclasses.replace(op.route(chip, **arguments), op=name))
        with auditing.paused():
            return one_node.vjp(op.composite, grads, needs, arguments)

    def as_one_node(*args: Any, **kwargs: Any) -> Any:
        return one_node.record(op.composite, backward, op.bind(args, kwargs), repeat=op.repeat)

    on_npu = _audited_twin(route_on_npu, call_torch_npu)
    in_parts = _audited_twin(op.route, op.composite)
    in_one_node = _audited_twin(op.route, as_one_node)

    @private.hide_from_dynamo
    def kernel(*args: Any, **kwargs: Any) -> Any:
        tensors = tensors_in(args)
        if any(not tensor.is_cpu and tensor.device.type == "npu" for tensor in tensors):
            result = on_npu(*args, **kwargs)
            if auditing.active() and one_node.can_record(op.overload, tensors):
                _audit_backward_on_npu(op, result, args, kwargs)
            return result
        # Only an audit needs the backward pass in one piece, which costs a second forward pass.
        whole = auditing.active() and not overload and one_node.can_record(op.overload, tensors)
        return (in_one_node if whole else in_parts)(*args, **kwargs)

    # Autograd, Meta, DTensor and the compilers decompose an op under the first key, and vmap under
    # the second.
    for key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
        library.impl(f"{op.name}.{overload}".rstrip("."), kernel, key)


def _audit_backward_on_npu(
    op: PlainOp, result: Any, args: Sequence[Any], kwargs: Arguments
) -> None:
    """For the audits that do not see torch_npu's backward op for themselves."""

    def report(_: object) -> None:
        audits = [audit for audit in auditing.active() if not audit.all_ops]
        name = f"npu::{op.torch_npu_op}_backward"
        auditing.observe(lambda chip: route_of(chip, name, args, kwargs), audits)

    if op.card_derivative and (node := tensors_in(result)[op.card_derivative[0]].grad_fn):
        node.register_prehook(report)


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
