"""Where each call runs on each Ascend chip. Never imports torch_npu."""

from .auditing import Report, audit
from .explaining import explain
from .routes import Route
from .slow_paths import SlowPathError, SlowPathWarning

__all__ = ["Report", "Route", "SlowPathError", "SlowPathWarning", "audit", "explain"]
