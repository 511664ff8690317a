"""The chip in this machine, and what a kernel does before it launches."""

import functools
from typing import Any

import torch
from torch import Tensor

from ..meta.common import check_storage
from ..routing import chips, slow_paths, tables
from ..routing.routes import Route, Router
from . import _torch_npu_private, symbols

_ND = 2
_ROW_MAJOR_FORMATS = (_ND, 0, 1, 30)  # ND, NCHW, NHWC and NCDHW


@functools.cache
def current_chip() -> chips.Chip:
    """The chip that the runtime reports, with what the installed CANN lacks. Needs torch_npu."""
    npu = torch.get_device_module("npu")
    chip = chips.reported(npu.get_device_name())
    missing = [name for name in symbols.ENTRY_POINTS if symbols.find_phases(name) is None]
    if chip.architecture in tables.RUNS_COMPOSITE_CODECS and not npu.utils.is_support_inf_nan():
        missing.append(tables.INF_NAN_MODE)
    return chip._replace(missing=frozenset(missing))


def choose(router: Router, *args: Any, **kwargs: Any) -> Route:
    """A call's route on this chip, once the ``slow_path`` setting has had its say."""
    chip = current_chip()
    route = router(chip, *args, **kwargs)
    if route.is_slow:
        slow_paths.apply_policy(route, chip)
    return route


def refuse_during_capture(op: str, problem: str, remedy: str) -> None:
    """For a call that a graph cannot hold. CANN would refuse a wait with nothing but a number."""
    if torch.get_device_module("npu").is_current_stream_capturing():
        raise RuntimeError(f"{op}: {problem}, so a graph cannot capture the call. {remedy}")


def readable(op: str, name: str, x: Tensor) -> Tensor:
    """``x`` in memory that its strides describe.

    A tensor in a private format such as FRACTAL_NZ claims to be contiguous, and is not.
    """
    check_storage(op, name, x)
    if _torch_npu_private.storage_format(x) in _ROW_MAJOR_FORMATS:
        return x
    # torch_npu cannot cast the format of a view, so cast all of the storage and view that.
    whole: Tensor = torch.ops.npu.npu_format_cast(_torch_npu_private.whole_storage(x), _ND)
    return whole.view(x.dtype).as_strided(x.shape, x.stride(), x.storage_offset())
