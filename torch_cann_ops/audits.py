"""Recording the route that each call would take on a chip, wherever it really runs."""

import contextlib
import warnings
from collections.abc import Iterator

from .routing import auditing, chips
from .routing.auditing import Audit, Report


@contextlib.contextmanager
def audit(soc: str, strict: bool = False, *, all_ops: bool = False) -> Iterator[Report]:
    """Record the route that each op called in a ``with`` block would take on an Ascend chip.

    The tensors may be on any device, ``"meta"`` included. The block covers this thread, with the
    compiled code and the backward passes that it runs. A call of this library's ops with bad
    arguments is not recorded.

    Args:
        soc: a chip's name, such as ``"910B"``.
        strict: whether a call that would leave the AI Core, or be refused, raises
            :class:`SlowPathError`. A strict audit that sees no call warns.
        all_ops: whether to record PyTorch's and torch_npu's ops too, each before it runs. Where
            there is an ``npu`` device, only their calls on it count. Compiled functions then run
            eagerly, so that each op is seen.

    Example:
        >>> import torch
        >>> with audit("910B", all_ops=True) as report:
        ...     _ = torch.arange(4).cumsum(0)
        >>> [(route.op, route.engine) for route in report]
        [('aten::arange', 'ai_core'), ('aten::cumsum', 'ai_cpu')]
    """
    report = Report()
    with contextlib.ExitStack() as stack:
        if all_ops:
            from . import intercepting  # It reads the tables.

            stack.enter_context(intercepting.every_op())
        stack.enter_context(auditing.opened(Audit(chips.named(soc), strict, all_ops, report)))
        yield report
    if strict and not report:
        scope = (
            "With all_ops=True and an npu device, it sees only this thread's calls on that device"
            if all_ops
            else "It sees only torch_cann_ops's own ops, unless you pass all_ops=True"
        )
        warnings.warn(
            f"This strict audit saw no call, so it checked nothing. {scope}.", stacklevel=3
        )
