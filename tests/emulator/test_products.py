"""The matrix products on the emulated 910B."""

import pytest
import torch
import torch_npu

from tests.records.products import top_19_bits, unpacked
from torch_cann_ops.samples.products import fp8, int8, mx_scales, scales

from .recording import lenient, recorded


def by_rows(x, weight, group_list, **options):
    options = {"split_item": 2, "group_type": 0, **options}
    return torch_npu.npu_grouped_matmul([x], [weight], group_list=group_list, **options)[0]


def test_rows_in_no_group_are_poisoned_and_spoil_no_gradient():
    x, weight = torch.ones(6, 4, device="npu"), torch.ones(3, 4, 2, device="npu")
    counts = torch.tensor([1, 0, 3]).npu()
    with recorded() as results:
        y = by_rows(x, weight, counts, group_list_type=1)
        grad = by_rows(x.T, y, counts, group_list_type=1, group_type=2)
    assert not results.findings
    assert y[:4].eq(4).all()
    assert y[4:].isnan().all()
    assert grad[:, 0, 0].tolist() == [4, 0, 12]


def test_ends_passed_as_counts_are_refused():
    x, weight = torch.ones(6, 4, device="npu"), torch.ones(3, 4, 2, device="npu")
    with pytest.raises(RuntimeError, match=r"group_list is \[2, 4, 6\].*group_list_type=0"):
        by_rows(x, weight, torch.tensor([2, 4, 6]).npu(), group_list_type=1)
    with pytest.raises(RuntimeError, match="same device"):
        by_rows(x, weight, torch.tensor([2, 4, 6]))


def test_mx_is_refused_in_the_chips_name():
    def multiply():
        names = dict.fromkeys(("scale_dtype", "pertoken_scale_dtype"), torch_npu.float8_e8m0fnu)
        return torch_npu.npu_quant_matmul(
            x1, x2, scale, pertoken_scale=tokens, output_dtype=torch.bfloat16, **names
        )

    operands = fp8(2, 64), fp8(64, 4), mx_scales(1, 4), mx_scales(2, 1)
    x1, x2, scale, tokens = (tensor.npu() for tensor in operands)
    with pytest.raises(RuntimeError, match=r"npu_quant_matmul.*Ascend910B4"):
        multiply()
    with lenient():
        assert multiply().shape == (2, 4)


def test_a_float16_scale_is_refused():
    x1, x2, scale = int8(2, 8).npu(), int8(8, 4).npu(), scales(4).half().npu()
    with pytest.raises(RuntimeError, match=r"scale has dtype torch\.float16"):
        torch_npu.npu_quant_matmul(x1, x2, scale, output_dtype=torch.float16)


def test_a_w8a8_layer_with_an_nz_weight_is_close_to_the_float_one(monkeypatch):
    monkeypatch.setattr(torch.npu.npu_config, "options", {"ALLOW_INTERNAL_FORMAT": "enable"})
    x, weight = torch.randn(5, 64).half(), torch.randn(32, 64).half()
    (codes, tokens), (matrix, scale) = (torch_npu.npu_dynamic_quant(t.npu()) for t in (x, weight))
    matrix = torch_npu.npu_format_cast(matrix.T.contiguous(), 29, customize_dtype=torch.int8)
    assert torch_npu.get_npu_format(matrix) == torch_npu.Format.FRACTAL_NZ
    y = torch_npu.npu_quant_matmul(
        codes, matrix, scale, pertoken_scale=tokens, output_dtype=x.dtype
    )
    exact = x.float() @ weight.float().T
    assert (y.cpu() - exact).norm() < 0.02 * exact.norm()


def test_scales_are_packed_with_their_offsets():
    scale, offset = torch.randn(4), torch.tensor([-300, -2.5, 3.5, 300])
    packed = torch_npu.npu_trans_quant_param(scale.npu(), offset.npu()).cpu()
    values, offsets = unpacked(packed.numpy())
    assert values.tolist() == top_19_bits(scale.double().numpy()).tolist()
    assert offsets.tolist() == [-256, -2, 4, 255]
    assert (packed >> 46).tolist() == [1] * 4

    scale = (torch.rand(4096) + 0.5) * -3  # float16 has as many bits of mantissa
    packed = torch_npu.npu_trans_quant_param(scale.npu(), round_mode=1).cpu()
    assert unpacked(packed.numpy())[0].tolist() == scale.half().tolist()
