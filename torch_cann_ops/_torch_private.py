"""Every use of a private PyTorch API, so that a new release has one file to check."""

from collections.abc import Callable

import torch
from torch._subclasses.fake_tensor import FakeTensor


def is_fake(tensor: torch.Tensor) -> bool:
    """Whether the tensor is a tracer's placeholder, which has no values."""
    return isinstance(tensor, FakeTensor)


def check_symbolic(
    condition: bool | torch.SymBool, message: Callable[[], str], error: type[Exception]
) -> None:
    """Guard on the condition, or defer it to run time if it depends on a tensor's values."""
    torch._check_with(error, condition, message)
