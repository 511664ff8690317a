from torch import Tensor

from .common import (
    FLOAT_DTYPES,
    INDEX_DTYPES,
    check_choice,
    check_device,
    check_tensor,
    require,
    wide_dtypes,
)

OP = "cross_entropy_loss"


def check(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: str,
    label_smoothing: float,
    **_: object,
) -> None:
    check_tensor(OP, "input", input, FLOAT_DTYPES)
    shape = [*input.shape]
    require(
        len(shape) == 2 and shape[1] > 0,
        lambda: f"{OP}: input has shape {shape}, but must be (tokens, classes), with some classes",
    )
    check_tensor(OP, "target", target, INDEX_DTYPES)
    _check_vector("target", target, input, 0)
    if weight is not None:
        check_tensor(OP, "weight", weight, wide_dtypes(input))
        _check_vector("weight", weight, input, 1)
    check_choice(OP, "reduction", reduction, ("mean", "sum", "none"))
    require(
        0 <= label_smoothing <= 1,
        lambda: f"{OP}: label_smoothing is {label_smoothing}, but must be in [0, 1]",
    )


def _check_vector(name: str, vector: Tensor, input: Tensor, dim: int) -> None:
    check_device(OP, name, vector, input)
    require(
        vector.dim() == 1 and vector.shape[0] == input.shape[dim],
        lambda: (
            f"{OP}: {name} has shape {[*vector.shape]}, but must have [{input.shape[dim]}] for an "
            f"input of shape {[*input.shape]}"
        ),
    )
