"""The ops of ``data/direct_ops.txt``, which are one call of an aclnn function."""

import functools
from typing import Any

from ...routes import name_of
from .. import tables
from ..operands import floating, promote
from ..planning import RULES, Call

_BEFORE_910B = ("910", "310P")
#: The chips on which torch_npu goes round these functions, through the older aclop interface.
_THROUGH_ACLOP = {
    "AvgPool3d": _BEFORE_910B,
    "AvgPool3dBackward": _BEFORE_910B,
    "Im2col": _BEFORE_910B,
    "MaxPool3dWithArgmax": (*_BEFORE_910B, "310B"),
    "MaxPool3dWithArgmaxBackward": (*_BEFORE_910B, "310B"),
    "CdistBackward": (*_BEFORE_910B, "310B", "910B"),
}


def _direct(entry_point: str, promotion: str, kernel: str | None, call: Call, **_: Any) -> None:
    if call.on(*_THROUGH_ACLOP.get(entry_point, ())):
        return call.leave_to_aclop()
    common = promotion in ("promoted", "floating")
    operands = call.operands if common else call.operands[:1]
    dtype = promote(*operands) if common else operands[0].dtype
    call.enter(entry_point, dtype)
    for operand in operands:
        # Some functions check each operand, and some only their common dtype.
        if not call.accepts(entry_point, operand.dtype):
            call.doubt(f"aclnn{entry_point} may not take an operand of {name_of(operand.dtype)}")
    if promotion in ("float", "floating"):
        dtype = floating(dtype)
    call.cast_all(dtype, *operands)
    if kernel:
        call.run(kernel, dtype)
    if promotion != "test":
        call.result(dtype)


for _op, _entry_point, _promotion, *_kernel in tables.rows("direct_ops.txt"):
    RULES[_op] = functools.partial(_direct, _entry_point, _promotion, next(iter(_kernel), None))
