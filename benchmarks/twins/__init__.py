"""Each twin's time beside the usual PyTorch spelling. Every module here with `CASES` is found."""

from collections.abc import Callable
from typing import NamedTuple

from ..peers import Run


class Case(NamedTuple):
    name: str  # the twin's, then the model's sizes
    # From a count of tokens, the twin's call and the spelling at the same precision. Both return
    # the same tensors.
    make: Callable[[int], tuple[Run, Run]]
    tokens: int = 2048  # Growth is measured from a tenth of these.
    error: float = 0.02  # how far the two may differ, in the norm of the spelling's result
