"""From a chip's name to the architecture whose tables apply."""

import re
import warnings
from typing import NamedTuple

# The names are those of aclrtGetSocName, grouped by the NpuArch key of platform_config/*.ini in
# CANN's runtime. Without a digit after it, "Ascend910B" is a first-generation 910.
_NAMES = {
    "910": r"Ascend910(A|B|ProA|ProB|PremiumA)?",
    "310P": r"Ascend310P\d*",
    "910B": r"Ascend910(B\d|_93).*",
    "310B": r"Ascend310B\d*",
    "950": r"Ascend(950|350|910_95).*",
    "960": r"Ascend960.*",
}
ARCHITECTURES = tuple(_NAMES)
UNKNOWN = "unknown"

EXAMPLES = {
    "910": "Ascend910A",
    "310P": "Ascend310P3",
    "910B": "Ascend910B4",
    "310B": "Ascend310B1",
    "950": "Ascend950PR",
    "960": "Ascend960DT",
}


class Chip(NamedTuple):
    name: str
    architecture: str  # one of ARCHITECTURES, or UNKNOWN
    missing: frozenset[str] = frozenset()  # aclnn functions and modes that this installation lacks


def named(soc: str) -> Chip:
    """The chip with that name, under a complete CANN. Warns if the name is not known."""
    if not isinstance(soc, str):
        raise TypeError(f"soc is {soc!r}, but must be a chip's name, such as 'Ascend910B4'")
    for architecture, pattern in _NAMES.items():
        if re.fullmatch(pattern, soc):
            return Chip(soc, architecture)
    warnings.warn(
        f"torch_cann_ops does not know the chip {soc!r}, so it assumes only what every known chip "
        f"can do. Known names look like {', '.join(EXAMPLES.values())}.",
        stacklevel=3,
    )
    return Chip(soc, UNKNOWN)
