"""How the processes of a command tell ``run`` about their calls.

Each has a file in a folder that ``run`` makes. The file starts with counters, which are mapped into
memory, and goes on with a line for each distinct finding: its count, which is rewritten in place,
and its fields. Nothing is buffered, so a process that is killed has lost nothing.
"""

import fcntl
import json
import mmap
import os
import tempfile
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

from .findings import ENGINES, Finding, Results, Site

_VARIABLE = "_TORCH_CANN_OPS_JOURNALS"
_COUNT_WIDTH = 20

#: The counter of each engine that the device's C++ increments, and one for calls that are ignored.
TALLIES = {engine: index for index, engine in enumerate([*ENGINES, None])}
# Python has counters of its own, since it shares no lock with the C++.
_OWN = len(TALLIES)
_UNWRITTEN = 2 * _OWN
_HEADER_BYTES = 8 * (_UNWRITTEN + 1)


class Destination(NamedTuple):
    folder: str
    root: str  # the working directory of `run`, to which sites are relative

    @classmethod
    def inherited(cls) -> "Destination | None":
        """What :meth:`variables` put in the environment. Outside ``run`` there is none."""
        return cls(*json.loads(os.environ[_VARIABLE])) if _VARIABLE in os.environ else None

    def variables(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(self)}


class Journal:
    """One process's file."""

    def __init__(self, folder: str) -> None:
        self._file, _ = tempfile.mkstemp(dir=folder)
        fcntl.lockf(self._file, fcntl.LOCK_EX)  # until this process ends; a fork does not get it
        self._end = os.write(self._file, bytes(_HEADER_BYTES))
        self.counters = memoryview(mmap.mmap(self._file, _HEADER_BYTES)).cast("q")
        self._lines: dict[Hashable, tuple[int, int]] = {}  # each finding's offset and count
        self._lock = threading.RLock()

    def count(self, engine: str) -> None:
        """Count a call that is no finding."""
        with self._lock:
            self.counters[_OWN + TALLIES[engine]] += 1

    def add(self, finding: Finding) -> None:
        key = finding._replace(reason="")  # A reason may quote sizes, of which there is no end.
        with self._lock:
            offset, count = self._lines.get(key, (self._end, 0))
            text = b"%*d" % (_COUNT_WIDTH, count + 1)
            if not count:
                text += f"{json.dumps(finding)}\n".encode()
            try:
                is_written = os.pwrite(self._file, text, offset) == len(text)
            except OSError:
                is_written = False
            if is_written:
                self._lines[key] = offset, count + 1
                self._end = max(self._end, offset + len(text))
            else:  # A full disk must not stop the program.
                self.counters[_UNWRITTEN] += 1
                self.count(finding.engine)


def collect(folder: str, soc: str) -> Results:
    """Merge the journals in a folder."""
    results = Results(soc)
    try:
        journals = [_read(path) for path in Path(folder).iterdir()]
    except OSError as error:
        results.losses.append(f"Findings were lost: {error.filename}: {error.strerror}.")
        return results
    unwritten = sum(_merge(results, content) for content, _ in journals)
    if unwritten:
        results.losses.append(
            f"Some findings were lost: {unwritten:,} could not be written to {folder}."
        )
    if running := sum(is_running for _, is_running in journals):
        results.losses.append(
            f"Some findings may be lost: {running} of the command's processes had not ended."
        )
    return results


def _read(path: Path) -> tuple[bytes, bool]:
    """A journal, and whether its process is still running."""
    with path.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return file.read(), True
        return file.read(), False


def _merge(results: Results, content: bytes) -> int:
    """Add one journal, and return the number of findings that it should have and does not."""
    if len(content) < _HEADER_BYTES:
        return 1
    counters = memoryview(content[:_HEADER_BYTES]).cast("q")
    for engine in ENGINES:
        results.calls[engine] += counters[TALLIES[engine]] + counters[_OWN + TALLIES[engine]]
    *lines, unfinished = content[_HEADER_BYTES:].split(b"\n")
    for line in lines:
        finding, count = _finding(json.loads(line[_COUNT_WIDTH:])), int(line[:_COUNT_WIDTH])
        results.findings[finding] += count
        results.calls[finding.engine] += count
    return counters[_UNWRITTEN] or int(bool(unfinished))


def _finding(fields: list[Any]) -> Finding:
    values: list[Any] = [Site(*field) if isinstance(field, list) else field for field in fields]
    return Finding(*values)
