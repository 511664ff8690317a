"""An emulated Ascend card. Importing this package imports neither torch nor the emulator."""

import importlib
import os
import sys


def emulate(soc: str, *, devices: int = 1, lenient: bool = False) -> None:
    """Give this process an emulated Ascend card: ``torch_npu``, ``torch.npu`` and device ``npu``.

    Call it before anything imports ``torch_npu`` or asks whether there is an NPU. It cannot be
    undone, and may be repeated with the same arguments. The first call ever compiles some C++.

    Args:
        soc: The chip, such as ``"910B"``, ``"A3"`` or ``"Ascend310P3"``.
        devices: How many devices there are.
        lenient: Run a call that the chip would refuse, instead of raising.
    """
    from . import build, cards

    card = cards.Card.of(soc, devices, lenient)
    if (active := cards.active()) is not None:
        if card != active:
            raise RuntimeError(
                f"emulate: this process already emulates {active}, and cannot change to {card}"
            )
        return
    if sys.modules.get("torch_npu") is not None:
        raise RuntimeError(
            "emulate: another torch_npu is already loaded. `import torch` loads an installed one "
            "unless TORCH_DEVICE_BACKEND_AUTOLOAD=0. Set that, or start the program with "
            "`python -m torch_cann_ops run`."
        )
    build.load()
    # Processes that multiprocessing starts inherit both of these, and so the card.
    os.environ.update(card.variables())
    sys.path.insert(0, str(cards.SITE))
    importlib.import_module("torch_npu")
