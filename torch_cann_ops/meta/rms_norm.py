import torch
from torch import Tensor

from .common import FLOAT_DTYPES, check_device, check_tensor, require


def check(input: Tensor, gamma: Tensor, epsilon: float) -> None:
    check_tensor("rms_norm", "input", input, FLOAT_DTYPES)
    check_tensor("rms_norm", "gamma", gamma, dict.fromkeys((input.dtype, torch.float32)))
    check_rows("rms_norm", "input", input, gamma, epsilon)


def check_rows(op: str, name: str, x: Tensor, gamma: Tensor, epsilon: float) -> None:
    check_device(op, "gamma", gamma, x)
    shape, row = [*x.shape], [*gamma.shape]

    def mismatch() -> str:
        return (
            f"{op}: gamma has shape {row}, but must have that of one or more last dims of "
            f"{name}, whose shape is {shape}"
        )

    require(1 <= len(row) <= len(shape), mismatch)
    for length, wanted in zip(row, shape[-len(row) :], strict=True):
        require(length == wanted, mismatch)
        require(length > 0, lambda: f"{op}: gamma has shape {row}, but must not be empty")
    require(epsilon >= 0, lambda: f"{op}: epsilon is {epsilon}, but must be at least 0")
