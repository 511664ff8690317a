from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .common import FLOAT_DTYPES, check_device, check_tensor, either, require
from .products import require_rank

OP = "transpose_batchmatmul"
#: Those that CANN takes, the default first.
PERMUTATIONS = {
    "perm_x1": ([0, 1, 2], [1, 0, 2]),
    "perm_x2": ([0, 1, 2], [0, 2, 1]),
    "perm_y": ([1, 0, 2],),
}


def permutation(name: str, given: Sequence[int] | None) -> list[int]:
    taken = PERMUTATIONS[name]
    if given is not None and [*given] not in taken:
        raise RuntimeError(f"{OP}: {name} is {[*given]}, but must be {either(taken)}")
    return taken[0] if given is None else [*given]


def check(input: Tensor, weight: Tensor, batch_split_factor: int | None, **options: Any) -> None:
    check_tensor(OP, "input", input, FLOAT_DTYPES)
    check_tensor(OP, "weight", weight, (input.dtype,))
    check_device(OP, "weight", weight, input)
    require_rank(OP, "input", input, 3, "3-d")
    require_rank(OP, "weight", weight, 3, "3-d")
    perm_x1, perm_x2, _ = (permutation(name, options[name]) for name in PERMUTATIONS)
    left, right = [input.shape[dim] for dim in perm_x1], [weight.shape[dim] for dim in perm_x2]

    def mismatch() -> str:
        return (
            f"{OP}: once permuted, input and weight have shapes {left} and {right}, but must be "
            "[B, M, K] and [B, K, N]"
        )

    require(left[0] == right[0], mismatch)
    require(left[2] == right[1], mismatch)
    parts = 1 if batch_split_factor is None else batch_split_factor
    require(
        parts > 0 and left[0] % parts == 0,
        lambda: f"{OP}: batch_split_factor is {parts}, but must divide the batch, {left[0]}",
    )
