"""What is installed, and what to do about whatever is missing."""

import dataclasses
import importlib
import importlib.metadata
import importlib.util
import os
import platform
import re
import sys
import textwrap
import warnings
from pathlib import Path

import torch

from .. import __version__
from .._startup import RESTARTED
from ..cpu import native
from ..emulator import build, cards
from ..npu import aclnn, current_chip, symbols
from ..routing import chips, settings, tables
from . import text

_SET_ENV = "`source /usr/local/Ascend/ascend-toolkit/set_env.sh` (or wherever CANN is)"
_VARIABLES = (
    *("TORCH_CANN_OPS_CPU_ISA", "TORCH_DEVICE_BACKEND_AUTOLOAD", "TASK_QUEUE_ENABLE"),
    *("ASCEND_HOME_PATH", "ASCEND_OPP_PATH", "ASCEND_CUSTOM_OPP_PATH", "ASCEND_RT_VISIBLE_DEVICES"),
    *("ASCEND_LAUNCH_BLOCKING", "INF_NAN_MODE_ENABLE", "INF_NAN_MODE_FORCE_DISABLE"),
)


@dataclasses.dataclass
class Diagnosis:
    facts: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)  # it works, but could be better
    problems: list[str] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        def bullets(items: list[str]) -> list[str]:
            wrapper = textwrap.TextWrapper(
                96, "- ", "  ", break_long_words=False, break_on_hyphens=False
            )
            return [wrapper.fill(item) for item in items]

        return text.paragraphs(
            *(text.section(title, text.columns(rows)) for title, rows in self.facts.items()),
            text.section("Notes", bullets(self.notes)),
            text.section("Problems", bullets(self.problems)) or "No problems in the installation.",
        )


def examine() -> Diagnosis:
    found = Diagnosis()
    found.facts["Versions"] = {
        "torch_cann_ops": f"{__version__} in {Path(__file__).parents[1]}",
        "torch": torch.__version__,
        "Python": platform.python_version(),
        "system": platform.platform(),
        "routes assume": f"CANN {tables.CANN_RELEASE}",
    }
    _examine_cpu(found)
    variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    if card := cards.active():
        _describe_emulated(found, card)
    elif _examine_torch_npu(found):
        try:
            _examine_chip(found)
            _examine_cann(found)
        except (RuntimeError, ValueError) as error:
            found.problems.append(f"The NPU could not be examined: {text.describe(error)}")
    _examine_settings(found)
    found.facts["Environment"] = variables
    return found


def name_of_isa(isa: str) -> str:
    baseline = {"aarch64": "NEON", "arm64": "NEON", "x86_64": "SSE2"}.get(platform.machine())
    return f"{isa} ({baseline})" if isa == "baseline" and baseline else isa


def _examine_cpu(found: Diagnosis) -> None:
    available, threaded = native.instruction_sets(), native.kernels.has_openmp()
    found.facts["CPU kernels"] = {
        "instruction set": name_of_isa(native.isa),
        "available": ", ".join(map(name_of_isa, available)),
        "threads": f"{torch.get_num_threads()}, with OpenMP" if threaded else "1, without OpenMP",
    }
    if native.isa != available[-1]:
        found.notes.append(
            f"TORCH_CANN_OPS_CPU_ISA forces {native.isa}. Unset it to use {available[-1]}."
        )
    if not threaded:
        found.notes.append(
            "The CPU kernels are single-threaded, because the compiler that built them has no "
            "OpenMP. The results are the same, but large tensors are slower. To use every core, "
            "reinstall with a compiler that takes -fopenmp (Apple's does not): in a clean "
            "checkout, `CC=gcc CXX=g++ pip install .`"
        )


def _describe_emulated(found: Diagnosis, card: cards.Card) -> None:
    found.facts["Versions"]["torch_npu"] = f"{sys.modules['torch_npu'].__version__}, emulated"
    found.facts["NPU"] = {
        "devices": f"{torch.get_device_module('npu').device_count()}, emulated",
        "chip": f"{card.chip.name} (architecture {card.chip.architecture})",
        "library": str(build.library()),
    }
    found.notes.append(
        "The card is emulated: PyTorch's CPU kernels compute its results. Any installed torch_npu, "
        "CANN or Ascend card is hidden, and was not examined."
    )


