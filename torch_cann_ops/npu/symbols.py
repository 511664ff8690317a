"""Finding functions in CANN's libraries, in torch_npu's order, so that both call the same code."""

import ctypes
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..routing import tables
from . import _bridge, _torch_npu_private

#: With ``THREAD_STATE_FUNCTIONS``, the members of ``Cann`` in csrc/npu/cann.h.
SHARED_FUNCTIONS = (
    *("aclCreateTensor", "aclCreateIntArray", "aclCreateTensorList"),
    *("aclDestroyTensor", "aclDestroyIntArray", "aclDestroyTensorList", "aclDestroyAclOpExecutor"),
    "aclGetRecentErrMsg",
)
#: They clear what torch_npu set on the thread. torch_npu, too, does without those that are missing.
THREAD_STATE_FUNCTIONS = ("UnInitPTACacheThreadLocal", "UnInitHugeMemThreadLocal")
#: Needed only to clean up when a workspace cannot be allocated.
OPTIONAL_FUNCTIONS = ("aclDestroyAclOpExecutor",)
ENTRY_POINTS = tuple(kernel.entry_point for kernel in tables.KERNELS)

_OLDER_LIBRARIES = ("ops_infer", "ops_train", "math", "sparse", "fft", "rand")


class Symbol(NamedTuple):
    address: int
    library: str


def search_order() -> list[str]:
    """The libraries to try. The dynamic loader finds those that have no folder."""
    vendors = (Path(folder, "op_api", "lib", "libcust_opapi.so") for folder in _vendor_folders())
    home = os.environ.get("ASCEND_HOME_PATH")
    return [
        *(str(path) for path in vendors if _is_trusted(path)),
        *sorted(path.name for path in (Path(home, "lib64").glob("libopapi_*.so") if home else ())),
        "libopapi.so",
        *(f"libaclnn_{name}.so" for name in _OLDER_LIBRARIES),
        "libascendcl.so",
    ]


@functools.cache
def find(name: str) -> Symbol | None:
    return _find_in(search_order(), name)


@functools.cache
def find_phases(function: str) -> tuple[Symbol, Symbol] | None:
    """An aclnn function's ``GetWorkspaceSize`` and the function itself."""
    phase_one, phase_two = find(f"{function}GetWorkspaceSize"), find(function)
    return (phase_one, phase_two) if phase_one and phase_two else None


def find_task_queue() -> list[int] | None:
    """The addresses through which to reach torch_npu's task queue, if it has them all."""
    return _find_all(_torch_npu_private.TASK_QUEUE_SYMBOLS) if _bridge.CAN_USE_TASK_QUEUE else None


@functools.cache
def find_tensor_functions() -> list[int] | None:
    """The addresses through which the bridge reads tensors, if torch_npu has them all."""
    return _find_all(_torch_npu_private.TENSOR_SYMBOLS)


@functools.cache
def queue_level() -> int | None:
    """``TASK_QUEUE_ENABLE`` as torch_npu took it, which need not be what the variable says."""
    found = _find_all([_torch_npu_private.QUEUE_LEVEL_SYMBOL])
    return ctypes.CFUNCTYPE(ctypes.c_uint32)(found[0])() if found else None


def locations() -> dict[str, str | None]:
    """The file that defines each CANN function that the kernels use, or None if none does."""
    found = {name: (find_phases(name) or [None])[-1] for name in ENTRY_POINTS}
    found |= {name: find(name) for name in SHARED_FUNCTIONS}
    return {name: symbol.library if symbol else None for name, symbol in found.items()}


def _find_all(names: Sequence[str]) -> list[int] | None:
    found = [_find_in([_torch_npu_private.library_path()], name) for name in names]
    return None if None in found else [symbol.address for symbol in found if symbol]


def _find_in(libraries: Sequence[str], name: str) -> Symbol | None:
    found = (_bridge.find(os.fsencode(library), name) for library in libraries)
    return next((Symbol(*symbol) for symbol in found if symbol), None)


def _vendor_folders() -> Iterator[str | Path]:
    yield from filter(None, os.environ.get("ASCEND_CUSTOM_OPP_PATH", "").split(":"))
    opp = os.environ.get("ASCEND_OPP_PATH")
    if opp and os.access(config := Path(opp, "vendors", "config.ini"), os.R_OK):
        for line in config.read_text(errors="replace").splitlines():
            key, _, names = line.partition("=")
            if key == "load_priority":
                yield from (config.parent / name for name in names.split(","))
                return


def _is_trusted(library: Path) -> bool:
    """torch_npu skips a vendor's library unless it belongs to this user or to root."""
    return os.path.isfile(library) and library.stat().st_uid in (os.getuid(), 0)
