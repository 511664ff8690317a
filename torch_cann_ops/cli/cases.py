"""The calls that ``selftest`` makes: every op's samples and hard cases."""

import dataclasses
import functools
import warnings
from typing import Any

import torch
from torch import Tensor

from ..registry import OPS, OpaqueOp, PlainOp
from ..routing.routes import name_of
from ..samples.calls import Call, Case, Question
from .comparing import as_list, difference, excess_error


@dataclasses.dataclass
class Trial:
    op: PlainOp | OpaqueOp
    about: str
    call: Call  # on the CPU
    asks: Question | None

    @property
    def name(self) -> str:
        return f"{self.op.name} of {name_of(self.call.args[0].dtype)}: {self.about}"

    @functools.cached_property
    def expected(self) -> list[Tensor]:
        op = self.op
        return as_list(self.call(op.reference if isinstance(op, OpaqueOp) else op.composite))

    def mismatch(self, output: int, got: Tensor) -> str | None:
        """How an output of the expected dtype and shape breaks the op's promise, if it does."""
        if isinstance(self.op, OpaqueOp):
            return difference(got, self.expected[output], nan_payloads=self.op.copies_bits)
        in_float64 = self.op.composite(*map(_widen, self.call.args), **self.call.kwargs)
        return excess_error(got, as_list(in_float64)[output], self.op.tolerance)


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


def _widen(value: Any) -> Any:
    return value.double() if isinstance(value, Tensor) and value.is_floating_point() else value
