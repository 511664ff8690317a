"""A stand-in for CANN's shared libraries, on which the real torch_npu runs without an NPU.

`environment` prepares a process for it. The other names work inside such a process. Importing
this package imports neither torch nor torch_npu. README.md says what the stand-in proves.
"""

from .installation import environment, is_active, soc, unavailable_reason, unsupported_reason
from .probes import (
    POISON,
    Cast,
    Handles,
    Launch,
    Recording,
    dead_handle_uses,
    inject_failure,
    open_handles,
    record,
)

__all__ = [
    "POISON",
    "Cast",
    "Handles",
    "Launch",
    "Recording",
    "dead_handle_uses",
    "environment",
    "inject_failure",
    "is_active",
    "open_handles",
    "record",
    "soc",
    "unavailable_reason",
    "unsupported_reason",
]
