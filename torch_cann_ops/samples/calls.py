"""The form of a sample."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Call:
    """The arguments of one call."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    def __call__(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)

    def __repr__(self) -> str:
        named = (f"{name}={_show(value)}" for name, value in self.kwargs.items())
        return f"({', '.join([*map(_show, self.args), *named])})"


class Question(NamedTuple):
    """Something that CANN's source leaves open, and that a case settles on a card."""

    text: str
    expect_no_on: Collection[str] = ()  # the architectures on which the manual allows a "no"
    output: int = 0  # the result that may then differ


class Case(NamedTuple):
    about: str
    call: Call
    asks: Question | None = None


def _show(value: object) -> str:
    if isinstance(value, list) and value and isinstance(value[0], Tensor):
        return f"[{', '.join(map(_show, value))}]"
    if not isinstance(value, Tensor) or value.layout != torch.strided or value.is_nested:
        return repr(value)
    layout = "" if value.is_contiguous() else f" strides {value.stride()}"
    return f"{value.dtype}{list(value.shape)}{layout}".removeprefix("torch.")
