"""What the matrix products promise beyond their records."""

import pytest
import torch

import torch_cann_ops as cann
from tests.records import BY_NAME
from tests.records.grouped_matmul import by_rows
from tests.records.quant_matmul import mx
from tests.records.twin import copied, mapped, tensors_of
from torch_cann_ops.samples.calls import Call
from torch_cann_ops.samples.products import fp4, fp8, int8, mx_scales, packed_scales, scales

GROUPED, QUANT = BY_NAME["grouped_matmul"], BY_NAME["quant_matmul"]
HALF, BFLOAT = {"output_dtype": torch.float16}, {"output_dtype": torch.bfloat16}
X, W = torch.ones(6, 4), torch.ones(3, 4, 2)
W8A8 = {"x": [X.char()], "weight": [W.char()]}
INT8 = int8(2, 8), int8(8, 4)
LONG = int8(1, 65536), int8(65536, 1)


def layer(x, weight, counts, group_type=0):
    options = {"group_list_type": 1, "split_item": 2, "group_type": group_type}
    return cann.grouped_matmul([x], [weight], group_list=counts, **options)[0]


@pytest.mark.parametrize(
    ("group_type", "shapes"), [(0, [(5, 2), (3, 2, 2)]), (2, [(2, 5), (5, 2)])]
)
def test_each_kind_of_group_has_two_derivatives(group_type, shapes):
    def function(x, weight):
        return layer(x, weight, torch.tensor([3, 0, 1]), group_type)

    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    torch.autograd.gradgradcheck(function, inputs)


def test_one_graph_trains_on_any_groups_and_checks_them():
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    for step, counts in enumerate(([2, 0, 5], [0, 8, 1])):
        inputs = torch.randn(sum(counts), 4).requires_grad_(), W.clone().requires_grad_()
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            y = compiled(*inputs, torch.tensor(counts))
        want = torch.cat([*map(torch.mm, inputs[0].split(counts), inputs[1])])
        got, want = ([t, *torch.autograd.grad(t.sin().sum(), inputs)] for t in (y, want))
        torch.testing.assert_close(got, want)
    with pytest.raises(RuntimeError, match="group_list"):
        compiled(*inputs, torch.tensor([3, 6, 9]))


def test_scales_have_gradients_and_a_quantised_weight_stops_that_of_x():
    def function(scale, tokens, bias):
        options = {"pertoken_scale": tokens, "bias": bias, "output_dtype": torch.float64}
        return cann.quant_matmul(*INT8, scale, **options)

    torch.autograd.gradcheck(function, [scales(n).double().requires_grad_() for n in (4, 2, 4)])
    call = by_rows(
        x=[X.clone().requires_grad_()], weight=[W.char()], antiquant_scale=[scales(3, 2)]
    )
    with pytest.raises(NotImplementedError, match=r"grouped_matmul.*quantised"):
        call(cann.grouped_matmul)[0].sum().backward()


