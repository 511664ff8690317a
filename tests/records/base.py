import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pytest
import torch
from expecttest import Expect

import torch_cann_ops
from tests.tensors import as_list, assert_same_bits, move
from torch_cann_ops import registry
from torch_cann_ops._torch_private import tensor_arguments
from torch_cann_ops.samples import calls
from torch_cann_ops.transforms.autograd import Constant, Refusal


class Call(calls.Call):
    def to(self, device, keep=()):
        """The call with its tensors on a device, except for the positions in `keep`."""
        args = (
            move(arg, device) if isinstance(arg, torch.Tensor) and position not in keep else arg
            for position, arg in enumerate(self.args)
        )
        return Call(*args, **self.kwargs)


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
    reference: Callable  # the bits of an opaque op, and the float64 values of a plain one
    make_bad_calls: Callable[[], Iterable[BadCall]]
    make_edges: Callable[[], Iterable[Call]] = tuple  # sizes round vector and thread boundaries
    result_dtypes: Callable | None = None  # of a plain op, from its arguments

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
        return tuple(map(names.index, self.facts.index_args)) if self.is_opaque else ()

    @property
    def differentiable(self):
        """Positions of arguments."""
        if not self.is_opaque:
            return tuple(range(len(tensor_arguments(self.op))))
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
        assert all(tensor.is_contiguous() for tensor in as_list(result)), f"{self}{call} {where}"
        self.compare(call, result, expected, where)

    def compare(self, call, result, expected=None, where=""):
        """`check`, for results in any layout."""
        note = f"{self.name}{call} {where}"
        expected = call(self.reference) if expected is None else expected
        if self.is_opaque:
            assert_same_bits(result, expected, nan_payloads=self.facts.copies_bits, note=note)
            return
        assert tuple(tensor.dtype for tensor in as_list(result)) == call(self.result_dtypes), note
        for got, exact in zip(as_list(result), as_list(expected), strict=True):
            info = torch.finfo(got.dtype)
            torch.testing.assert_close(
                got.detach().cpu().double(),
                exact,
                rtol=self.facts.tolerance * min(info.eps, 2**-23) + info.eps / 2,
                atol=info.smallest_normal * info.eps,
                msg=lambda text: f"{text}\n{note}",
            )