def _examine_torch_npu(found: Diagnosis) -> bool:
    """Whether torch_npu loads and sees a card."""
    versions = found.facts["Versions"]
    if importlib.util.find_spec("torch_npu") is None:
        versions["torch_npu"] = "not installed"
        found.notes.append(
            "torch_npu is not installed, and only an Ascend card needs it. For one, install the "
            f"driver and CANN, {_SET_ENV}, and install the torch_npu that matches your torch. "
            "Without one, `python -m torch_cann_ops run` emulates it."
        )
        return False
    # The metadata can be read even when the module cannot be imported.
    installed = importlib.metadata.distributions(name="torch_npu")
    version = versions["torch_npu"] = next((each.version for each in installed), "unknown")
    if version != "unknown" and version.split(".")[:2] != torch.__version__.split(".")[:2]:
        found.problems.append(
            f"torch_npu {version} was not built for torch {torch.__version__}. Install releases "
            "whose first two numbers agree."
        )
    try:
        importlib.import_module("torch_npu")
    except Exception as error:
        versions["torch_npu"] += ", which cannot load"
        cause = f"torch_npu is installed and cannot load: {text.describe(error)}."
        with_card = f"With an Ascend card: install the driver and CANN, and {_SET_ENV}."
        if RESTARTED not in os.environ:
            found.notes.append(f"{cause} The CPU kernels do not need it. {with_card}")
            return False
        found.problems.append(
            f"{cause} That breaks `import torch` itself. {with_card} Without one: `pip uninstall "
            "torch_npu`, or set TORCH_DEVICE_BACKEND_AUTOLOAD=0, as this command did for itself."
        )
        return False
    versions["CANN"] = _cann_version()
    if cann_is_older():
        found.notes.append(
            f"The routes assume CANN {tables.CANN_RELEASE}, and this is {versions['CANN']}. They "
            "allow for a function that it lacks, but not for a dtype that it runs on another core."
        )
    count = torch.get_device_module("npu").device_count()
    found.facts["NPU"] = {"devices": str(count)}
    if not count:
        found.problems.append(
            "torch_npu sees no card. Check `npu-smi info` and ASCEND_RT_VISIBLE_DEVICES, and that "
            "this user or container may open /dev/davinci*."
        )
    return bool(count)


def cann_is_older() -> bool:
    """Than the release that the routes and the twins follow. Needs torch_npu."""
    return () < _release(_cann_version()) < _release(tables.CANN_RELEASE)


def _cann_version() -> str:
    return sys.modules["torch_npu"].utils.get_cann_version() or "unknown"


def _release(version: str) -> tuple[int, ...]:
    """(8, 3) for "8.3.RC1", and () for "unknown"."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _examine_chip(found: Diagnosis) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch_cann_ops does not know the chip")
        chip = current_chip()
    found.facts["NPU"]["chip"] = f"{chip.name} (architecture {chip.architecture})"
    if chip.architecture == chips.UNKNOWN:
        found.notes.append(
            f"This release does not know the chip {chip.name}, so it assumes only what every known "
            "chip can do. Please report what `selftest --device npu` prints."
        )
    if aclnn.uses_task_queue():
        level = symbols.queue_level()
        launches = "launches go through torch_npu's"
        launches += "" if level is None else f" (TASK_QUEUE_ENABLE: {level})"
    else:
        launches = "not joined: each launch waits for it to empty"
        found.notes.append(
            "Each launch waits for torch_npu's task queue to empty, which costs time on the host. "
            + (
                "Unset TORCH_CANN_OPS_DIRECT_LAUNCH to join the queue, and to repeat launches."
                if settings.current("direct_launch")
                else "This torch_npu does not export its queue in a form that this build can use. "
                "Rebuild with GCC and its default C++ ABI; if that does not help, please report it."
            )
        )
    found.facts["NPU"]["task queue"] = launches
    if symbols.find_tensor_functions() is None:
        found.notes.append(
            "Every call derives its launch anew, which costs time on the host. Repeating one needs "
            "functions that this torch_npu lacks: install the latest .post release for your torch."
        )


def _examine_cann(found: Diagnosis) -> None:
    locations = symbols.locations()
    found.facts["CANN functions"] = {name: path or "missing" for name, path in locations.items()}
    missing = {name for name, path in locations.items() if path is None}
    if not missing:
        return
    found.facts["NPU"]["searched"] = ", ".join(symbols.search_order())
    quantizer = tables.GROUPED_QUANT_MAX
    if quantizer.entry_point in missing:
        found.notes.append(
            f"{quantizer.entry_point} is missing, so grouped_quant_max takes another route. "
            f"The operator package has it from CANN {quantizer.since} on."
            if quantizer.accepted.get(current_chip().architecture)
            else f"{quantizer.entry_point} is missing, but this chip could not run it anyway."
        )
    for name in missing.intersection(symbols.OPTIONAL_FUNCTIONS):
        found.notes.append(
            f"{name} is missing, so a call that runs out of device memory leaks a little host "
            "memory. A newer CANN has it."
        )
    missing -= {quantizer.entry_point, *symbols.OPTIONAL_FUNCTIONS}
    for names, effect in (
        (missing.intersection(symbols.ENTRY_POINTS), "The ops affected take a slow route"),
        (missing.intersection(symbols.SHARED_FUNCTIONS), "No kernel can be launched"),
    ):
        if names:
            found.problems.append(
                f"CANN lacks {', '.join(sorted(names))}. {effect}. Install the operator (kernels) "
                f"package for this chip, of the toolkit's version, and {_SET_ENV}."
            )


def _examine_settings(found: Diagnosis) -> None:
    rows = found.facts["Settings"] = {}
    for name in ("slow_path", "check_values", "direct_launch"):
        try:
            rows[name] = str(settings.current(name))
        except ValueError as error:
            rows[name] = "invalid"
            found.problems.append(f"{error}.")
