"""Timing a case beside its peers and its floor, interleaved in one process."""

import collections
import random
import resource
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from . import onnx_peer
from .floor import floors
from .peers import Case, Run

OURS = "torch_cann_ops"
_TURN_SECONDS = 0.03


@dataclass
class Result:
    name: str
    ours: float  # seconds, as are the others
    floor: float
    peers: dict[str, float]
    disagreeing: list[str]  # peers whose answer is wrong, and which are not timed
    faulting: set[str]  # those whom the allocator mostly gave untouched pages, which Linux zeroes

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def speed_up(self) -> float:
        return self.peers[self.best_peer] / self.ours


def _as_bytes(result: object) -> list[bytes]:
    if isinstance(result, (list, tuple)):
        return [data for part in result for data in _as_bytes(part)]
    if isinstance(result, torch.Tensor):
        return [result.reshape(-1).view(torch.uint8).numpy().tobytes()]
    if isinstance(result, (np.ndarray, np.generic)):
        return [result.tobytes()]
    return [onnx_peer.to_bytes(result)]


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _turn(run: Run) -> tuple[float, float]:
    """A call's median time and mean page faults, after one that wakes threads and fills caches."""
    run()
    times: list[float] = []
    faults, stop = _page_faults(), time.perf_counter() + _TURN_SECONDS
    while (start := time.perf_counter()) < stop:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times), (_page_faults() - faults) / len(times)


def interleaved(runs: Sequence[Run], rounds: int) -> list[float]:
    """The median time of each, over turns that they take in a random order."""
    turns: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for who in random.sample(range(len(runs)), len(runs)):
            turns[who].append(_turn(runs[who])[0])
    return [statistics.median(taken) for taken in turns]


def measure(name: str, case: Case, rounds: int, skip: tuple[str, ...] = ()) -> Result:
    expected = _as_bytes((case.like_peers or case.ours)())
    peers = {peer: run for peer, run in case.peers.items() if run and peer not in skip}
    disagreeing = [peer for peer, run in peers.items() if _as_bytes(run()) != expected]
    moves = floors(case.x, sum(map(len, expected)))
    contenders = {OURS: case.ours, **moves}
    contenders |= {peer: run for peer, run in peers.items() if peer not in disagreeing}
    turns: dict[str, list[float]] = {who: [] for who in contenders}
    fresh: collections.Counter[str] = collections.Counter()
    for round_number in range(rounds):
        # In a new order each time, since a turn inherits the caches and the heap of the one before.
        for who in random.sample([*contenders], len(contenders)):
            seconds, faults = _turn(contenders[who])
            turns[who].append(seconds)
            fresh[who] += faults > 1
        if round_number == 1:
            # A peer that is far behind the best needs no finer figure.
            best = min(min(turns[who]) for who in contenders if who in peers)
            behind = [who for who in contenders if who in peers and min(turns[who]) > 3 * best]
            contenders = {who: run for who, run in contenders.items() if who not in behind}
    times = {who: statistics.median(taken) for who, taken in turns.items()}
    faulting = {who for who, taken in turns.items() if 2 * fresh[who] > len(taken)}
    floor = min(times.pop(way) for way in moves)
    return Result(name, times.pop(OURS), floor, times, disagreeing, faulting)
