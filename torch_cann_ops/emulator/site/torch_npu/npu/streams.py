"""Streams and events. Work runs at once and in order, so there is never any to wait for."""

import time
from typing import Any

import torch

from torch_cann_ops.emulator import _native

from .. import _torch_private
from . import utils
from .utils import Device

__all__ = [
    *("Event", "ExternalEvent", "Stream", "StreamContext"),
    *("current_stream", "default_stream", "set_stream", "stream"),
]


class Stream(torch.Stream):
    def __new__(cls, device: Device = None, priority: int = 0, **identity: int) -> "Stream":
        where = {"device": torch.device("npu", utils._existing_index(device)), "priority": priority}
        return super().__new__(cls, **(identity or where))

    @property
    def npu_stream(self) -> int:
        """Stands for CANN's handle. It tells streams apart, and is not an address."""
        return (self.device_index + 1) << 32 | self.stream_id

    def record_event(self, event: Any = None) -> Any:
        event = Event() if event is None else event
        event.record(self)
        return event

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Stream device={self.device} npu_stream={self.npu_stream:#x}>"


class Event(torch.Event):
    _is_timed: bool
    _recorded_at: float | None = None

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> "Event":
        if interprocess:
            raise NotImplementedError("Event: the emulated card lacks interprocess=True")
        event = super().__new__(cls, "npu", enable_timing=enable_timing, blocking=blocking)
        event._is_timed = enable_timing
        return event

    def record(self, stream: torch.Stream | None = None) -> None:
        super().record(stream or current_stream())
        self._recorded_at = time.perf_counter() if self._is_timed else None

    def elapsed_time(self, end_event: Any) -> float:
        """Milliseconds on the host's clock. PyTorch's own method refuses a subclass."""
        if self._recorded_at is None or end_event._recorded_at is None:
            raise RuntimeError("Both events must be recorded, and made with enable_timing=True.")
        return float(1000 * (end_event._recorded_at - self._recorded_at))


class ExternalEvent(Event):
    def reset(self, stream: Stream | None = None) -> None:
        """Nothing ever waits on an event, so there is no state to clear."""


def current_stream(device: Device = None) -> Stream:
    index = utils._existing_index(device)
    return _with_id(_native.current_stream(index), index)


def default_stream(device: Device = None) -> Stream:
    return _with_id(0, utils._existing_index(device))


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        utils.set_device(stream.device)
        _native.set_stream(stream.device_index, stream.stream_id)


class StreamContext:
    """Makes a stream, and its device, current for a block. ``None`` changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream
        self._earlier: list[Stream] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._earlier += [current_stream(), current_stream(self.stream.device)]
            set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            set_stream(self._earlier.pop())
            set_stream(self._earlier.pop())


def stream(stream: Stream | None) -> StreamContext:
    return StreamContext(stream)


def _with_id(stream_id: int, index: int) -> Stream:
    return Stream(stream_id=stream_id, device_index=index, device_type=_torch_private.DEVICE_TYPE)
