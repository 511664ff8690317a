"""The floor: reading as many bytes as an op's input has, and writing a fresh output of its size."""

import ctypes
import functools
import itertools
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
        kernels = source.parents[1] / "csrc" / "cpu"  # for the same threads and huge pages
        sources = [source, kernels / "parallel.cpp"]
        flags = ["-std=c++17", "-O2", "-fopenmp", "-shared", "-fPIC", f"-I{kernels}"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, *sources, "-o", library], check=True)
        function = ctypes.CDLL(str(library)).move_bytes
    function.argtypes = [ctypes.c_void_p, ctypes.c_int64] * 2 + [ctypes.c_int] + [ctypes.c_bool] * 2
    return function


def floors(x: Tensor, written: int) -> dict[str, Callable[[], Tensor]]:
    """Ways to read the memory under ``x`` and write that many bytes. The fastest is the floor."""
    move, storage = _move_bytes(), x.untyped_storage()

    def run(sequential: bool, non_temporal: bool) -> Tensor:
        out, threads = torch.empty(written, dtype=torch.uint8), torch.get_num_threads()
        source = storage.data_ptr(), storage.nbytes()
        move(*source, out.data_ptr(), written, threads, sequential, non_temporal)
        return out

    ways = itertools.product((False, True), repeat=2)
    return {f"floor {way}": functools.partial(run, *way) for way in ways}
