"""The calls that ``selftest`` makes: every op's samples and hard cases."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._torch_private import writes_to_arguments
from ..nested import map_tensors, tensors_in
from ..registry import OPS, OpaqueOp, PlainOp
from ..routing.chips import Chip
from ..routing.routes import name_of
from ..samples.calls import Call, Case, Question
from ..samples.tensors import FLOATS
from ..samples.tolerance import EXACT
from .comparing import difference, excess_error, move, move_call


@dataclasses.dataclass
class Trial:
    op: PlainOp | OpaqueOp
    about: str
    call: Call  # on the CPU
    asks: Question | None
    chip: Chip | None = None  # that runs it, whose formula a plain op then follows

    @property
    def dtype(self) -> torch.dtype:
        return tensors_in(self.call.args)[0].dtype

    @property
    def name(self) -> str:
        return f"{self.op.name} of {name_of(self.dtype)}: {self.about}"

    @property
    def needs_another_device(self) -> bool:
        """Whether the CPU's result is the only reference, and so cannot be checked itself."""
        return isinstance(self.op, PlainOp) and self.op.tolerance == EXACT

    def results(self, function: Callable[..., Any], call: Call) -> list[Tensor]:
        """Those of an op that works in place are its arguments."""
        result = call(function)
        return tensors_in(call.args if writes_to_arguments(self.op.overload) else result)

    @functools.cached_property
    def expected(self) -> list[Tensor]:
        if isinstance(self.op, OpaqueOp):
            return tensors_in(self.call(self.op.reference))
        return self.results(self._on_cpu, move_call(self.call, "cpu"))

    def mismatch(self, output: int, got: Tensor) -> str | None:
        """How an output of the expected dtype and shape breaks the op's promise, if it does."""
        want = self.expected[output]
        if isinstance(self.op, OpaqueOp):
            return difference(got, want, nan_payloads=self.op.copies_bits)
        if self.chip and self.op.on_card and want.dtype in FLOATS:  # NaN marks what is unwritten
            got = torch.where(want.isnan(), want, move(got, "cpu"))
        if self.op.tolerance == EXACT:
            return difference(got, want)
        args, kwargs = map_tensors(_widen, (self.call.args, self.call.kwargs))
        exact = self.results(self._on_cpu, move_call(Call(*args, **kwargs), "cpu"))[output]
        return excess_error(got, exact, self.op.tolerance, self.dtype)

    def _on_cpu(self, *args: Any, **kwargs: Any) -> Any:
        assert isinstance(self.op, PlainOp)
        return self.op.compute(self.op.definition_on(self.chip), self.op.bind(args, kwargs))


def every_trial() -> list[Trial]:
    """The same ones in every process."""
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ComplexHalf support is experimental")
        torch.default_generator.manual_seed(0)
        return [
            Trial(op, *case)
            for _, op in sorted(OPS.items())
            for case in (*(Case(repr(call), call) for call in op.samples()), *op.hard_cases())
        ]


def _widen(tensor: Tensor) -> Tensor:
    return tensor.double() if tensor.dtype in FLOATS else tensor
