from torch import Tensor

from .common import FLOAT_DTYPES, check_tensor, require


def check_swiglu(input: Tensor, dim: int) -> None:
    _check_halves("swiglu", input, dim)


def _check_halves(op: str, input: Tensor, dim: int) -> None:
    check_tensor(op, "input", input, FLOAT_DTYPES)
    shape = [*input.shape]
    if not -len(shape) <= dim < len(shape):
        raise IndexError(f"{op}: dim is {dim}, but must be a dim of input, whose shape is {shape}")
    require(
        shape[dim] % 2 == 0,
        lambda: f"{op}: input has shape {shape}, but the length of dim {dim} must be even",
    )
