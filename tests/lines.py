"""The site that a route gives for a line of a test."""

import inspect
import os


def here(offset=0):
    """`file:line` of the caller, or of a line that many below it."""
    frame = inspect.currentframe().f_back
    return f"{os.path.relpath(frame.f_code.co_filename)}:{frame.f_lineno + offset}"
