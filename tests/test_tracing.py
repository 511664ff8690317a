"""The ops under opcheck, torch.compile and torch.export."""

import io
import math

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import torch_cann_ops
from tests.records import OPAQUE
from tests.tensors import assert_same_bits

cann = torch.ops.cann


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("record", OPAQUE, ids=str)
def test_opcheck(record):
    for position, call in enumerate(record.samples()):
        # opcheck compares values with allclose, for which NaN differs from itself and rare dtypes
        # have no kernel. Those samples still have their fake results checked.
        x = call.args[0]
        comparable = x.dtype in (torch.float32, torch.uint8) and not x.isnan().any()
        checks = ["test_faketensor", "test_autograd_registration"]
        if comparable:
            checks.append("test_schema")
        if comparable and position % 6 == 0 and record.name != "grouped_dequant":
            checks.append("test_aot_dispatch_dynamic")
        torch.library.opcheck(record.op, call.args, call.kwargs, test_utils=checks)


class Step(torch.nn.Module):
    def forward(self, x, norms, scale, ends):
        rows, width = x.shape
        gate, up = cann.split_v(x, [width // 2, -1], 1)
        hidden = cann.div(cann.broadcast_to(gate, [2, rows, -1]), norms, out_dtype=torch.float32)
        y, amax = cann.grouped_quant_max(up, scale, ends, dst_type=torch.float8_e4m3fn)
        return cann.argmin(hidden, -1), y, amax, cann.grouped_dequant(y, scale, ends)


def step_inputs(rows, tile, groups):
    ends = torch.linspace(0, rows, groups + 1)[1:].long()
    x = torch.randn(rows, 6 * tile, dtype=torch.bfloat16)
    return x, torch.rand(tile) + 1, torch.rand(groups) * 90, ends


SIZES = [(11, 7, 3), (64, 16, 5), (1000, 33, 64)]


@pytest.mark.xdist_group("inductor")  # one worker pays for its start-up
def test_inductor_compiles_once_for_all_sizes():
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(Step(), backend=counter, fullgraph=True, dynamic=True)
    for sizes in SIZES:
        inputs = step_inputs(*sizes)
        assert_same_bits(compiled(*inputs), Step()(*inputs))
    assert counter.frame_count == 1


def test_exported_program_survives_saving_and_loading():
    any_size = torch.export.Dim.DYNAMIC
    dynamic = ({0: any_size, 1: any_size}, {0: any_size}, {0: any_size}, {0: any_size})
    file = io.BytesIO()
    program = torch.export.export(Step(), step_inputs(*SIZES[0]), dynamic_shapes=dynamic)
    torch.export.save(program, file)
    file.seek(0)
    loaded = torch.export.load(file).module()
    for sizes in SIZES:
        inputs = step_inputs(*sizes)
        assert_same_bits(loaded(*inputs), Step()(*inputs))


RUN_TIME_SPLITS = {
    "tensor": lambda x, sizes: torch_cann_ops.split_v(x, sizes),
    "tensor and dim": lambda x, sizes: torch_cann_ops.split_v(x, sizes, sizes[0] * 0),
    "list": lambda x, sizes: torch_cann_ops.split_v(x, sizes.tolist()),
    "list with -1": lambda x, sizes: torch_cann_ops.split_v(x, [*sizes.tolist()[:-1], -1]),
}


@pytest.mark.parametrize("form", RUN_TIME_SPLITS)
@pytest.mark.xdist_group("inductor")  # one worker pays for its start-up
def test_sizes_known_at_run_time_need_one_graph(form):
    def function(x, sizes):
        pieces = RUN_TIME_SPLITS[form](x, sizes)
        return [cann.broadcast_to(piece, [2, -1, -1]) for piece in pieces]

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(function, backend=counter, fullgraph=True)
    x = torch.randn(10, 3)
    for sizes in ([2, 3, 5], [0, 10, 0], [1, 1, 8]):
        expected = [piece.expand(2, -1, -1) for piece in x.split(sizes)]
        assert_same_bits(compiled(x, torch.tensor(sizes)), expected)
    assert counter.frame_count == 1
    with pytest.raises(RuntimeError):
        compiled(x, torch.tensor([9, 9, 9]))


def test_every_rule_takes_unbacked_sizes():
    def function(x, keep, norms, scale):
        rows = x[keep]
        ends = keep.sum().expand(1)
        y, amax = cann.grouped_quant_max(rows, scale, ends)
        return (
            cann.argmin(rows, 0, out_dtype=torch.int32),
            cann.argmin(rows),
            cann.broadcast_to(norms, [rows.shape[0], -1]),
            cann.broadcast_to(rows, [2, *rows.shape]),
            *cann.split_v(rows, [1, -1]),
            cann.div(rows, norms),
            cann.div(x, rows),
            cann.grouped_dequant(y, scale, ends),
            amax,
        )

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(function, backend=counter, fullgraph=True)
    for kept in (1, 3, 6):
        inputs = torch.randn(6, 4), torch.arange(6) < kept, torch.rand(2) + 1, torch.ones(1)
        assert_same_bits(compiled(*inputs), function(*inputs))
    assert counter.frame_count == 1


@pytest.mark.parametrize("record", OPAQUE, ids=str)
def test_compiled_bad_calls_keep_their_words(record):
    for bad in record.bad_calls():
        torch.compiler.reset()
        compiled = torch.compile(
            lambda *a, **k: record.op(*a, **k), backend="eager", fullgraph=True
        )
        with pytest.raises((RuntimeError, IndexError)) as caught:
            bad.call(compiled)
        assert bad.message.expected in str(caught.value)


def known_traps(nines, largest, product, scale, big, half):
    one_row = torch.ones(1, dtype=torch.int64)
    return (
        cann.argmin(nines),
        cann.argmin(nines.to(torch.int8)),
        cann.grouped_quant_max(largest, torch.ones(1), one_row)[0].float(),
        cann.grouped_quant_max(product, scale, one_row, dst_type=36)[0].float(),
        cann.div(big, half),
    )


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.xdist_group("inductor")  # one worker pays for its start-up
def test_cases_that_plain_pytorch_gets_wrong(compiled):
    nines = torch.full((64,), 9, dtype=torch.uint8)
    nines[40] = 3
    # 1.063 is past the E4M3FN tie at 1.0625, but in bfloat16 it is the tie, which goes to 1.
    one, scale = torch.ones(1, 1, dtype=torch.bfloat16), torch.tensor([1.063])
    big, half = torch.tensor([1e5]), torch.tensor([60000.0], dtype=torch.float16)
    function = torch.compile(known_traps, fullgraph=True) if compiled else known_traps
    *exact, quotient = function(nines, torch.tensor([[61440.0]]), one, scale, big, half)
    assert [result.item() for result in exact] == [40, 40, 57344, 1.125]
    assert math.isclose(quotient.item(), 5 / 3, rel_tol=1e-7)
