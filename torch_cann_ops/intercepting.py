"""Shows the calls of PyTorch's and torch_npu's ops to the audits that ask for all ops."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _torch_private as private
from . import predicting
from .nested import tensors_in
from .routing import auditing, sites
from .routing.aten import WHOLE_OPS

aten = torch.ops.aten

#: Makes the block in which an op's parts run, from the op and its arguments.
Enclosure = Callable[
    [private.Op, Sequence[Any], Mapping[str, Any]], contextlib.AbstractContextManager[None]
]

#: Composites whose parts would get other routes than torch_npu's kernel for the whole. The parts of
#: matmul get the same ones, and the other two come whole already.
KEPT_WHOLE = WHOLE_OPS - {"aten::matmul", "aten::mish_backward", "aten::silu_backward"}

# Our own ops report themselves. The rest are collectives and bookkeeping, which no core runs.
_IGNORED = frozenset(
    """
    cann cann_scaling c10d _c10d_functional _c10d_functional_autograd _dtensor prim profiler
    """.split()  # noqa: SIM905
)


@contextlib.contextmanager
def every_op() -> Iterator[None]:
    """One mode serves all of a thread's audits."""
    if any(isinstance(mode, _Interceptor) for mode in private.dispatch_modes()):
        yield
    else:
        with _process, _Interceptor():  # type: ignore[no-untyped-call]
            yield


@contextlib.contextmanager
def one_call(op: private.Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[None]:
    """Report a call, and hide the ops that the block makes it of."""
    audits = auditing.active()
    if not (card := _card_of(args, kwargs)):
        yield
        return
    if any(tensor.requires_grad for tensor in tensors_in(args)):
        sites.note_forward(op.name().partition(".")[0])
    auditing.observe(
        lambda chip: predicting.route(chip, op, args, kwargs, lambda x: x.device.type == card),
        [audit for audit in audits if audit.all_ops],
    )
    with auditing.paused(but=[audit for audit in audits if not audit.all_ops]):
        yield


def keep_whole(
    names: Iterable[str],
    keys: Sequence[str],
    enclosure: Enclosure,
    wrappers: Mapping[str, Callable[..., Any]] | None = None,
) -> torch.library.Library:
    """Catch these ops before autograd takes them apart, for as long as the result lives.

    An op's wrapper is called in place of its definition, which it gets as its first argument.
    """
    library = torch.library.Library("aten", "IMPL")
    for name in names:
        for op in private.overloads_of(getattr(aten, name.removeprefix("aten::"))):
            if definition := private.definition_by_other_ops(op, "cpu"):
                if wrappers and name in wrappers:
                    definition = functools.partial(wrappers[name], definition)
                for key in keys:
                    library.impl(op, _enclosed(op, definition, enclosure), key)
    return library


def _enclosed(
    op: private.Op, definition: Callable[..., Any], enclosure: Enclosure
) -> Callable[..., Any]:
    @private.hide_from_dynamo
    def kernel(*args: Any, **kwargs: Any) -> Any:
        if any(map(private.is_traced, tensors_in(args))):
            return definition(*args, **kwargs)
        with enclosure(op, args, kwargs):
            return definition(*args, **kwargs)

    return kernel


def _has_npu() -> bool:
    return hasattr(torch, "npu") and torch.npu.is_available()


def _card_of(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    """The type of device that stands for the card in a call; None if no audit is to see it."""
    if not any(audit.all_ops for audit in auditing.active()) or private.is_tracing():
        return None
    values = (*args, *kwargs.values())
    tensors = tensors_in(values)
    if any(map(private.is_fake, tensors)):
        return None
    devices = {tensor.device.type for tensor in tensors}
    devices |= {value.type for value in values if isinstance(value, torch.device)}
    if "npu" in devices:
        return "npu"
    return None if _has_npu() else min(devices - {"cpu"}, default="cpu")


class _Interceptor(private.DispatchMode):
    supports_higher_order_operators = True
    _previous: object = None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace in _IGNORED or not (card := _card_of(args, kwargs)):
            return op(*args, **kwargs)
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # A subclass such as DTensor comes back with its local calls.
        # Our internal ops have a Meta kernel, but reach a card as their parts.
        is_internal = op.namespace == "cann_internal" and card == "meta"
        definition = private.definition_by_other_ops(op, "npu" if is_internal else card)
        if definition and op.name().partition(".")[0] not in KEPT_WHOLE:
            with self:
                return definition(*args, **kwargs)

        call, previous, self._previous = (op, args, kwargs), self._previous, op
        # `torch.tensor` hides its upload from a mode, and shows only this op on the result. So does
        # the number in `x[0] = 1`, which is no upload.
        is_lifted = op is aten.lift_fresh.default and previous is not aten.scalar_tensor.default
        if is_lifted and card != "cpu":
            source = torch.empty_like(args[0], device="cpu")
            call = private.to_copy, [source], {"device": args[0].device}
        with one_call(*call):
            return op(*args, **kwargs)


class _ProcessChanges:
    """What must hold for the whole process while any thread's audit is open."""

    def __init__(self) -> None:
        self._count, self._lock, self._undo = 0, threading.Lock(), contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._count:
                # Left to itself, Dynamo gives up for good on a function that it meets under a mode.
                self._undo.enter_context(torch.compiler.set_stance("force_eager"))
                if not _has_npu():
                    keys = "AutogradCPU", "AutogradMeta", "AutogradCUDA"
                    self._undo.callback(private.unregister, keep_whole(KEPT_WHOLE, keys, one_call))
            self._count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._count -= 1
            if not self._count:
                self._undo.close()


_process = _ProcessChanges()
