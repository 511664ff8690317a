"""From a chip's name to the architecture whose tables apply. Does not import torch."""

import re
import warnings
from typing import NamedTuple

# The names are those of aclrtGetSocName, grouped by the NpuArch key of platform_config/*.ini in
# CANN's runtime. Without a digit after it, "Ascend910B" is a first-generation 910.
_REPORTED = {
    "910": r"Ascend910(A|B|ProA|ProB|PremiumA)?",
    "310P": r"Ascend310P\d*",
    "910B": r"Ascend910(B\d|_93).*",
    "310B": r"Ascend310B\d*",
    "950": r"Ascend(950|350|910_95).*",
    "960": r"Ascend960.*",
}
ARCHITECTURES = tuple(_REPORTED)
UNKNOWN = "unknown"

# The chip that stands for a family or a product, whose name is in capitals and without separators.
# The first match counts: the Atlas 200I and 500 are called A2 too, but hold a 310B.
_FAMILIES = {
    "Ascend910A": r"910",
    "Ascend310P3": r"310P|300I(DUO|PRO)|300V(PRO)?",
    "Ascend310B1": r"310B|(200I(DK|500)?|500)A2",
    "Ascend910B4": r"910B|(\d00[IT]?)?A2(POD|BOX16)?",
    "Ascend910_9392": r"910C|91093|(\d00[IT]?)?A3(SUPERPOD)?",
    "Ascend950PR_9599": r"950(PR)?|91095|A5",
}

EXAMPLES = {
    "910": "Ascend910A",
    "310P": "Ascend310P3",
    "910B": "Ascend910B4",
    "310B": "Ascend310B1",
    "950": "Ascend950PR",
    "960": "Ascend960DT",
}
KNOWN_NAMES = "910B (or A2), A3 (or 910C), 950, 310P, 310B, 910A, or a full one such as Ascend910B4"


class Chip(NamedTuple):
    name: str
    architecture: str  # one of ARCHITECTURES, or UNKNOWN
    missing: frozenset[str] = frozenset()  # aclnn functions and modes that this installation lacks


def find(soc: str) -> Chip | None:
    """The chip that a person means by a name, under a complete CANN; None if there is none."""
    if not isinstance(soc, str):
        raise TypeError(f"soc is {soc!r}, but must be a chip's name, such as 'Ascend910B4'")
    if soc == "Ascend910B":
        warnings.warn(
            "'Ascend910B' is what a first-generation 910 calls itself, and is taken as that. For "
            "the second generation (Atlas A2), write '910B'.",
            stacklevel=4,
        )
        return _with_name(soc)
    model = re.sub(r"^(HUAWEI|ASCEND|ATLAS|[\s_-])*", "", soc.strip().upper())
    compact = re.sub(r"[\W_]", "", model)
    family = next((name for name, form in _FAMILIES.items() if re.fullmatch(form, compact)), None)
    return _with_name(family or _as_reported(model))


def named(soc: str) -> Chip:
    """:func:`find`, with a warning and the least capable chip for a name that fits nothing."""
    return find(soc) or _unknown(soc)


def reported(name: str) -> Chip:
    """The chip that the runtime calls by this name."""
    return _with_name(name) or _unknown(name)


def _with_name(name: str) -> Chip | None:
    matches = (key for key, pattern in _REPORTED.items() if re.fullmatch(pattern, name))
    return next((Chip(name, architecture) for architecture in matches), None)


def _as_reported(model: str) -> str:
    """The runtime's spelling of a model in capitals: ``950 PR-957B`` is ``Ascend950PR_957b``."""
    model = re.sub(r"[\s_-]+(?=[A-Z])", "", model)
    head, *variant = re.split(r"[\s_-]+(?=\d\d)", model, maxsplit=1)
    head = re.sub("PRO|PREMIUM", lambda word: word[0].title(), head.replace(" ", ""))
    return "_".join([f"Ascend{head}", *map(str.lower, variant)])


def _unknown(name: str) -> Chip:
    warnings.warn(
        f"torch_cann_ops does not know the chip {name!r}, so it assumes only what every known chip "
        f"can do. Known names are {KNOWN_NAMES}.",
        stacklevel=4,
    )
    return Chip(name, UNKNOWN)
