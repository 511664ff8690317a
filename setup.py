"""Builds the extensions. They include no PyTorch or CANN header, so neither is needed here."""

import copy
import platform
import tempfile
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# A fused multiply-add would round differently on some CPUs than on others.
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fvisibility=hidden", "-Wall", "-Wextra"]
# A short loop that straddles two lines of code can run at half speed.
FLAGS += ["-falign-loops=32"]
# On aarch64 the baseline is NEON.
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mf16c"]
    INSTRUCTION_SETS["avx512"] = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vbmi")]


def extension(name: str, folder: str, flags: list[str], libraries: Sequence[str] = ()) -> Extension:
    return Extension(
        f"torch_cann_ops.{name}",
        sources=sorted(glob(f"csrc/{folder}/*.cpp")),
        depends=sorted(glob(f"csrc/{folder}/*.h") + glob("csrc/common/*.h")),
        define_macros=[("Py_LIMITED_API", "0x030A0000")],
        extra_compile_args=[*FLAGS, *flags],
        libraries=[*libraries],
        language="c++",
        py_limited_api=True,
    )


KERNELS = [
    extension(f"cpu._{isa}", "cpu", [f"-DCANN_MODULE=_{isa}", *flags])
    for isa, flags in INSTRUCTION_SETS.items()
]


class BuildExtensions(build_ext):
    def build_extensions(self) -> None:
        self.parallel = self.parallel or True
        if self.has_openmp():
            for ext in KERNELS:
                ext.extra_compile_args.append("-fopenmp")
                ext.extra_link_args.append("-fopenmp")
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        # The instruction sets share their sources, so each needs its own folder of objects.
        builder = copy.copy(self)
        builder.build_temp = str(Path(self.build_temp, ext.name))
        build_ext.build_extension(builder, ext)

    def has_openmp(self) -> bool:
        """Apple's compiler has none; the kernels then run on one thread."""
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text("int main() {\n#pragma omp parallel\n;\n}\n")
            try:
                flags = {"extra_postargs": ["-fopenmp"]}
                objects = self.compiler.compile([str(source)], folder, **flags)
                self.compiler.link_executable(objects, "probe", folder, target_lang="c++", **flags)
            except (CompileError, LinkError):
                return False
        return True


setup(
    ext_modules=[
        *KERNELS,
        extension("npu._bridge", "npu", [], libraries=["dl"]),
    ],
    cmdclass={"build_ext": BuildExtensions},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
