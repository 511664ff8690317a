"""The decomposition table, in exported programs and in ONNX."""

import pytest
import torch
from functorch.compile import aot_module_simplified, make_boxed_func
from torch.export import Dim

import torch_cann_ops as ops
from tests.processes import run_forked
from tests.records import BY_NAME, OPAQUE
from tests.tensors import assert_same_bits
from torch_cann_ops.transforms.decompositions import decomposition_table

from .calls import (
    bind,
    each_differentiable_op,
    each_op,
    float_samples,
    gradients,
    tensor_positions,
)

# They reinterpret floats as integers, which the exporter cannot translate.
WITHOUT_ONNX = {"grouped_quant_max", "grouped_dequant"}


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def lower(function, args, dynamic_shapes=None):
    shapes = dynamic_shapes and (dynamic_shapes,)
    program = torch.export.export(Module(function), args, dynamic_shapes=shapes)
    program = program.run_decompositions(decomposition_table())
    assert "torch.ops.cann" not in program.graph_module.code
    return program


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


def small_call(record):
    """A sample of float32 or of codes. The first would fix a piece's length, which is 1."""
    calls = record.samples()
    return [call for call in calls if call.args[0].dtype in (torch.float32, torch.uint8)][1]


shares_programs = pytest.mark.xdist_group("lowered_programs")


@pytest.fixture(scope="module")
def programs():
    """Each op lowered with dynamic shapes."""
    lowered = {}
    for record in OPAQUE:
        call = small_call(record)
        function, args = bind(record.function, call, tensor_positions(call))
        shapes = tuple([Dim.AUTO] * arg.dim() for arg in args)
        lowered[record.name] = lower(function, args, shapes), call, args
    return lowered


@each_op
def test_each_entry_matches_the_reference(record):
    decomposition = decomposition_table()[record.op]
    for call in record.samples():
        record.check(call, call(decomposition))


@each_op
def test_each_entry_refuses_bad_calls(record):
    for bad in record.bad_calls():
        with pytest.raises((bad.error, RuntimeError), match=bad.message.expected.split(":")[0]):
            bad.call(decomposition_table()[record.op])


@shares_programs
def test_lowered_programs_run_without_the_package(programs, tmp_path):
    for name, (program, _, args) in programs.items():
        torch.export.save(program, tmp_path / f"{name}.pt2")
        torch.save(args, tmp_path / f"{name}.inputs")
    script = """
import pathlib, sys, torch
sys.modules["torch_cann_ops"] = None  # so that importing it fails
for path in pathlib.Path().glob("*.pt2"):
    results = torch.export.load(path).module()(*torch.load(path.with_suffix(".inputs")))
    torch.save([result.view(torch.uint8) for result in results], path.with_suffix(".results"))
assert not hasattr(torch.ops.cann, "argmin")
"""
    run_forked(script, cwd=tmp_path)
    for name, (_, call, _) in programs.items():
        want, _ = bind(BY_NAME[name].reference, call, [])
        got = torch.load(tmp_path / f"{name}.results")
        assert_same_bits([g.view(w.dtype) for g, w in zip(got, want(), strict=True)], want())


@shares_programs
def test_lowered_programs_take_other_shapes_and_values(programs):
    x, codes = torch.randn(9, 7, 12), torch.randint(256, (9, 7, 12), dtype=torch.uint8)
    groups = torch.rand(5) + 1, torch.tensor([0, 3, 4, 4, 9])
    other_inputs = {
        "argmin": [(x[0],)],
        "split_v": [(x,)],
        "split_v_dynamic": [(x, int32(sizes)) for sizes in ([0, 6, 1], [-1, 1, 1])],
        "split_v_dynamic_dim": [(x, int32([0, -1, 1]), int32([d])) for d in (-3, 1, 2)],
        "div": [(x.transpose(0, 1).contiguous(), torch.rand(3, 4) + 1), (x, x[0] + 9)],
        "grouped_quant_max": [(x, *groups)],
        "grouped_dequant": [(codes, *groups)],
    }
    for name, cases in other_inputs.items():
        program, call, _ = programs[name]
        reference, _ = bind(BY_NAME[name].reference, call, tensor_positions(call))
        for args in cases:
            assert_same_bits(program.module()(*args), reference(*args), note=name)

    def broadcast(x, like):
        return ops.broadcast_to(x, [like.shape[0], -1, like.shape[2]])

    shapes = ({0: Dim.DYNAMIC}, {0: Dim.DYNAMIC, 2: Dim.DYNAMIC})
    program = lower(broadcast, (torch.ones(3, 1), torch.ones(2, 7, 4)), shapes)
    column = torch.randn(5, 1)
    assert_same_bits(program.module()(column, x), column.expand(9, 5, 12))


