"""Marks for the profiler, which measures nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function")


class mstx:
    @staticmethod
    def mark(message: str, stream: Any = None, domain: str = "default") -> None:
        pass

    @staticmethod
    def range_start(message: str, stream: Any = None, domain: str = "default") -> int:
        return 0

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        pass

    @staticmethod
    def mstx_range(
        message: str, stream: Any = None, domain: str = "default"
    ) -> Callable[[_Function], _Function]:
        return lambda function: function
