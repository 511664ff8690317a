"""Refusing a recomputation whose scales are not those of the forward pass that it repeats.

Autograd numbers its nodes as it builds them. A recomputation runs inside a node that was built with
the forward pass, so it is stale if that node's number is below the one noted at the last update.
"""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable

import torch
from torch import Tensor

from .. import _torch_private as private
from ..npu import ge
from .arguments import NAME
from .straight_through import is_exporting

_STALE = (
    f"{NAME}: the scales were updated between a forward pass and its recomputation, but must be "
    "the same in both. Update them after the backward pass"
)


class _Timeline:
    """One module's forward passes and updates. Each thread numbers its nodes by itself."""

    def __init__(self) -> None:
        self.thread: threading.Thread | None = None  # of the latest forward pass
        self.latest_forward: int | None = None  # its number; None if an update has followed
        self.stale_below = 0
        self.all_stale = False  # no forward pass has followed an update from another thread
        self.has_run_without_grad = False
        self.checked_pass: int | None = None

    def forward(self) -> None:
        if (thread := threading.current_thread()) is not self.thread:
            self.thread, self.stale_below = thread, 0
        self.latest_forward = private.next_node_number()
        self.all_stale = False
        self.has_run_without_grad |= not torch.is_grad_enabled()

    def update(self) -> None:
        self.checked_pass = None
        if self.latest_forward is not None:
            self.all_stale = threading.current_thread() is not self.thread
            self.stale_below = self.latest_forward if self.all_stale else private.next_node_number()
            self.latest_forward = None

    def backward(self, backward_pass: int, node: int) -> None:
        with_grad = torch.is_grad_enabled()
        if not (with_grad or self.has_run_without_grad):
            return  # it repeats no forward pass: a hook is quantising a gradient
        if self.checked_pass not in (None, backward_pass):
            return
        if node < (math.inf if self.all_stale and with_grad else self.stale_below):
            raise RuntimeError(_STALE)
        if self.checked_pass is None and threading.current_thread() is not self.thread:
            # A device's backward thread. The nodes of checkpoints nested in this one get that
            # thread's numbers, but they only repeat the call that has just been checked.
            self.checked_pass = backward_pass
            private.after_backward_pass(lambda: setattr(self, "checked_pass", None))


# By the scale's storage, which is all that a compiled graph knows of the module.
_timelines: weakref.WeakKeyDictionary[torch.UntypedStorage, _Timeline] = weakref.WeakKeyDictionary()


def _timeline(scale: Tensor) -> _Timeline:
    storage = scale.untyped_storage()
    return _timelines.get(storage) or _timelines.setdefault(storage, _Timeline())


def _note_call(scale: Tensor) -> None:
    backward_pass = private.current_backward_pass()
    if backward_pass is None:
        _timeline(scale).forward()
    elif (node := private.current_node_number()) is not None:
        _timeline(scale).backward(backward_pass, node)


def _note_update(scale: Tensor) -> None:
    _timeline(scale).update()


_library = torch.library.Library("cann_scaling", "DEF")


def _also_in_graphs(name: str, note: Callable[[Tensor], None]) -> Callable[[Tensor], None]:
    """``note``, which compiled code runs on each call, as an op that launches nothing."""
    _library.define(f"{name}(Tensor scale) -> ()", tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, private.hide_from_dynamo(note), "CompositeExplicitAutograd")
    _library.impl(name, lambda scale: None, "Meta")
    op = getattr(torch.ops.cann_scaling, name).default
    torch.fx.node.has_side_effect(op)
    ge.register_converter(op, lambda scale: None)

    def run(scale: Tensor) -> None:
        if private.func_transforms_active():  # whose tensors have no storage
            return
        if not torch.compiler.is_compiling():
            note(scale)
        elif not is_exporting():
            op(scale)

    return run


#: Call before ``scale`` is used. Raises if that would be a stale recomputation.
note_call = _also_in_graphs("note_call", _note_call)
#: Call before ``scale`` is changed.
note_update = _also_in_graphs("note_update", _note_update)
