"""Which card is emulated, and how a process tells its children. Does not import torch."""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from ..routing import chips

#: Holds the offered ``torch_npu`` and its metadata. A process with this on its path has the card.
SITE = Path(__file__).with_name("site")
MAX_DEVICES = 64

_VARIABLE = "_TORCH_CANN_OPS_CARD"
_MIB, _GIB = 2**20, 2**30


class Hardware(NamedTuple):
    soc_version: int
    cube_cores: int
    vector_cores: int
    memory: int
    l2_cache: int


# The chips that torch_npu 2.13 accepts, with their numbers in its NpuVariables.h. The sizes are
# those of platform_config/*.ini in CANN's runtime; where that gives no memory, ours is a guess.
_HARDWARE = {
    "Ascend910PremiumA": Hardware(100, 32, 0, 32 * _GIB, 32 * _MIB),
    "Ascend910ProA": Hardware(101, 32, 0, 32 * _GIB, 32 * _MIB),
    "Ascend910A": Hardware(102, 32, 0, 32 * _GIB, 32 * _MIB),
    "Ascend910ProB": Hardware(103, 30, 0, 32 * _GIB, 32 * _MIB),
    "Ascend910B": Hardware(104, 30, 0, 32 * _GIB, 32 * _MIB),
    "Ascend310P1": Hardware(200, 10, 8, 24 * 10**9, 16 * _MIB),
    "Ascend310P3": Hardware(202, 8, 7, 24 * 10**9, 16 * _MIB),
    "Ascend310P5": Hardware(204, 8, 7, 24 * 10**9, 16 * _MIB),
    "Ascend310P7": Hardware(205, 8, 7, 24 * 10**9, 16 * _MIB),
    "Ascend910B1": Hardware(220, 24, 48, 64 * _GIB, 192 * _MIB),
    "Ascend910B2": Hardware(221, 24, 48, 64 * _GIB, 192 * _MIB),
    "Ascend910B2C": Hardware(222, 24, 48, 64 * _GIB, 192 * _MIB),
    "Ascend910B3": Hardware(223, 20, 40, 64 * _GIB, 192 * _MIB),
    "Ascend910B4": Hardware(224, 20, 40, 32 * _GIB, 96 * _MIB),
    "Ascend910B4-1": Hardware(225, 20, 40, 32 * _GIB, 168 * _MIB),
    "Ascend310B1": Hardware(240, 1, 1, 32 * _GIB, 4 * _MIB),
    "Ascend310B2": Hardware(241, 1, 1, 32 * _GIB, 4 * _MIB),
    "Ascend310B3": Hardware(242, 1, 1, 32 * _GIB, 4 * _MIB),
    "Ascend310B4": Hardware(243, 1, 1, 32 * _GIB, 4 * _MIB),
    "Ascend910_9391": Hardware(250, 24, 48, 64 * _GIB, 192 * _MIB),
    "Ascend910_9392": Hardware(251, 24, 48, 64 * _GIB, 192 * _MIB),
    "Ascend910_9381": Hardware(252, 24, 48, 64 * _GIB, 192 * _MIB),
    "Ascend910_9382": Hardware(253, 24, 48, 64 * _GIB, 192 * _MIB),
    "Ascend910_9372": Hardware(254, 20, 40, 64 * _GIB, 192 * _MIB),
    "Ascend910_9362": Hardware(255, 20, 40, 64 * _GIB, 168 * _MIB),
    "Ascend910_9363": Hardware(256, 20, 40, 32 * _GIB, 168 * _MIB),
    "Ascend950": Hardware(260, 36, 72, 128 * _GIB, 128 * _MIB),  # the 950PR_9599, for every 950
}


class Card(NamedTuple):
    """The arguments of ``run`` or ``emulate``, once they are checked."""

    soc: str  # as the runtime reports it
    devices: int
    lenient: bool

    @classmethod
    def of(cls, soc: str, devices: int, lenient: bool) -> "Card":
        chip = chips.find(soc)
        if chip is None or _hardware(chip.name) is None:
            problem = "does not know" if chip is None else "cannot play"
            raise ValueError(
                f"the emulated card {problem} the chip {soc!r}. It plays {chips.KNOWN_NAMES}."
            )
        if isinstance(devices, bool) or not isinstance(devices, int):
            raise TypeError(f"devices is {devices!r}, but must be an int")
        if not 1 <= devices <= MAX_DEVICES:
            raise ValueError(f"devices is {devices}, but must be from 1 to {MAX_DEVICES}")
        if not isinstance(lenient, bool):
            raise TypeError(f"lenient is {lenient!r}, but must be True or False")
        return cls(chip.name, devices, lenient)

    @classmethod
    def inherited(cls) -> "Card":
        """The card that :meth:`variables` put in the environment."""
        if _VARIABLE not in os.environ:
            raise ValueError(
                f"the emulated torch_npu is on the path, but {_VARIABLE} is not set. Pass that "
                "variable on to this process too."
            )
        return cls(*json.loads(os.environ[_VARIABLE]))

    def variables(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(self)}

    @property
    def chip(self) -> chips.Chip:
        return chips.reported(self.soc)

    @property
    def hardware(self) -> Hardware:
        hardware = _hardware(self.soc)
        assert hardware is not None
        return hardware

    def __str__(self) -> str:
        return f"{self.soc} (devices={self.devices}, lenient={self.lenient})"


def active() -> Card | None:
    """The card that this process emulates, if any."""
    card = getattr(sys.modules.get("torch_npu._start"), "card", None)
    return card if isinstance(card, Card) else None


def _hardware(name: str) -> Hardware | None:
    return _HARDWARE.get("Ascend950" if name.startswith("Ascend950") else name)
