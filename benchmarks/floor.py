"""The floor: reading as many bytes as an op's input has, and writing a fresh output of its size."""

import ctypes
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor


@functools.cache
def _move_bytes() -> Callable[..., None]:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "floor.so"), Path(__file__).with_suffix(".cpp")
        kernels = source.parents[1] / "csrc" / "cpu"  # for the same treatment of the output's pages
        sources = [source, kernels / "output.cpp", kernels / "parallel.cpp"]
        flags = ["-std=c++17", "-O2", "-fopenmp", "-shared", "-fPIC", f"-I{kernels}"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, *sources, "-o", library], check=True)
        function = ctypes.CDLL(str(library)).move_bytes
    function.argtypes = [ctypes.c_void_p, ctypes.c_int64] * 2 + [ctypes.c_int, ctypes.c_bool]
    return function


def floors(x: Tensor, written: int) -> dict[str, Callable[[], Tensor]]:
    """Ways to read the memory under ``x`` and write that many bytes. The fastest is the floor."""
    move, storage = _move_bytes(), x.untyped_storage()

    def run(in_order: bool) -> Tensor:
        out, threads = torch.empty(written, dtype=torch.uint8), torch.get_num_threads()
        move(storage.data_ptr(), storage.nbytes(), out.data_ptr(), written, threads, in_order)
        return out

    return {"floor, in order": lambda: run(True), "floor, in strands": lambda: run(False)}
