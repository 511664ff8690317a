"""Makes up the plain call of an op: contiguous square tensors, and default options."""

from typing import Any

import torch

from ..._torch_private import Op, overloads_of
from .operands import dense
from .schemas import Packet, Parameter, schema_of

_SIZE = 32

#: Composites that people name, but whose operands are not square, and the op that does their work.
_WORKERS = {
    "batch_norm": "native_batch_norm",
    "conv1d": "convolution",
    "conv2d": "convolution",
    "conv3d": "convolution",
    "conv_transpose1d": "convolution",
    "conv_transpose2d": "convolution",
    "conv_transpose3d": "convolution",
    "cross_entropy_loss": "_log_softmax",
    "dropout": "native_dropout",
    "einsum": "bmm",
    "embedding_bag": "_embedding_bag",
    "grid_sampler": "grid_sampler_2d",
    "group_norm": "native_group_norm",
    "instance_norm": "native_batch_norm",
    "item": "_local_scalar_dense",
    "layer_norm": "native_layer_norm",
    "max_pool1d": "max_pool2d_with_indices",
    "max_pool2d": "max_pool2d_with_indices",
    "max_pool3d": "max_pool3d_with_indices",
    "nll_loss": "nll_loss_forward",
    "nll_loss_nd": "nll_loss_forward",
    "outer": "mul",
    "pad": "constant_pad_nd",
    "prelu": "_prelu_kernel",
    "rms_norm": "mean",
    "tile": "repeat",
    "to": "_to_copy",
}
_PREFERRED_OVERLOADS = ("Tensor", "default", "self", "int", "src", "Tensor_Tensor", "self_Tensor")
#: Where the overload that is named "default" is not what people mean.
_OVERLOADS = {
    "where": "self",
    "repeat_interleave": "self_Tensor",
    "clamp": "default",
    "bernoulli_": "float",
}
_OPERAND_DTYPES = {
    **dict.fromkeys(("index", "indices", "repeats", "offsets"), torch.int64),
    **dict.fromkeys(("mask", "condition"), torch.bool),
}
_BY_NAME = {
    "dim": -1,
    "reduce": "sum",
    "min": 0,
    "start": 0,
    "length": 1,
    "offs": dense(torch.int32, [2]),
}
_BY_TYPE = {"int": 2, "SymInt": 2, "float": 0.5, "number": 2, "bool": False}


def choose_overload(op: Op | Packet) -> Op:
    """The op that stands for it."""
    name = schema_of(overloads_of(op)[0]).name.partition("::")[2]
    if name in _WORKERS:
        return choose_overload(getattr(torch.ops.aten, _WORKERS[name]))
    # A packet also holds TorchScript's overloads for numbers and lists, which have no kernels.
    candidates = [each for each in overloads_of(op) if schema_of(each).has_kernels]
    by_name = {schema_of(each).rule_names[0].partition(".")[2]: each for each in candidates}
    preferred = (_OVERLOADS.get(name), *_PREFERRED_OVERLOADS)
    first = (candidates or overloads_of(op))[0]
    return next((by_name[each] for each in preferred if each in by_name), first)


def _argument(parameter: Parameter, dtype: torch.dtype, is_factory: bool) -> Any:
    name, kind = parameter.name, parameter.type
    if name == "dtype" and (is_factory or parameter.required):
        return dtype
    if not parameter.required and name not in ("min", "offs"):
        return parameter.default
    if "Tensor" in kind:
        if kind.startswith("Optional"):
            return _BY_NAME.get(name) if name == "offs" else None
        shape = [_SIZE] if name in ("indices", "repeats") else [_SIZE, _SIZE]
        operand = dense(_OPERAND_DTYPES.get(name, dtype), shape)
        return [operand] if kind.startswith("List") else operand
    if "List" in kind:
        return [-1] if name in ("dim", "dims") else [_SIZE, _SIZE]
    return _BY_NAME.get(name, _BY_TYPE.get(kind))


def plain_arguments(op: Op, dtype: torch.dtype) -> dict[str, Any]:
    parameters = schema_of(op).parameters
    is_factory = not any("Tensor" in p.type and not p.is_out for p in parameters)
    return {parameter.name: _argument(parameter, dtype, is_factory) for parameter in parameters}
