"""The ``_foreach`` ops, which torch_npu runs as one kernel or as a loop over the tensors.

Its fused kernels take only dtypes that the single ops run on the AI Core, so the loop decides.
"""

from typing import Any

from .. import tables
from ..operands import Operand
from ..planning import RULES, Call
from ..schemas import Schema

#: The single op, where its name differs.
_SINGLE_OPS = {
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "max": "max.default",
    "norm": "linalg_vector_norm",
    "powsum": "linalg_vector_norm",
}
#: What the single op calls the arguments that follow the first.
_PARAMETERS = {
    "pow": ["exponent"],
    "copy": ["src", "non_blocking"],
    "add": ["other", "alpha"],
    "sub": ["other", "alpha"],
    "linalg_vector_norm": ["ord", "dtype"],
    "addcmul": ["tensor1", "tensor2"],
    "addcdiv": ["tensor1", "tensor2"],
    "clone": [],
}


def follow(call: Call, schema: Schema, arguments: dict[str, Any]) -> None:
    name = schema.rule_names[1].removeprefix("_foreach_")
    name = _SINGLE_OPS.get(name, name)
    if name in tables.HOST_OPS:
        return call.fall_back(f"torch_npu has no kernel for {name}")
    if name not in RULES:
        return call.doubt(f"The tables have no rule for {schema.name}")
    count = max(len(value) for value in arguments.values() if isinstance(value, list))
    columns = [v if isinstance(v, list) else [v] * count for v in arguments.values()]
    names = ["x", *_PARAMETERS.get(name, ["other"])]
    for row in dict.fromkeys(zip(*columns, strict=False)):
        into = row[0] if schema.in_place and isinstance(row[0], Operand) else None
        call.then(name, into=into, **dict(zip(names, row, strict=False)))
    if not call.plan.findings:
        call.plan.entry_point = None  # It may be the fused function or the single one.
