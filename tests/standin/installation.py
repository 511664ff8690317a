"""The environment variables that make a process take the stand-in for an installed CANN."""

import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from tests import ROOT

BUILD = ROOT / "build" / "standin"
# Outside site-packages, because torch_npu without CANN breaks `import torch`.
TORCH_NPU = Path(sys.prefix) / "torch_npu"


def soc() -> str | None:
    """The chip that the stand-in plays in this process, or None if it is not in use."""
    return os.environ.get("STANDIN_SOC")


def is_active() -> bool:
    """Whether this process was started in an `environment`."""
    return soc() is not None


def unsupported_reason() -> str | None:
    """Why torch_npu cannot run on this machine at all, or None if it can."""
    if sys.platform != "linux":
        return "the stand-in needs Linux"
    if (
        Path(importlib.util.find_spec("torch").origin)
        .with_name("lib")
        .joinpath("libtorch_cuda.so")
        .exists()
    ):
        return "torch_npu refuses a CUDA build of torch; see docs/architecture.md"
    return None


def unavailable_reason() -> str | None:
    """Why `environment` would fail on this machine, or None if it would work."""
    if reason := unsupported_reason():
        return reason
    if not (BUILD / "cann" / "lib64" / "libopapi.so").exists():
        return "the stand-in is not built: run `make -C tests/standin`"
    if not (TORCH_NPU / "torch_npu").is_dir():
        return f"torch_npu is missing: run `pip install --no-deps --target {TORCH_NPU} torch_npu`"
    return None


def environment(
    soc: str,
    queue_mode: int = 1,
    *,
    hide: Collection[str] = (),
    vendor: bool = False,
    cann_version: str = "9.2.0",
    workspace_bytes: int = 1024,
    skip_kernels: bool = False,
) -> dict[str, str]:
    """Returns this process's environment, changed so that a child runs on the stand-in.

    Args:
        soc: The chip to play, such as "Ascend910B4", "Ascend310P3" or "Ascend950PR_9599".
        queue_mode: torch_npu's TASK_QUEUE_ENABLE: 0, 1 or 2.
        hide: Functions ("aclnnGroupedQuantMax") and libraries ("libopapi_nn.so") to leave out.
        vendor: Whether to add a libcust_opapi.so with the main ops. `hide` does not affect it.
        cann_version: The release to play. README.md lists what differs between them.
        workspace_bytes: What each kernel asks for. GroupedQuantMax adds 2 MiB.
        skip_kernels: Check each launch but neither run nor log it, to measure host cost.
    """
    if reason := unavailable_reason():
        raise RuntimeError(reason)
    if tuple(map(int, cann_version.split(".")[:2])) < (9, 2):
        hide = {*hide, "aclnnGroupedQuantMax"}
    home = _installation_without(hide) if hide else BUILD / "cann"
    variables = os.environ | {
        "ASCEND_HOME_PATH": str(home),
        "ASCEND_OPP_PATH": str(home / "opp"),
        "ASCEND_CUSTOM_OPP_PATH": str(BUILD / "vendor"),
        "LD_LIBRARY_PATH": _search_path("LD_LIBRARY_PATH", home / "lib64"),
        "PYTHONPATH": _search_path("PYTHONPATH", TORCH_NPU),
        "TASK_QUEUE_ENABLE": str(queue_mode),
        "STANDIN_SOC": soc,
        "STANDIN_CANN_VERSION": cann_version,
        "STANDIN_WORKSPACE_BYTES": str(workspace_bytes),
        "STANDIN_SKIP_KERNELS": str(int(skip_kernels)),
    }
    variables.pop("ACL_OP_INIT_MODE", None)
    if soc.startswith("Ascend310P"):
        # By default a new thread, such as autograd's, starts out on aclop on this chip.
        variables["ACL_OP_INIT_MODE"] = "0"
    if not vendor:
        del variables["ASCEND_CUSTOM_OPP_PATH"]
    return variables


def _search_path(variable: str, first: Path) -> str:
    # A parent that runs on the stand-in must not lend its child the libraries meant to be hidden.
    inherited = map(Path, filter(None, os.environ.get(variable, "").split(os.pathsep)))
    kept = [path for path in inherited if path != first and not path.is_relative_to(BUILD)]
    return os.pathsep.join(map(str, [first, *kept]))


def _installation_without(names: Collection[str]) -> Path:
    """Returns a copy of the installation that lacks these libraries and functions."""
    libraries = sorted((BUILD / "cann" / "lib64").iterdir())
    key = repr((sorted(names), [library.stat().st_mtime_ns for library in libraries]))
    home = BUILD / "variants" / hashlib.sha256(key.encode()).hexdigest()[:12]
    if home.exists():
        return home
    home.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        draft = shutil.copytree(BUILD / "cann", Path(scratch) / "cann")
        for name in names:
            if name.endswith(".so"):
                (draft / "lib64" / name).unlink()
            elif not sum(_rename_function(path, name) for path in (draft / "lib64").iterdir()):
                raise ValueError(f"cannot hide {name}: the stand-in has no such function")
        try:
            draft.rename(home)
        except OSError:
            if not home.exists():  # Otherwise a parallel test made the same copy first.
                raise
    return home


def _rename_function(library: Path, name: str) -> bool:
    """Spoils the names of both phases in the symbol table, so that dlsym finds neither."""
    original = patched = library.read_bytes()
    for symbol in (name, f"{name}GetWorkspaceSize"):
        patched = patched.replace(f"{symbol}\0".encode(), f"_{symbol[1:]}\0".encode())
    library.write_bytes(patched)
    return patched != original
