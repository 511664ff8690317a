"""Runs a command as our child, so that to its caller it is as if we were not there."""

import ctypes
import os
import queue
import resource
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

_PASSED_ON = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2),
)
_PR_SET_PDEATHSIG = 1


def run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The command's exit status, or minus the signal that ended it.

    It shares our files and our process group, so the terminal and job control work as ever.
    """
    received: queue.SimpleQueue[int] = queue.SimpleQueue()
    # What our caller ignores, as nohup does, the command must inherit as ignored.
    caught = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {
        number: signal.signal(number, lambda number, _: received.put(number))
        for number in (*caught, signal.SIGCHLD)
    }
    witness = _Witness()
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=_die_with_us)
        while (status := child.poll()) is None:
            number = received.get()
            if number != signal.SIGCHLD and not witness.received(number):
                child.send_signal(number)
        return status
    finally:
        witness.dismiss()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def pass_on(status: int) -> int:
    """Our own exit status. If a signal ended the command, it ends this process too."""
    if status >= 0:
        return status
    _forbid_core_file()
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
    return 128 - status  # the first process of a container survives its own signals


class _Witness:
    """An idle process in our group, which tells whether a signal was sent to the whole group.

    Ctrl-C is, and so are the signals of ``timeout`` and Jupyter. The command then has its own
    copy, and a second one would interrupt its clean-up.
    """

    def __init__(self) -> None:
        # Kept until asked about, since we may first handle another signal that came with it.
        self._endings: set[int] = set()
        self._start()

    def received(self, number: int) -> bool:
        self._endings.add(self.dismiss())
        self._start()
        seen = -number in self._endings
        self._endings.discard(-number)
        return seen

    def dismiss(self) -> int:
        self._process.communicate()
        return self._process.returncode

    def _start(self) -> None:
        self._process = subprocess.Popen(
            ["cat"],
            env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=_forbid_core_file,
        )


def _die_with_us() -> None:
    """SIGKILL cannot be caught and passed on, but Linux will do that for us."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _forbid_core_file() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
