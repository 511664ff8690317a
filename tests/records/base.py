import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pytest
import torch
from expecttest import Expect
from torch.utils._pytree import tree_map_only

import torch_cann_ops
from tests.tensors import as_list, assert_same_bits, move
from torch_cann_ops import registry
from torch_cann_ops.samples import calls
from torch_cann_ops.transforms.autograd import Constant, Refusal


class Call(calls.Call):
    def to(self, device, keep=()):
        """The call with its tensors on a device, except for the positions in `keep`."""

        def moved(value):
            return tree_map_only(torch.Tensor, lambda tensor: move(tensor, device), value)

        args = (arg if position in keep else moved(arg) for position, arg in enumerate(self.args))
        return Call(*args, **moved(self.kwargs))


@dataclass
class BadCall:
    call: Call
    message: Expect
    error: type[Exception] = RuntimeError

    def check(self, function, device="cpu", keep=()):
        with pytest.raises(self.error) as caught:
            self.call.to(device, keep)(function)
        assert caught.type is self.error
        self.message.assert_expected(str(caught.value))


@dataclass
class Record:
    name: str
    reference: Callable
    make_bad_calls: Callable[[], Iterable[BadCall]]
    make_edges: Callable[[], Iterable[Call]] = tuple  # sizes round vector and thread boundaries

    def __str__(self):
        return self.name

    @property
    def facts(self):
        return registry.OPS[self.name]

    @property
    def op(self):
        return self.facts.overload

    @property
    def function(self):
        return getattr(torch_cann_ops, self.name)

    @property
    def is_opaque(self):
        return isinstance(self.facts, registry.OpaqueOp)

    @property
    def may_stay_on_cpu(self):
        """Positions of arguments."""
        names = [argument.name for argument in self.op._schema.arguments]
        return tuple(map(names.index, self.facts.index_args))

    @property
    def differentiable(self):
        """Positions of arguments."""
        formulas = self.facts.derivative
        has_one = formulas and formulas is not Constant and not issubclass(formulas, Refusal)
        return tuple(range(formulas.operands)) if has_one else ()

    def samples(self):
        torch.manual_seed(0)
        return [Call(*call.args, **call.kwargs) for call in self.facts.samples()]

    def edges(self):
        torch.manual_seed(1)
        hard = (case.call for case in self.facts.hard_cases())
        for call in itertools.chain(hard, self.make_edges()):
            yield Call(*call.args, **call.kwargs)

    def bad_calls(self):
        return list(self.make_bad_calls())

    def check(self, call, result, expected=None, where=""):
        """Assert that `result` is what the contract promises for a call with CPU arguments."""
        note = f"{self.name}{call} {where}"
        expected = call(self.reference) if expected is None else expected
        assert all(tensor.is_contiguous() for tensor in as_list(result)), note
        assert_same_bits(result, expected, nan_payloads=self.facts.copies_bits, note=note)
