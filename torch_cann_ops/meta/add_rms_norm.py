from torch import Tensor

from .common import FLOAT_DTYPES, check_device, check_tensor, require
from .rms_norm import check_rows


def check(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> None:
    op = "add_rms_norm"
    check_tensor(op, "x1", x1, FLOAT_DTYPES)
    check_tensor(op, "x2", x2, [x1.dtype])
    check_tensor(op, "gamma", gamma, [x1.dtype])
    check_device(op, "x2", x2, x1)
    require(
        x2.shape == x1.shape,
        lambda: f"{op}: x2 has shape {[*x2.shape]}, but must have x1's, {[*x1.shape]}",
    )
    check_rows(op, "x1", x1, gamma, epsilon)
