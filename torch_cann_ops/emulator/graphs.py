"""``torch.npu.graph``: captures calls, and makes them again on the same memory."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..routing import sites
from . import _native, routes
from .calls import Call

__all__ = [
    "NPUGraph",
    "graph",
    "graph_pool_handle",
    "graph_task_group_begin",
    "graph_task_group_end",
    "graph_task_update_begin",
    "graph_task_update_end",
    "is_current_stream_capturing",
]

Step = Callable[[], object]

_pools = itertools.count(1)
_steps: list[Step] = []  # Those of the capture in progress.
_group_start: int | None = None
_updated: "TaskGroup | None" = None


def is_current_stream_capturing() -> bool:
    return _native.is_capturing()


def graph_pool_handle() -> tuple[int, int]:
    """A token for graphs that share memory on a card. Here each keeps its own."""
    return 0, next(_pools)


def run_or_capture(step: Step) -> None:
    """For work on the device that is not an op's call, such as a collective."""
    if _native.is_capturing():
        _steps.append(step)
    else:
        step()


def set_generator(generator: torch.Generator, seed: int, offset: int) -> None:
    """A graph draws from wherever its generator then is, so it holds only the offset's change."""
    if _native.is_capturing():
        if seed != generator.initial_seed():
            raise RuntimeError(
                f"Cannot change the seed from {generator.initial_seed()} to {seed} while a graph "
                "is being captured."
            )
        change = offset - generator.get_offset()
        _steps.append(lambda: generator.set_offset(generator.get_offset() + change))
    generator.manual_seed(seed).set_offset(offset)


class NPUGraph:
    def __init__(self) -> None:
        self._generators = list(map(_native.default_generator, range(_native.device_count())))
        self._offsets: list[int] = []  # Of those generators, before the capture.
        self._steps: list[Step] | None = None
        self._capturing: list[Step] | None = None
        self._pool = graph_pool_handle()

    def capture_begin(
        self, pool: tuple[int, int] | None = None, capture_error_mode: str = "global"
    ) -> None:
        if self._steps is not None:
            raise RuntimeError(
                "This NPUGraph already owns a captured graph. Call reset(), or make a new one."
            )
        if _native.current_stream(-1) == 0:
            raise RuntimeError(
                "NPU graphs must be captured on a non-default stream. torch.npu.graph sets one."
            )
        self._capturing = _begin()
        self._offsets = [generator.get_offset() for generator in self._generators]
        self._pool = pool or self._pool

    def capture_end(self) -> None:
        if self._capturing is None:
            raise RuntimeError("NPUGraph.capture_end was called without capture_begin.")
        _end()
        for generator, offset in zip(self._generators, self._offsets, strict=False):
            generator.set_offset(offset)
        self._steps, self._capturing = self._capturing, None

    def register_generator_state(self, generator: torch.Generator) -> None:
        self._generators.append(generator)

    def replay(self) -> None:
        if self._steps is None:
            raise RuntimeError("Called NPUGraph::replay without a preceding successful capture.")
        if _native.is_capturing():
            raise RuntimeError("Cannot replay a graph while one is being captured.")
        with routes.replaying():
            for step in self._steps:
                step()

    def reset(self) -> None:
        self._steps = None

    def pool(self) -> tuple[int, int]:
        return self._pool

    def update(self, cpu_update_input: object) -> None:
        raise NotImplementedError(
            "The emulated card lacks NPUGraph.update. It has graph_task_update_begin and _end."
        )


@contextlib.contextmanager
def graph(
    npu_graph: NPUGraph,
    pool: tuple[int, int] | None = None,
    stream: torch.Stream | None = None,
    auto_dispatch_capture: bool = False,
    capture_error_mode: str = "global",
) -> Iterator[None]:
    """Capture the block's calls. As on a card, they have no effect until ``replay``."""
    with stream or torch.Stream("npu"):
        npu_graph.capture_begin(pool, capture_error_mode)
        try:
            yield
        except BaseException:
            npu_graph.capture_end()
            npu_graph.reset()
            raise
        npu_graph.capture_end()


class TaskGroup:
    """Some of a graph's calls, which can be replaced after capture."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps

    def __call__(self) -> None:
        for step in self.steps:
            step()


def graph_task_group_begin(stream: torch.Stream) -> None:
    global _group_start
    if not _native.is_capturing() or _group_start is not None:
        raise RuntimeError("graph_task_group_begin needs a capture, and no open task group.")
    _group_start = len(_steps)


def graph_task_group_end(stream: torch.Stream) -> TaskGroup:
    global _group_start
    if _group_start is None:
        raise RuntimeError("graph_task_group_end was called without graph_task_group_begin.")
    group = TaskGroup(_steps[_group_start:])
    _steps[_group_start:], _group_start = [group], None
    return group


def graph_task_update_begin(stream: torch.Stream, handle: TaskGroup) -> None:
    global _updated
    _begin()
    _updated = handle


def graph_task_update_end(stream: torch.Stream) -> None:
    global _updated
    if _updated is None:
        raise RuntimeError("graph_task_update_end was called without graph_task_update_begin.")
    _updated.steps, _updated = _steps, None
    _end()


def _begin() -> list[Step]:
    global _steps
    steps: list[Step] = []
    _native.begin_capture(_refuse_wait, steps)
    _steps = steps
    return steps


def _end() -> None:
    global _steps, _group_start
    _native.end_capture()
    _steps, _group_start = [], None


def _refuse_wait(op: str, overload: str, values: list[Any] | None) -> None:
    route = None if values is None else Call(op, overload, values).route(routes.watcher.chip)
    if values is None or (route and route.waits):
        spelling = " (.item(), or a tensor used as a number)" * (op == "aten::_local_scalar_dense")
        raise RuntimeError(
            f"{op}{spelling} at {sites.caller() or 'an unknown line'} makes the host wait for the "
            "device, which is not allowed while a graph is being captured. Move it out of the "
            "capture, or keep its operands and its result on the device."
        )