@pytest.mark.parametrize(
    ("name", "position", "values", "message"),
    [
        ("split_v_dynamic", 1, [1, 1, 1], "split_v: size_splits must total"),
        ("split_v_dynamic", 1, [-1, -1, 4], "split_v: size_splits must total"),
        ("split_v_dynamic_dim", 1, [6, -2, 0], "split_v: size_splits must total"),
        ("split_v_dynamic_dim", 2, [3], r"split_v: dim must be in \[-3, 2\]"),
        ("grouped_quant_max", 2, [2, 2, 2], "grouped_quant_max: group_list must give groups"),
        ("grouped_dequant", 2, [3, 2, 6], "grouped_dequant: group_list must give groups"),
    ],
)
@shares_programs
def test_lowered_programs_refuse_bad_values(programs, name, position, values, message):
    program, _, args = programs[name]
    with pytest.raises(RuntimeError, match=message):
        program.module()(*args[:position], args[position].new_tensor(values), *args[position + 1 :])


def test_lowered_dequant_gives_scale_its_gradient():
    def function(y, scale, ends):
        return ops.grouped_dequant(y, scale, ends, padded=True)

    y = torch.tensor([[1.0, 3.0], [5.0, 5.0], [2.0, 6.0], [torch.nan, 1.0]]).to(torch.float8_e4m3fn)
    args = y, torch.tensor([2.0, 0.0, 1.0, 4.0], requires_grad=True), torch.tensor([1, 2, 2, 3])
    lower(function, args).module()(*args).sum().backward()
    assert args[1].grad.tolist() == [-4 / 2**2, 0, 0, -8 / 4**2]


def test_lowered_div_from_float64_rounds_once_and_keeps_the_gradient():
    def function(x, divisor):
        return ops.div(x, divisor, out_dtype=torch.bfloat16)

    x = torch.tensor([2 + 2**-7 + 2**-40, -0.0, 1e300, torch.inf], dtype=torch.float64)
    args = x.requires_grad_(), torch.tensor(2.0)
    result = lower(function, args).module()(*args)
    assert_same_bits(result, torch.tensor([1 + 2**-7, -0.0, torch.inf, torch.inf]).bfloat16())
    assert torch.autograd.grad(result.sum(), x)[0].tolist() == [0.5] * 4


@each_differentiable_op
def test_a_graph_back_end_gets_only_aten_in_both_passes(record):
    def compiler(graph_module, _):
        graphs.append(graph_module.code)
        return make_boxed_func(graph_module)

    def backend(graph_module, inputs):
        return aot_module_simplified(graph_module, inputs, compiler, decompositions=table)

    graphs, table = [], decomposition_table()
    torch.compiler.reset()
    function, operands = bind(record.function, float_samples(record)[0], record.differentiable)
    got = gradients(torch.compile(function, backend=backend, fullgraph=True), operands)
    torch.testing.assert_close(got, gradients(function, operands))
    assert len(graphs) == 2
    assert not any("torch.ops.cann" in code for code in graphs)


def in_onnx_runtime(program):
    import onnxruntime

    model = torch.onnx.export(program, dynamo=True, verbose=False).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(*args):
        feed = {spec.name: x.numpy() for spec, x in zip(session.get_inputs(), args, strict=True)}
        return [torch.from_numpy(result) for result in session.run(None, feed)]

    return run


@each_op
@shares_programs
def test_onnx(programs, record):
    program, call, args = programs[record.name]
    if record.name in WITHOUT_ONNX:
        with pytest.raises(torch.onnx.OnnxExporterError, match="No ONNX function found"):
            in_onnx_runtime(program)
    else:
        record.check(call, in_onnx_runtime(program)(*args))


@shares_programs  # for the import of the exporter
def test_onnx_with_ties_nan_narrow_dtypes_and_a_dynamic_batch():
    def model(x, divisor, small):
        quotient = ops.div(ops.broadcast_to(x, (2, -1, -1)), divisor, out_dtype=torch.float16)
        indices = (
            ops.argmin(x, 1),
            ops.argmin(quotient),
            ops.argmin(small, 0, out_dtype=torch.int32),
        )
        return *ops.split_v(quotient, [1, -1, 2], -1), *indices

    def inputs(rows):
        x = torch.randint(-2, 3, (rows, 6)).float()  # with ties
        x[1, [2, 4]] = torch.nan
        return x, torch.rand(3) + 1, torch.randint(-3, 3, (9, 4), dtype=torch.int16)

    program = lower(model, inputs(4), ({0: Dim.DYNAMIC}, None, None))
    run = in_onnx_runtime(program)
    for args in (inputs(4), inputs(7)):
        assert_same_bits(run(*args), model(*args))
