"""A format, and how its scales are chosen, from what the user wrote."""

from typing import Any, NamedTuple

from .. import formats
from ..formats import Format
from ..meta.common import either
from ..meta.quantized import check_format
from ..scaling import arguments

_FORMATS = (formats.INT8, formats.E4M3FN, formats.E5M2, formats.HIFLOAT8, formats.E2M1)
_MX_FORMATS = (formats.E4M3FN, formats.E5M2, formats.E2M1)

Granularity = str | tuple[int, int]


class Recipe(NamedTuple):
    form: Format
    granularity: Granularity
    amax_target: float

    @classmethod
    def checked(
        cls, caller: str, dst_type: Any, granularity: Any, amax_target: Any = None
    ) -> "Recipe":
        form = check_format(caller, "dst_type", dst_type, _FORMATS)
        granularity = _granularity(caller, granularity, form)
        if granularity == "mx" and amax_target is not None:
            rule = "None with granularity 'mx', whose scales are powers of two"
            raise ValueError(arguments.refusal("amax_target", amax_target, rule, caller))
        return cls(form, granularity, arguments.amax_target(amax_target, form, caller))


def _granularity(caller: str, value: Any, form: Format) -> Granularity:
    names = ["tensor", "row", "mx"] if form in _MX_FORMATS else ["tensor", "row"]
    if isinstance(value, str) and value.lower() in names:
        return value.lower()
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    if is_pair and all(isinstance(n, int) and not isinstance(n, bool) and n > 0 for n in value):
        return value[0], value[1]
    rule = either([*map(repr, names), "a block's positive (rows, columns)"]) + f" for {form.name}"
    if form not in _MX_FORMATS:
        rule += f". 'mx' takes {either([formats.SPELLINGS[each] for each in _MX_FORMATS])}"
    raise ValueError(arguments.refusal("granularity", value, rule, caller))
