"""Finds torch_cann_ops, and gives PyTorch its ``npu`` device."""

import importlib.machinery
import importlib.util
import itertools
import os
import sys
from pathlib import Path

import torch  # noqa: F401 (comes first, since importing it may import torch_cann_ops)


def _import_our_package() -> None:
    """From around this file, since the command may run a Python that has not installed it."""
    root = Path(__file__).parents[4]
    spec = importlib.machinery.PathFinder.find_spec("torch_cann_ops", [str(root)])
    assert spec is not None
    assert spec.loader is not None
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


def _visible_devices(devices: int) -> int:
    """CANN reads ``ASCEND_RT_VISIBLE_DEVICES`` up to the first index that is not a device's."""
    listed = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if listed is None:
        return devices
    indices = (index.strip() for index in listed.split(","))
    count = len(set(itertools.takewhile(set(map(str, range(devices))).__contains__, indices)))
    if listed and not count:
        print(
            f"torch_cann_ops: ASCEND_RT_VISIBLE_DEVICES={listed} hides every emulated device. "
            f"Their indices are below {devices}.",
            file=sys.stderr,
        )
    return count


if "torch_cann_ops" not in sys.modules:
    _import_our_package()

from torch_cann_ops.emulator import build, cards, device

try:
    card = cards.Card.inherited()
    native = build.load()
except (ValueError, build.BuildError) as error:
    # Any other exception would be buried under `import torch`'s traceback, and its wrong advice.
    raise SystemExit(f"torch_cann_ops: {error}") from None
device.install(native, card.chip, _visible_devices(card.devices), card.hardware.memory)

from torch_cann_ops.emulator import routes  # It imports the native module.

routes.watch(card)
