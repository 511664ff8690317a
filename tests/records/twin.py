"""The test record of a plain op, whose arguments and results may nest."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import torch
from torch.utils._pytree import tree_leaves, tree_map

from tests.tensors import FLOATS, assert_same_bits, move
from torch_cann_ops.routing import chips
from torch_cann_ops.samples.tolerance import EXACT

from .base import BadCall, Call, Record


def tensors_of(value):
    value = (value.args, value.kwargs) if isinstance(value, Call) else value
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def mapped(function, call):
    """The call with `function` applied to each of its tensors."""
    args, kwargs = tree_map(
        lambda leaf: function(leaf) if isinstance(leaf, torch.Tensor) else leaf,
        (call.args, call.kwargs),
    )
    return Call(*args, **kwargs)


def copied(call, device="cpu"):
    """The call on new memory, with the same strides."""

    def copy(tensor):
        storage = tensor.untyped_storage().clone()
        clone = tensor.new_empty(0).set_(
            storage, tensor.storage_offset(), tensor.shape, tensor.stride()
        )
        return clone if device == "cpu" else move(clone, device)

    return mapped(copy, call)


def widened(call):
    return mapped(lambda x: x.double().clone() if x.dtype in FLOATS else x.clone(), call)


@dataclass
class Twin(Record):
    """`reference` gives float64 values, or the very bits for an exact op.

    For an op that works in place, it gives what each positional tensor holds afterwards.
    """

    # From the arguments. By default a float result has the dtype of the first tensor.
    result_dtypes: Callable | None = None
    # Bad calls that only the tensors' values give away, so that Meta cannot refuse them.
    make_bad_values: Callable[[], Iterable[BadCall]] = tuple
    # Those of "gradient", "forward mode", "vmap", "compile", "export" and "DTensor" that it lacks.
    lacks: Collection[str] = ()
    # From a call, the results that torch_npu's Meta kernel describes otherwise than its NPU kernel.
    wrong_in_torch_npu_meta: Callable[[Call], Collection[int]] = lambda _: ()

    @property
    def op(self):
        return self.facts.overload.overloadpacket

    @property
    def in_place(self):
        return self.facts.overload._schema.is_mutable

    def constants_of(self, call):
        """By name, the call's tensors that must not require grad on a card."""
        given = self.facts.bind(call.args, call.kwargs)
        return {name: given[name] for name in self.facts.card_constants if given[name] is not None}

    def run(self, function, call):
        """The tensors that a call gives, or that it writes to."""
        result = call(function)
        return tensors_of(call.args if self.in_place else result)

    def check_limit(self, call, refusing, taking, reason):
        """One chip refuses the call for that reason, and the other, unless it is None, takes it."""

        def route(soc):
            return self.facts.route(chips.named(soc), *call.args, **call.kwargs)

        assert route(refusing).engine == "refused"
        assert reason in route(refusing).reason
        assert taking is None or route(taking).engine == "ai_core"

    def expected(self, call):
        return tensors_of(copied(call)(self.reference))

    def check(self, call, results, expected=None, where=""):
        assert self.in_place or all(y.is_contiguous() for y in results), f"{self}{call} {where}"
        self.compare(call, results, expected, where)

    def compare(self, call, results, expected=None, where=""):
        note, tolerance = f"{self}{call} {where}", self.facts.tolerance
        expected = self.expected(call) if expected is None else expected
        if tolerance == EXACT:
            assert_same_bits(results, expected, note=note)
            return
        operand = tensors_of(call)[0].dtype
        usual = [operand if exact.is_floating_point() else exact.dtype for exact in expected]
        dtypes = [*call(self.result_dtypes)] if self.result_dtypes else usual
        assert [(y.dtype, y.shape) for y in results] == [
            (dtype, exact.shape) for dtype, exact in zip(dtypes, expected, strict=True)
        ], note
        for position, (y, exact) in enumerate(zip(results, expected, strict=True)):
            y = y.detach().cpu()
            wrong = tolerance.exceeded(y, exact, operand)
            assert not wrong.any(), f"{note} result {position}: {y[wrong]}, not {exact[wrong]}"
