from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pytest
import torch
from expecttest import Expect

import torch_cann_ops
from tests.tensors import as_list, assert_same_bits, move


class Call:
    """The arguments of one call."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def __call__(self, function):
        return function(*self.args, **self.kwargs)

    def __repr__(self):
        def show(arg):
            if not isinstance(arg, torch.Tensor) or arg.layout != torch.strided or arg.is_nested:
                return repr(arg)
            return f"{arg.dtype}{list(arg.shape)} strides {arg.stride()}"

        words = [*map(show, self.args), *(f"{k}={show(v)}" for k, v in self.kwargs.items())]
        return f"({', '.join(words)})"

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
    reference: Callable
    make_samples: Callable[[], Iterable[Call]]  # small: every kind of argument and layout
    make_edges: Callable[[], Iterable[Call]]  # many: sizes round vector and thread boundaries
    make_bad_calls: Callable[[], Iterable[BadCall]]
    copies_bits: bool = False  # NaN payloads included
    differentiable: tuple[int, ...] = ()  # positions of arguments
    may_stay_on_cpu: tuple[int, ...] = ()  # positions of arguments

    def __str__(self):
        return self.name

    @property
    def op(self):
        return getattr(torch.ops.cann, self.name).default

    @property
    def function(self):
        return getattr(torch_cann_ops, self.name)

    def samples(self):
        torch.manual_seed(0)
        return list(self.make_samples())

    def edges(self):
        torch.manual_seed(1)
        yield from self.make_edges()

    def bad_calls(self):
        return list(self.make_bad_calls())

    def check(self, call, result, expected=None, where=""):
        """Assert that `result` is what the contract promises for a call with CPU arguments."""
        note = f"{self.name}{call} {where}"
        expected = call(self.reference) if expected is None else expected
        assert all(tensor.is_contiguous() for tensor in as_list(result)), note
        assert_same_bits(result, expected, nan_payloads=self.copies_bits, note=note)
