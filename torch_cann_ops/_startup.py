"""Imports torch, and explains the failure when a torch_npu that cannot load takes it down.

The command ``run`` needs no torch, and leaves before that.
"""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator

#: Set in a command that had to start again, so that it can tell its own doing from the user's.
RESTARTED = "_TORCH_CANN_OPS_RESTARTED"


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Defining the ops makes no garbage, but would set off a full scan of torch's objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _is_command_line() -> bool:
    """Whether ``python -m torch_cann_ops`` is importing the package to find its ``__main__``."""
    return sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] in (
        "torch_cann_ops",
        "-mtorch_cann_ops",
    )


if _is_command_line() and sys.argv[1:2] == ["run"]:
    # Python imports the package before its `__main__`, and torch would add seconds to each command.
    from .cli import run

    sys.exit(run.main(sys.argv[2:]))

try:
    import torch  # noqa: F401
except RuntimeError as error:
    if "backend extension: torch_npu" not in str(error):
        raise
    if _is_command_line():
        # A process cannot import torch twice, so start again, this time without torch_npu.
        environment = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", RESTARTED: "1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
    raise ImportError(
        f"`import torch` fails because torch_npu is installed and cannot load: {error.__cause__}. "
        "Usually CANN is missing, or its set_env.sh has not been sourced. Without an NPU, "
        "uninstall torch_npu or set TORCH_DEVICE_BACKEND_AUTOLOAD=0. "
        "`python -m torch_cann_ops doctor` says more."
    ) from error
