"""Compiles the emulator's C++ against the installed torch, once, and loads it.

The wheel holds nothing that links to libtorch, so this code ships as source. ``run`` builds it
before it starts the command and must be quick, so only :func:`load` imports torch.
"""

import fcntl
import hashlib
import importlib.util
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

SOURCES = Path(__file__).with_name("csrc")
OLDEST_TORCH = (2, 7)

_MODULE = "_native"
_FLAGS = ("-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", f"-DTORCH_EXTENSION_NAME={_MODULE}")
_LIBRARIES = ("-lc10", "-ltorch_cpu", "-ltorch_python")
_MAX_JOBS = 4  # a compiler that reads torch's headers takes about 1 GiB


class BuildError(RuntimeError):
    """The emulator cannot be built here. The message gives the cause and a remedy."""


def load() -> ModuleType:
    """The compiled module, which is built first if need be."""
    import torch  # noqa: F401 (loads the libraries that the module links to)

    path = build()
    spec = importlib.util.spec_from_file_location(f"{__package__}.{_MODULE}", path)
    assert spec is not None
    assert spec.loader is not None
    if spec.name not in sys.modules:
        try:
            module = importlib.util.module_from_spec(spec)
        except ImportError as error:
            raise BuildError(
                f"the emulated card's library does not load: {error}. Delete {path.parent} to "
                "have it built again."
            ) from None
        spec.loader.exec_module(module)
        sys.modules[spec.name] = module
    return sys.modules[spec.name]


def build() -> Path:
    """The path of the compiled module. Any number of processes may ask at once."""
    target = library()
    try:
        if target.exists():
            return target
        _check_tools()
        target.parent.mkdir(parents=True, exist_ok=True)
        # The system releases this lock when its holder is killed.
        with open(target.with_name("lock"), "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _say("waiting for another process to build the emulated card")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                _compile(target)
    except OSError as error:
        raise BuildError(
            f"cannot build the emulated card in {target.parent}: {error.strerror}. Set "
            "TORCH_EXTENSIONS_DIR to a folder that can be written."
        ) from None
    return target


def library() -> Path:
    """Where the module for these sources, this torch and this Python is, or will be."""
    digest = hashlib.sha256(repr((_FLAGS, _LIBRARIES)).encode())
    for file in (_torch_folder() / "version.py", *sorted(SOURCES.glob("[!.]*"))):
        digest.update(file.name.encode() + file.read_bytes())
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    root = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or caches / "torch_extensions")
    name = f"torch{_torch_version()}-{sysconfig.get_config_var('SOABI')}-{digest.hexdigest()[:12]}"
    return root.expanduser().absolute() / "torch_cann_ops" / name / f"{_MODULE}.so"


def compiler() -> list[str]:
    """The command that compiles C++."""
    command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(command[0]) is None:
        raise BuildError(
            f"the emulated card needs a C++ compiler once, and {command[0]!r} was not found. "
            "Install one (`apt install g++`, or `xcode-select --install`), or name yours in CXX."
        )
    return command


def _check_tools() -> None:
    version = _torch_version()
    if tuple(map(int, version.split(".")[:2])) < OLDEST_TORCH:
        raise BuildError(
            f"the emulated card needs torch {'.'.join(map(str, OLDEST_TORCH))} or later, and this "
            f"is torch {version}. Only the emulated card needs a newer one."
        )
    compiler()
    if not (header := Path(sysconfig.get_path("include"), "Python.h")).exists():
        raise BuildError(
            f"the emulated card needs Python's headers once, and {header} is missing. Install "
            "them (`apt install python3-dev`)."
        )


def _compile(target: Path) -> None:
    _say(
        f"building the emulated card for torch {_torch_version()} in {target.parent}. This "
        "happens once, and takes a minute or two."
    )
    for left_by_a_killed_build in target.parent.glob("partial-*"):
        shutil.rmtree(left_by_a_killed_build, ignore_errors=True)
    # A killed build's compiler may still be running, so each build has a folder of its own.
    scratch = target.with_name(f"partial-{os.urandom(4).hex()}")
    scratch.mkdir()

    def call(*arguments: str | Path) -> None:
        done = subprocess.run(
            [*compiler(), *arguments],
            env=os.environ | {"TMPDIR": str(scratch)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        if done.returncode:
            log = target.with_name("build.log")
            log.write_text(f"{shlex.join(map(str, done.args))}\n{done.stdout}")
            raise BuildError(
                f"{done.args[0]} could not build the emulated card for torch {_torch_version()}. "
                f"Its output is in {log}. It must support C++20; name another in CXX."
            )

    torch = _torch_folder()
    includes = [f"-isystem{sysconfig.get_path('include')}"]
    for headers in ("include", "include/torch/csrc/api/include"):
        # conda keeps pybind11's headers, and sometimes torch's, in the environment's own folder.
        includes += [f"-isystem{torch / headers}", f"-idirafter{Path(sys.base_prefix, headers)}"]

    def compile_one(source: Path) -> Path:
        call(*_FLAGS, *includes, "-c", source, "-o", output := scratch / f"{source.stem}.o")
        return output

    try:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_JOBS)) as pool:
            objects = list(pool.map(compile_one, sorted(SOURCES.glob("*.cpp"))))
        # Python's own symbols are found at run time, which Apple's linker has to be told.
        lookup = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        linked = scratch / target.name
        call("-shared", *objects, f"-L{torch / 'lib'}", *_LIBRARIES, *lookup, "-o", linked)
        linked.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise BuildError(f"the emulated card needs torch, which {sys.executable} does not have.")
    return Path(spec.origin).parent


def _torch_version() -> str:
    return str(runpy.run_path(str(_torch_folder() / "version.py"))["__version__"])


def _say(message: str) -> None:
    print(f"torch_cann_ops: {message}", file=sys.stderr, flush=True)
