from torch import Tensor

from .common import FLOAT_DTYPES, check_tensor, require


def check_swiglu(input: Tensor, dim: int) -> None:
    _check_halves("swiglu", input, dim)


def check_geglu(input: Tensor, dim: int, approximate: int, activate_left: bool) -> None:
    _check_halves("geglu", input, dim)
    if approximate not in (0, 1):
        raise RuntimeError(f"geglu: approximate is {approximate}, but must be 0 (erf) or 1 (tanh)")


def _check_halves(op: str, input: Tensor, dim: int) -> None:
    check_tensor(op, "input", input, FLOAT_DTYPES)
    shape = [*input.shape]
    if not -len(shape) <= dim < len(shape):
        raise IndexError(f"{op}: dim is {dim}, but must be a dim of input, whose shape is {shape}")
    require(
        shape[dim] % 2 == 0,
        lambda: f"{op}: input has shape {shape}, but the length of dim {dim} must be even",
    )
