"""What CANN 9.2 does with each dtype on each architecture. Read from its source, not measured.

CANN picks the core inside the call, from the dtype. A table lists only the dtypes that one of our
ops can hand it. The 960 is inferred: CANN's newer source treats it as a 950 wherever it names it.
"""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import torch

from .chips import ARCHITECTURES, UNKNOWN

#: The release that the tables, and so all routes, assume.
CANN_RELEASE = "9.2"

Core = Literal["ai_core", "ai_cpu", "unsupported"]
_BEST_FIRST = ("ai_core", "ai_cpu", "unsupported")


class Kernel(NamedTuple):
    entry_point: str
    source: str  # a folder of CANN's repositories
    accepted: Mapping[str, Collection[torch.dtype]]
    ai_core: Mapping[str, Collection[torch.dtype]]  # the other accepted dtypes run on the AI CPU
    undocumented: Collection[str] = ()  # architectures that the code accepts and its manual omits
    since: str | None = None  # the first release with the entry point, if that is after 8.5

    def core(self, architecture: str, dtype: torch.dtype) -> Core:
        """Where the kernel runs; on an unknown chip, the worst that a known one does."""
        if architecture == UNKNOWN:
            return max((self.core(known, dtype) for known in ARCHITECTURES), key=_BEST_FIRST.index)
        if dtype not in self.accepted[architecture]:
            return "unsupported"
        return "ai_core" if dtype in self.ai_core[architecture] else "ai_cpu"


def _dtypes(everywhere: str, **extra: str) -> dict[str, frozenset[torch.dtype]]:
    """The dtypes of each architecture. ``on_310P_950="int8"`` adds one for those two."""
    table = {architecture: everywhere.split() for architecture in ARCHITECTURES}
    for key, names in extra.items():
        for architecture in key.split("_")[1:]:
            table[architecture] += names.split()
    return {key: frozenset(getattr(torch, name) for name in table[key]) for key in table}


_FLOATS = "float16 float32"
_INTEGERS = "uint8 int8 int16 int32 int64"
_WIDE_UNSIGNED = "uint16 uint32 uint64"
_FLOAT8 = "float8_e5m2 float8_e4m3fn"
_NUMBERS = f"bool {_INTEGERS} {_FLOATS} bfloat16 float64 complex64 complex128"

BROADCAST_TO = Kernel(
    "aclnnInplaceCopy",
    "ops-math/conversion/broadcast_to",
    accepted=_dtypes(f"{_NUMBERS} {_WIDE_UNSIGNED} {_FLOAT8} float8_e8m0fnu"),
    ai_core=_dtypes(
        f"bool uint8 int8 int32 uint32 int64 {_FLOATS}",
        on_910B_950_960="bfloat16",
        on_950_960=_FLOAT8,
    ),
)
SPLIT_V = Kernel(
    "aclnnSplitWithSize",
    "ops-math/conversion/split_v",
    accepted=_dtypes(_NUMBERS, on_950_960=_WIDE_UNSIGNED),
    ai_core=_dtypes(
        f"uint8 int8 int64 {_FLOATS}",
        on_910B_950_960="bfloat16",
        on_950_960=f"bool int16 int32 {_WIDE_UNSIGNED}",
    ),
    undocumented=("310P", "310B"),
)
ARGMIN = Kernel(
    "aclnnArgMin",
    "ops-math/math/arg_min",
    accepted=_dtypes(f"{_INTEGERS} {_FLOATS} float64", on_310B_910B_950_960="bfloat16"),
    ai_core=_dtypes(_FLOATS, on_910_310B_910B_950_960=_INTEGERS, on_910B_950_960="bfloat16"),
    undocumented=("310B",),
)
DIV = Kernel(
    "aclnnDiv",
    "ops-math/math/div",
    accepted=_dtypes(f"{_FLOATS} float64", on_910B_950_960="bfloat16"),
    ai_core=_dtypes(_FLOATS, on_910B_950_960="bfloat16"),
    undocumented=("310P",),
)
GROUPED_QUANT_MAX = Kernel(
    "aclnnGroupedQuantMax",
    "ops-nn/quant/grouped_quant_max",
    accepted=_dtypes("", on_950=f"{_FLOATS} bfloat16"),
    ai_core=_dtypes("", on_950=f"{_FLOATS} bfloat16"),
    since="9.2",
)

# A cast has a route of its own, also where another aclnn function inserts it.
CAST_TO_FLOAT32 = Kernel(
    "aclnnInplaceCopy",
    "ops-math/math/cast",
    accepted=_dtypes("uint8 int8 int16 float16", on_910B_950_960="bfloat16"),
    ai_core=_dtypes("uint8 int8 float16", on_310P_910B_950_960="int16", on_910B_950_960="bfloat16"),
)
CAST_TO_INT64 = Kernel(
    "aclnnInplaceCopy",
    "ops-math/math/cast",
    accepted=_dtypes("uint8 int8 int16 int32"),
    ai_core=_dtypes("uint8 int32", on_910B_950_960="int8 int16"),
)

#: The kernels that routes name, and so the aclnn functions to look for.
KERNELS = (ARGMIN, BROADCAST_TO, SPLIT_V, DIV, GROUPED_QUANT_MAX)

#: ArgMin computes int32 indices here, and does not check that they fit (ops-math/math/arg_min).
INT32_INDICES = ("310P", UNKNOWN)
#: Div widens 16-bit operands to float32 by itself here (ops-math/math/real_div).
DIVIDES_IN_FLOAT32 = ("950",)
#: Div flushes subnormal operands and results to zero here (opbase, atvoss/util/vec.h).
FLUSHES_SUBNORMALS = ("950", "960")
#: GroupedQuantMax narrows amax with a saturating cast here (ops-nn/quant/grouped_quant_max).
SATURATES_16_BIT_AMAX = ("950",)
#: The composite 8-bit codecs need IEEE infinities and NaNs, which torch_npu turns off on the other
#: chips (torch_npu/csrc/core/npu/NpuVariables.cpp).
RUNS_COMPOSITE_CODECS = ("910B", "950", "960")
#: Among what a chip is `missing` when INF_NAN_MODE_FORCE_DISABLE has turned those off.
INF_NAN_MODE = "inf/NaN mode"
#: GroupedQuantMax's limit (ops-nn/quant/grouped_quant_max).
MAX_GROUPS = 384


def ai_core_only(
    entry_point: str, source: str, undocumented: Collection[str] = (), **dtypes: str
) -> Kernel:
    """A fused kernel, which has no AI CPU form. ``on_910B_950="float16"`` gives it a dtype."""
    table = _dtypes("", **dtypes)
    return Kernel(entry_point, source, accepted=table, ai_core=table, undocumented=undocumented)