@pytest.mark.parametrize(("form", "error"), [(torch.float8_e4m3fn, 0.06), (296, 0.25)])
def test_mx_products_take_what_the_quantisers_give(form, error):
    torch.manual_seed(0)
    # Each block along K has a size of its own, so that another block's scale would show.
    x = (torch.randn(6, 160) * 2.0 ** (torch.arange(160) // 32)).bfloat16()
    weight = (torch.randn(160, 8) / 2.0 ** (torch.arange(160)[:, None] // 32)).bfloat16()
    x1, tokens = cann.dynamic_mx_quant(x, dst_type=form)
    rows, scale = cann.dynamic_mx_quant(weight.T, dst_type=form)
    exact = x.float() @ weight.float()
    for right in (
        (rows.T, scale.transpose(0, 1)),
        cann.dynamic_mx_quant(weight, axis=0, dst_type=form),
    ):
        y = mx(x1, *right, tokens, x1_dtype=form, x2_dtype=form)(cann.quant_matmul)
        assert (y - exact).norm() < error * exact.norm()


def test_a_broadcast_fp4_operand_is_not_taken_for_a_transposed_one():
    x1, x2, options = fp4(1, 1).expand(2, 32), fp4(64, 2), {"x1_dtype": 296, "x2_dtype": 296}
    got, want = (
        mx(x, x2, torch.full((1, 4, 2), 127).byte(), torch.full((2, 1, 2), 127).byte(), **options)
        for x in (x1, x1.contiguous())
    )
    assert got(cann.quant_matmul).equal(want(cann.quant_matmul))


def test_groups_along_k_take_the_scales_of_grouped_dynamic_mx_quant():
    torch.manual_seed(0)
    sizes, ends = 2.0 ** torch.randint(-4, 5, (10, 1)), torch.tensor([40, 40, 170, 200])
    x, grad = ((torch.randn(200, n) * sizes.repeat_interleave(20, 0)).bfloat16() for n in (6, 8))
    (a, tokens), (b, scale) = (cann.grouped_dynamic_mx_quant(t, ends.int()) for t in (x, grad))
    call = by_rows(ends, [a.T], [b], scale=[scale], per_token_scale=[tokens.transpose(0, 1)])
    call.kwargs |= {"scale_dtype": 293, "per_token_scale_dtype": 293, "group_type": 2, **BFLOAT}
    exact = layer(x.T.float(), grad.float(), ends.diff(prepend=ends[:1] * 0), group_type=2)
    errors = (call(cann.grouped_matmul)[0] - exact).norm(dim=(1, 2))
    assert (errors <= 0.15 * exact.norm(dim=(1, 2))).all()


@pytest.mark.parametrize(
    ("twin", "call", "refusing", "taking", "reason"),
    [
        (GROUPED, by_rows(torch.tensor([2, 4, 6]).int()), "950", None, "int64"),
        (
            GROUPED,
            by_rows(x=[torch.ones(4, 6)], weight=[X], group_type=2),
            "950",
            None,
            "transposed",
        ),
        (
            GROUPED,
            by_rows(x=[X.bfloat16()], weight=[W.bfloat16()], bias=[W[:, 0].bfloat16()]),
            "910B",
            "950",
            "bias",
        ),
        (GROUPED, by_rows(**HALF), "910B", None, "dtype of a float x"),
        (GROUPED, by_rows(act_type=1), "910B", None, "act_type"),
        (GROUPED, Call([X] * 129, [W[0]] * 129, group_type=-1), "910B", "950", "128 tensors"),
        (GROUPED, Call([X.half()], [W[0].half()], group_type=-1), "310P", "910B", "group_type 0"),
        (GROUPED, by_rows(**W8A8, scale=[scales(3, 2)]), "910B", None, "int64 scale"),
        (
            GROUPED,
            by_rows(**W8A8, scale=[scales(3, 2).bfloat16()], **HALF),
            "910B",
            None,
            "bfloat16",
        ),
        (
            GROUPED,
            by_rows(
                x=[X.half()],
                weight=[fp4(3, 4, 1)],
                weight_dtype=296,
                antiquant_scale=[mx_scales(3, 1, 2)],
            ),
            "910B",
            "950",
            "MX",
        ),
        (
            QUANT,
            Call(*INT8, scales(4), x1_dtype=290, x2_dtype=290, **HALF),
            "910B",
            "950",
            "HiFloat8",
        ),
        (QUANT, Call(*LONG, scales(1), **HALF), "910B", "950", "65535"),
        (QUANT, Call(*LONG, scales(1), pertoken_scale=scales(1), **HALF), "310P", "910B", "65535"),
        (QUANT, Call(*INT8, scales(4), **BFLOAT), "310P", "910B", "only float16"),
        (QUANT, Call(*INT8, scales(4), output_dtype=torch.float32), "950", None, "float32"),
        (QUANT, Call(*INT8, scales(4).bfloat16(), **HALF), "910B", None, "bfloat16 scale"),
        (QUANT, Call(*INT8, packed_scales([4]), **BFLOAT), "910B", "950", "int64"),
        (QUANT, Call(*INT8, scales(4), bias=scales(4), **HALF), "910B", None, "int32 bias"),
        (
            QUANT,
            Call(fp8(2, 8), fp8(8, 4), scales(2, 2), pertoken_scale=scales(2, 2), **HALF),
            "950",
            None,
            "blocks",
        ),
        (
            QUANT,
            mx(fp8(2, 128), fp8(4, 128).T, mx_scales(2, 4), mx_scales(2, 2)),
            "950",
            None,
            "transposed",
        ),
        (BY_NAME["transpose_batchmatmul"], Call(W, W, perm_x2=[0, 2, 1]), "910B", "950", "perm_x1"),
    ],
)
def test_limits(twin, call, refusing, taking, reason):
    twin.check_limit(call, refusing, taking, reason)


@pytest.mark.exhaustive
@pytest.mark.parametrize("twin", [GROUPED, QUANT], ids=str)
def test_every_mode_lowers_to_aten(twin):
    class Model(torch.nn.Module):
        def forward(self, *tensors):
            given = iter(tensors)
            return twin.run(twin.function, mapped(lambda _: next(given), call))

    for call in twin.samples():
        inputs = tuple(tensors_of(copied(call)))
        program = torch.export.export(Model(), inputs).run_decompositions(
            cann.decomposition_table()
        )
        assert "torch.ops.cann" not in program.graph_module.code
        twin.compare(call, program.module()(*inputs))
