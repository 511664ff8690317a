"""Finds the line of the program from which an op was called."""

import enum
import functools
import os
import re
import sys
import sysconfig
import threading
import weakref
from collections.abc import Sequence
from types import FrameType
from typing import NamedTuple

import torch

from .. import _torch_private as private
from ..reports.findings import Site

_MAX_FORWARD_CALLS = 8192


def _folder(path: str) -> str:
    return os.path.join(os.path.abspath(path), "")


_TORCH = _folder(os.path.dirname(torch.__file__))
_OURS = _folder(os.path.dirname(os.path.dirname(__file__)))
_PYTHON = tuple(_folder(sysconfig.get_path(name)) for name in ("stdlib", "scripts"))
_GRAPH = "<eval_with_key>"  # how the file name of a traced graph's code starts
_INTERPRET_NODE = torch.fx.Interpreter.run_node.__code__


class Origin(NamedTuple):
    site: Site | None = None  # the nearest line outside Python, torch, torch_npu and this package
    caller: Site | None = None  # the user's nearest line, if `site` is inside a library


class _Owner(enum.Enum):
    FRAMEWORK = enum.auto()
    LIBRARY = enum.auto()
    USER = enum.auto()


class _ForwardCalls(threading.local):
    """By autograd's number and name for the node that each made. Each thread numbers its own."""

    def __init__(self) -> None:
        self.origins: dict[tuple[int, str], Origin] = {}


_forward = _ForwardCalls()
_traced = weakref.WeakKeyDictionary[object, dict[int, list[tuple[str, int]]]]()  # by graph and line


def caller() -> str | None:
    """``file:line`` of the nearest caller outside torch and this package, if there is one."""
    site = origin().site
    return None if site is None else str(site)


def origin(root: str | None = None) -> Origin:
    """Where the running op was called, with files relative to ``root`` or the working directory.

    An op that autograd calls has the origin of its forward op, if :func:`note_forward` saw that.
    """
    root = root or _working_directory()
    site = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if site is None and frame.f_code is private.RUN_BACKWARD and (forward := _forward_origin()):
            return forward
        for name, number in _source_lines(frame):
            owner, file = _examine(name, root)
            if owner is _Owner.USER:
                line = file._replace(line=number)
                return Origin(site, line) if site else Origin(line)
            if owner is _Owner.LIBRARY and site is None:
                site = file._replace(line=number)
        frame = frame.f_back
    return Origin(site)


def note_forward(op: str, root: str | None = None) -> None:
    """Remember the origin of the running op, for which autograd may just have made a node."""
    origins = _forward.origins
    if len(origins) >= 2 * _MAX_FORWARD_CALLS:
        origins = _forward.origins = dict([*origins.items()][_MAX_FORWARD_CALLS:])
    number, found = private.latest_node_number(), origin(root)
    origins.setdefault((number, op.partition("::")[2].replace("_", "")), found)
    if op.endswith("_"):  # If it writes to a view, autograd wraps its node in the next one.
        origins.setdefault((number + 1, "copyslices"), found)


def _forward_origin() -> Origin | None:
    if (node := private.running_node()) is None:
        return None
    number, name = node  # such as IndexPutBackward0, for index_put_
    return _forward.origins.get((number, name.rpartition(":")[2].partition("Backward")[0].lower()))


def _source_lines(frame: FrameType) -> Sequence[tuple[str, int]]:
    """A frame's file and line, or those from which a graph's op was traced, innermost first."""
    code = frame.f_code
    if code is _INTERPRET_NODE:
        return _lines_of(frame.f_locals["n"])
    if not code.co_filename.startswith(_GRAPH):
        return ((code.co_filename, frame.f_lineno),)
    if not isinstance(graph := frame.f_locals.get("self"), torch.fx.GraphModule):
        return ()
    if frame.f_lineno not in (known := _traced.setdefault(graph, {})):
        statement = graph.code.splitlines()[frame.f_lineno - 1]  # `name = op(...)`
        name = statement.partition("=")[0].partition(":")[0].strip()
        known[frame.f_lineno] = next(
            (_lines_of(n) for n in graph.graph.nodes if n.name == name), []
        )
    return known[frame.f_lineno]


def _lines_of(node: torch.fx.Node) -> list[tuple[str, int]]:
    lines = re.findall(r'File "(.*)", line (\d+)', node.stack_trace or "")
    return [(file, int(line)) for file, line in reversed(lines)]


def _working_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.devnull  # It has been removed, and holds nothing.


@functools.lru_cache(maxsize=4096)
def _examine(name: str, root: str) -> tuple[_Owner, Site]:
    if name.startswith("<"):
        return _Owner.FRAMEWORK if name.startswith("<frozen ") else _Owner.USER, Site(name, 0, name)
    path, root = os.path.normpath(os.path.join(root, name)), _folder(root)
    entries = (_folder(os.path.join(root, entry)) for entry in sys.path)
    entry = max((folder for folder in entries if path.startswith(folder)), key=len, default="")
    script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    is_users_entry = entry in ("", root, _folder(os.path.join(root, os.path.dirname(script))))
    installed_as = None if is_users_entry else path.removeprefix(entry)
    # The working directory has no symbolic links in it, and a module's path may.
    inside = next((p for p in (path, os.path.realpath(path)) if p.startswith(root)), None)
    file = inside.removeprefix(root) if inside else path.removeprefix(entry)

    is_package = "/site-packages/" in path or "/dist-packages/" in path
    if (
        path.startswith((_TORCH, _OURS))
        or (installed_as or "").startswith("torch_npu/")
        or (path.startswith(_PYTHON) and not is_package)
    ):
        owner = _Owner.FRAMEWORK
    else:
        owner = _Owner.LIBRARY if is_package or (installed_as and not inside) else _Owner.USER
    return owner, Site(file, 0, path, installed_as)
