"""What the records do not show of the composite forms: blocks, memory, and other devices."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests import casts
from tests.processes import run_forked
from tests.records import BY_NAME, Call
from tests.records.groups import random_groups
from tests.tensors import assert_same_bits, random_bits
from torch_cann_ops import composite, formats
from torch_cann_ops.composite import codecs, groups, subnormals

GROUPED = ["grouped_quant_max", "grouped_dequant"]


class Spy(TorchDispatchMode):
    """Calls `see(op, arguments, result)` for each op."""

    def __init__(self, see):
        super().__init__()
        self.see = see

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        self.see(op, args, result)
        return result


@pytest.mark.parametrize(("dst_type", "round_mode"), casts.MODES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_encodes_every_16_bit_value(dtype, dst_type, round_mode):
    x = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype).view(256, 256)
    call = Call(x, torch.ones(2), torch.tensor([100, 256]), round_mode, dst_type)
    BY_NAME["grouped_quant_max"].check(call, call(composite.grouped_quant_max.kernel))


@pytest.mark.parametrize(("dst_type", "round_mode"), casts.MODES[:3])
def test_a_table_encodes_every_upper_half(dst_type, round_mode):
    upper = torch.arange(-(2**15), 2**15, dtype=torch.int32) << 16
    x = (upper | torch.tensor([[0], [1], [0x8000], [0xFFFF]]).int()).view(torch.float32)
    call = Call(x, torch.ones(1), torch.tensor([4]), round_mode, dst_type)
    form = formats.BY_DST_TYPE[dst_type]
    table = codecs.encoding_table(form, round_mode)
    results = composite.grouped_quant_max.quantize(*call.args[:3], form, round_mode, table)
    BY_NAME["grouped_quant_max"].check(call, results)


@pytest.mark.parametrize("name", GROUPED)
def test_blocks_may_cut_rows_and_groups(name, monkeypatch):
    monkeypatch.setattr(groups, "BLOCK_ELEMENTS", 12)
    for call in BY_NAME[name].samples():
        if call.args[0].numel() < 200:
            BY_NAME[name].check(call, call(getattr(composite, name).kernel))


@pytest.mark.parametrize("name", GROUPED)
@pytest.mark.parametrize("shape", [(512, 64), (2, 2**14), (2**13, 1)])
def test_temporaries_are_no_larger_than_a_block(name, shape, monkeypatch):
    monkeypatch.setattr(groups, "BLOCK_ELEMENTS", 2**12)
    data = random_bits(shape, torch.uint8 if name == "grouped_dequant" else torch.float32)
    large = []

    def see(op, args, result):
        if not op.is_view and not op._schema.is_mutable and result.numel() > 2**12:
            large.append(op)

    arguments = data, *random_groups(shape[0], 8)
    with Spy(see):
        getattr(composite, name).kernel(*arguments)
    assert large == [torch.ops.aten.new_empty.default]


@pytest.mark.parametrize("form", formats.BY_DTYPE.values(), ids=lambda form: form.name)
def test_division_is_exact_and_divides_no_subnormal(form):
    values = codecs.decoding_table(form, torch.device("cpu"))
    special = torch.tensor([0.0, -0.0, 1e-45, 2.0**64, 2.0**-64, 2.0**127, torch.inf, torch.nan])
    scale = torch.cat([special, random_bits((8000,), torch.float32)])[:, None]
    divided = []

    def see(op, args, result):
        if op.overloadpacket is torch.ops.aten.div:
            divided.extend([*args, result])

    with Spy(see):
        quotients = subnormals.divide_code_values(values, scale)
    assert_same_bits(quotients, values / scale)
    assert len(divided) == 3
    assert not any(((part != 0) & (part.abs() < 2.0**-126)).any() for part in divided)


@pytest.mark.skipif(torch.__version__ < "2.10", reason="needs a device written in Python")
def test_another_vendors_device_gets_the_composite_forms():
    script = """
import torch, torch_cann_ops
torch.utils.backend_registration._setup_privateuseone_for_python_backend("other")
seen = []

def empty(shape):
    return torch._C._acc.create_empty_tensor(shape, torch.float32)

def kernel(op, *args, **kwargs):
    seen.append(op.name())
    return empty([2, 3])

library = torch.library.Library("_", "IMPL")
library.fallback(kernel, "PrivateUse1")
result = torch_cann_ops.broadcast_to(empty([3]), [2, 3])
assert result.device.type == "other"
assert seen == ["aten::as_strided", "aten::empty.memory_format", "aten::_copy_from"], seen
"""
    run_forked(script)
