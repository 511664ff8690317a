"""Gives each call on the device its route: refuses what the chip would, and tells ``run``."""

import array
import contextlib
import dataclasses
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from .. import _torch_private as private
from .. import intercepting
from ..nested import tensors_in
from ..reports.findings import Finding
from ..reports.journal import TALLIES, Destination, Journal
from ..routing import auditing, sites, slow_paths
from ..routing.routes import Route, name_of
from . import _native, calls, kernels
from .cards import Card

# Noting a forward call's line costs some microseconds. These are most of a model's calls, and their
# derivatives are ops of the same kind, so they are spared that.
_ELEMENTARY = frozenset(
    f"aten::{name}"
    for name in """
    _log_softmax _softmax _to_copy add add_ addmm bmm cat clone div gelu mean mm mul
    native_layer_norm neg pow relu rsqrt scaled_dot_product_attention sigmoid silu sub sum tanh
    """.split()  # noqa: SIM905
)

__tracebackhide__ = True  # pytest then shows a refusal at the line that made the call.

watcher: "Watcher"
_whole_ops: torch.library.Library


def watch(card: Card) -> None:
    global watcher, _whole_ops
    watcher = Watcher(card)
    watcher.start()
    os.register_at_fork(after_in_child=watcher.start)
    # attention.py chooses between the fused op and the composite, as torch_npu does.
    names = intercepting.KEPT_WHOLE - {"aten::scaled_dot_product_attention"}
    keys = "AutogradPrivateUse1", "PrivateUse1"
    _whole_ops = intercepting.keep_whole(
        names, keys, watcher.one_call, {"aten::one_hot": kernels.one_hot}
    )


@contextlib.contextmanager
def replaying() -> Iterator[None]:
    """A graph's calls were routed when they were captured, each at its own line."""
    with auditing.paused(), _unobserved():
        yield


@contextlib.contextmanager
def _unobserved() -> Iterator[bool]:
    was_unobserved = _native.set_unobserved(True)
    try:
        yield was_unobserved
    finally:
        _native.set_unobserved(was_unobserved)


class Watcher:
    """The observer of this process."""

    def __init__(self, card: Card) -> None:
        self.chip, self.lenient = card.chip, card.lenient
        self.compiles_ops = False  # torch_npu's `jit_compile`
        self._fallbacks: set[str] = set()

    def start(self) -> None:
        """Observe calls, with a new journal: a fork must not write in its parent's."""
        self._destination = Destination.inherited()
        self._root = self._destination.root if self._destination else None
        self._journal: Journal | None = None
        self._lock = threading.Lock()
        calls.count_into(memoryview(array.array("q")))
        calls.observe(self._see)

    @contextlib.contextmanager
    def one_call(
        self, op: private.Op, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Iterator[None]:
        """For an op that reaches the device only as its parts."""
        with intercepting.one_call(op, args, kwargs), _unobserved() as was_unobserved:
            if not was_unobserved and (route := calls.route(self.chip, op, args, kwargs)):
                self._record(route)
                if route.waits:
                    _native.refuse_wait_in_capture(route.op)
            yield

    def _see(self, call: calls.Call) -> int | None:
        """See :func:`calls.observe`. It is asked again about any call whose line matters."""
        self._open_journal()
        if (route := call.route(self.chip)) is None:
            return TALLIES[None]
        is_finding = auditing.is_finding(route)
        if (is_finding or route.op not in _ELEMENTARY) and _records_history(call):
            sites.note_forward(route.op, self._root)
        elif not is_finding:
            return TALLIES[route.engine]
        self._record(route)
        return None

    def _record(self, route: Route) -> None:
        journal = self._open_journal()
        if auditing.is_finding(route):
            self._found(route, journal)
        elif journal:
            journal.count(route.engine)

    def _found(self, route: Route, journal: Journal | None) -> None:
        if route.engine == "refused" and self.compiles_ops and route.op.startswith("aten::"):
            reason = f"{route.reason} With jit_compile=True, torch_npu may use another kernel."
            route = dataclasses.replace(route, engine="unknown", reason=reason)
        site, caller = sites.origin(self._root)
        if journal:
            test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] or None
            facts = route.op, name_of(route.dtype), route.engine, route.waits
            journal.add(Finding(*facts, site, caller, test, route.reason, route.advice))
        if route.engine == "refused" and not self.lenient:
            remedy = slow_paths.suggestion(route) or " Use another dtype or shape, or the CPU."
            raise RuntimeError(
                f"{slow_paths.describe(route, self.chip)}{remedy} This refusal is predicted from "
                "CANN's source, for jit_compile=False. To run the call anyway, pass --lenient to "
                "`run`, or lenient=True to `emulate`."
            )
        # The kernels of our own ops, whose names are bare, follow the `slow_path` setting.
        if route.engine == "host" and "::" in route.op and route.op not in self._fallbacks:
            self._fallbacks.add(route.op)
            warnings.warn_explicit(
                f"The operator '{route.op}' is predicted to fall back to run on the CPU on "
                f"{self.chip.name}, with copies. {route.reason}{slow_paths.suggestion(route)}",
                UserWarning,
                *((site.path, site.line) if site else (__file__, 0)),
            )

    def _open_journal(self) -> Journal | None:
        """At the first call, since most processes that import torch make none."""
        with self._lock:
            if self._destination and not self._journal:
                try:
                    self._journal = Journal(self._destination.folder)
                    calls.count_into(self._journal.counters)
                except OSError as error:
                    self._destination = None
                    print(
                        f"torch_cann_ops: this process's findings are lost: {error}",
                        file=sys.stderr,
                    )
        return self._journal


def _records_history(call: calls.Call) -> bool:
    tensors = tensors_in(call.values)
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
