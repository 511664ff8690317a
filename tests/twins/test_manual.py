"""The manual's table of the twins says what their records do."""

import re

from tests.generated import assert_current
from torch_cann_ops.registry import TWINS

CHIPS = ("910", "310P", "310B", "910B", "950")


def chips(op):
    kernel = op.cann_kernel
    return ", ".join(c for c in CHIPS if kernel.accepted[c] and c not in kernel.undocumented)


def lacks(op):
    """Whole arguments, then values, then what the docstring's `Raises:` section adds."""
    unused = [f"`{name}`" for name, honoured in op.lacks.items() if not honoured]
    parts = [", ".join(unused)] if unused else []
    for name, honoured in op.lacks.items():
        if honoured:
            values = dict.fromkeys(map(str, (op.defaults[name], *honoured)))
            parts.append(f"`{name}` other than {', '.join(v for v in values if v != 'None')}")
    if stated := re.search(r"NotImplementedError: (.*?)\.?\n *(\n|$)", op.definition.__doc__, re.S):
        parts.append(" ".join(stated[1].replace("``", "`").split()).removeprefix("for "))
    return "; ".join(parts)


def test_the_manual_has_the_current_table():
    rows = [
        ["Twin", "Chips", "Gradient on a card", "Tolerance", "Lacks"],
        ["---"] * 5,
        *(
            [f"`{op.name}`", chips(op), "yes" * bool(op.card_derivative), op.tolerance, lacks(op)]
            for op in sorted(TWINS.values(), key=lambda op: op.name)
        ),
    ]
    assert_current("twins.md", "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows))
