"""Turning the records' samples into functions of their tensors."""

import pytest
import torch

from tests.records import OPAQUE, Call
from tests.tensors import FLOATS, as_list, move, random_values

DIFFERENTIABLE = [record for record in OPAQUE if record.differentiable]
each_op = pytest.mark.parametrize("record", OPAQUE, ids=str)
each_differentiable_op = pytest.mark.parametrize("record", DIFFERENTIABLE, ids=str)


def tensor_positions(call):
    return [position for position, arg in enumerate(call.args) if isinstance(arg, torch.Tensor)]


def replace(call, positions, values):
    changes = dict(zip(positions, values, strict=True))
    return Call(*(changes.get(*item) for item in enumerate(call.args)), **call.kwargs)


def bind(function, call, positions):
    """A function of the arguments at `positions` that returns a tuple, and those arguments."""

    def bound(*values):
        return tuple(as_list(replace(call, positions, values)(function)))

    return bound, tuple(call.args[position] for position in positions)


def spread(calls, count):
    """At most `count` of the calls, evenly spaced."""
    return calls[:: -(-len(calls) // count)]


def float_samples(record):
    """The samples whose differentiable arguments are real, with any wild values replaced."""

    def tame(tensor):
        return tensor if (tensor.abs() < 100).all() else random_values(tensor.shape, tensor.dtype)

    positions = record.differentiable
    return [
        replace(call, positions, [tame(call.args[p]) for p in positions])
        for call in record.samples()
        if all(call.args[p].dtype in FLOATS for p in positions)
    ]


def in_float64(record, call):
    operands = [call.args[position].double() for position in record.differentiable]
    call = replace(call, record.differentiable, operands)
    return Call(*call.args, **{k: v for k, v in call.kwargs.items() if k != "out_dtype"})


def smooth_samples(record, count):
    """Samples for finite differences: float64, and with no elements that share memory."""
    calls = [in_float64(record, call) for call in spread(float_samples(record), count)]
    positions = record.differentiable
    return [replace(call, positions, [call.args[p].clone() for p in positions]) for call in calls]


def weights_like(tensors, seed=0):
    """Reproducible multiples of 1/8, which every float dtype holds exactly."""
    generator = torch.Generator().manual_seed(seed)
    values = [torch.randint(-16, 17, t.shape, generator=generator) / 8 for t in tensors]
    return tuple(move(v.to(t.dtype), t.device) for v, t in zip(values, tensors, strict=True))


def gradients(function, operands, order=1):
    """The gradient of a weighted sum of the results; for order 2, that of its own weighted sum."""
    inputs = [operand.detach().requires_grad_() for operand in operands]
    results = function(*inputs)
    if order == 1:
        return torch.autograd.grad(results, inputs, weights_like(results))
    weights = [weight.requires_grad_() for weight in weights_like(results)]
    first = torch.autograd.grad(results, inputs, weights, create_graph=True)
    second = torch.autograd.grad(
        first, [*inputs, *weights], weights_like(first, seed=1), allow_unused=True
    )
    return [grad for grad in second if grad is not None]
