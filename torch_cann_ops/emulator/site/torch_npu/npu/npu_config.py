"""CANN's options. They are remembered, and apart from the storage formats change no result."""

import types

from torch_cann_ops.emulator import routes

from . import utils
from .streams import Stream

__all__ = [
    *("config", "conv", "get_device_limit", "get_mm_bmm_format_nd", "get_stream_limit"),
    *("is_jit_compile_false", "matmul", "reset_stream_limit", "set_compile_mode"),
    *("set_mm_bmm_format_nd", "set_op_timeout_ms", "set_option", "set_stream_limit"),
]

options: dict[str, str] = {}
_stream_limits: dict[Stream, dict[str, int]] = {}


class _Config:
    """Can be written and not read, like torch_npu's."""

    def __setattr__(self, name: str, value: object) -> None:
        if name == "allow_internal_format":
            set_option({"ALLOW_INTERNAL_FORMAT": _switch(value)})


config = _Config()
matmul = types.SimpleNamespace(allow_hf32=False)
conv = types.SimpleNamespace(allow_hf32=True)


def set_option(option: dict[str, object]) -> None:
    if not isinstance(option, dict):
        raise TypeError(f"option is {option!r}, but must be a dict")
    options.update({name: str(value) for name, value in option.items()})
    routes.watcher.compiles_ops = not is_jit_compile_false()


def set_compile_mode(jit_compile: bool = False) -> None:
    set_option({"jitCompile": _switch(jit_compile)})


def is_jit_compile_false() -> bool:
    return options.get("jitCompile") != "enable"


def set_mm_bmm_format_nd(is_nd: bool = True) -> None:
    set_option({"MM_BMM_ND_ENABLE": _switch(is_nd)})


def get_mm_bmm_format_nd() -> bool:
    return options.get("MM_BMM_ND_ENABLE") != "disable"


def set_op_timeout_ms(timeout: int) -> None:
    """No op ever times out."""


def get_device_limit(device: int) -> dict[str, int]:
    found = utils.get_device_properties(device)
    return {"cube_core_num": found.cube_core_num, "vector_core_num": found.vector_core_num}


def get_stream_limit(stream: Stream) -> dict[str, int]:
    return get_device_limit(stream.device_index) | _stream_limits.get(stream, {})


def set_stream_limit(stream: Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    for name, count in (("cube_core_num", cube_num), ("vector_core_num", vector_num)):
        if count != -1:
            _stream_limits.setdefault(stream, {})[name] = count


def reset_stream_limit(stream: Stream) -> None:
    _stream_limits.pop(stream, None)


def _switch(on: object) -> str:
    return "enable" if on else "disable"
