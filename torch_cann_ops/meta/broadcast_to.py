from collections.abc import Sequence

from torch import Tensor

from .common import Shape, allocate, check_tensor, known, remembered, require


def check(x: Tensor, shape: Sequence[int]) -> Shape:
    """The result's shape, with each -1 resolved."""
    check_tensor("broadcast_to", "x", x)
    return _infer(x.shape, tuple(shape))


@remembered
def _infer(x_shape: Shape, shape: Shape) -> Shape:
    new_dims = len(shape) - len(x_shape)
    if new_dims < 0:
        raise RuntimeError(
            f"broadcast_to: shape is {list(shape)}, but must have at least as many dims as x, "
            f"whose shape is {list(x_shape)}"
        )

    def resolve(position: int, have: int) -> int:
        want = shape[position]
        if known(want == -1):
            return have
        require(
            want >= 0,
            lambda: f"broadcast_to: shape[{position}] is {want}, but must be -1 or non-negative",
        )
        require(
            (have == want) | (have == 1),
            lambda: (
                f"broadcast_to: shape[{position}] is {want}, but must be {have} or -1: x has shape "
                f"{list(x_shape)}, and only a dim of length 1 can be broadcast"
            ),
        )
        return want

    return tuple(resolve(*dim) for dim in enumerate([1] * new_dims + [*x_shape]))


def rule(x: Tensor, shape: Sequence[int]) -> Tensor:
    return allocate("broadcast_to", x, check(x, shape), x.dtype)
