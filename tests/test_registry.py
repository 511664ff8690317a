"""An op's facts are in its record, and nowhere else."""

import ast
import dataclasses
from pathlib import Path

import pytest

from torch_cann_ops import registry

PACKAGE = Path(registry.__file__).parent


@pytest.mark.parametrize(
    ("name", "required"),
    [
        ("rms_norm", "check definition torch_npu_op cann_kernel tolerance samples typical_call"),
        ("div", "meta composite decomposition cpu npu route reference samples typical_call"),
    ],
)
def test_a_record_that_lacks_a_field_of_its_tier_is_refused(name, required):
    record = registry.OPS[name]
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    for field in required.split():
        with pytest.raises(TypeError, match=f"argument: '{field}'"):
            type(record)(**{key: value for key, value in fields.items() if key != field})
        with pytest.raises(TypeError, match=f"^{name}: {field} is None, but every"):
            dataclasses.replace(record, **{field: None})


def test_the_machinery_has_no_op_name_to_list_or_branch_on():
    # Not routing/aten, whose rules are for PyTorch's own argmin, div and rms_norm.
    patterns = ("transforms/*.py", "cli/*.py", "routing/*.py", "distributed.py", "registry.py")
    for path in (path for pattern in patterns for path in PACKAGE.glob(pattern)):
        nodes = ast.walk(ast.parse(path.read_text()))
        strings = {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
        assert {text.removeprefix("cann::") for text in strings}.isdisjoint(registry.OPS), path
