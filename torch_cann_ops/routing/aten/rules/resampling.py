"""Pooling, grid sampling and antialiased resizing, where the sizes or the chip decide."""

from typing import Any

import torch

from ..operands import Operand
from ..planning import RULES, Call, Rule, rule


def _grid_sampler(entry_point: str) -> Rule:
    def follow(call: Call, x: Operand, **_: Any) -> None:
        call.enter(entry_point, x.dtype)
        if not call.on("910B", "950"):
            call.doubt(f"aclnn{entry_point} reaches this chip's AI Core only for some shapes")
        call.run("GridSample", x.dtype)

    return follow


RULES["grid_sampler_2d"] = _grid_sampler("GridSampler2D")
RULES["grid_sampler_3d"] = _grid_sampler("GridSampler3D")
RULES["grid_sampler_2d_backward"] = _grid_sampler("GridSampler2DBackward")
RULES["grid_sampler_3d_backward"] = _grid_sampler("GridSampler3DBackward")


@rule("affine_grid_generator_backward")
def _affine_grid_backward(call: Call, grad: Operand, **_: Any) -> None:
    """torch_npu writes the base grid a column at a time, and multiplies by it."""
    call.then("linspace", dtype=grad.dtype)
    column = Operand(grad.dtype, (grad.numel // 2,), (3,))
    call.then("fill", into=column, x=column)
    call.then("bmm", x=grad)


@rule("adaptive_avg_pool2d", "_adaptive_avg_pool2d")
def _adaptive_avg_pool2d(call: Call, x: Operand, output_size: list[int]) -> None:
    call.enter("AdaptiveAvgPool2d", x.dtype)
    if set(output_size) != {1}:
        call.run("AdaptiveAvgPool2d", x.dtype)


@rule("_adaptive_avg_pool2d_backward")
def _adaptive_avg_pool2d_backward(call: Call, grad_output: Operand, x: Operand) -> None:
    call.enter("AdaptiveAvgPool2dBackward", x.dtype)
    if grad_output.shape[-2:] != (1, 1):
        call.run("AdaptiveAvgPool2dGrad", x.dtype)


def _antialiased(entry_point: str) -> Rule:
    def follow(call: Call, output_size: list[int], input_size: Any = None, **_: Any) -> None:
        image = call.operands[0]
        sizes = zip((input_size or image.shape)[-2:], output_size, strict=True)
        if input_size is None:
            fits = all(before <= 50 * after for before, after in sizes)
        elif "Bilinear" in entry_point:
            fits = all(before >= 0.02 * after for before, after in sizes)
        else:
            fits = all(before >= 0.03 * after and after <= 8192 for before, after in sizes)
        if not (fits and call.on("910B", "950")):
            return call.fall_back(
                "torch_npu has no antialiasing kernel for these sizes on this chip"
            )
        call.enter(entry_point, image.dtype)

    return follow


RULES["_upsample_bilinear2d_aa"] = _antialiased("UpsampleBilinear2dAA")
RULES["_upsample_bilinear2d_aa_backward"] = _antialiased("UpsampleBilinear2dAABackward")
RULES["_upsample_bicubic2d_aa"] = _antialiased("UpsampleBicubic2dAA")
RULES["_upsample_bicubic2d_aa_backward"] = _antialiased("UpsampleBicubic2dAAGrad")


def _adaptive_max_pool3d(entry_point: str) -> Rule:
    def follow(call: Call, x: Operand, **_: Any) -> None:
        if x.dtype == torch.float64:
            return call.fall_back("torch_npu has no 3-d adaptive max pool for float64")
        call.enter(entry_point, x.dtype)

    return follow


RULES["adaptive_max_pool3d"] = _adaptive_max_pool3d("AdaptiveMaxPool3d")
RULES["adaptive_max_pool3d_backward"] = _adaptive_max_pool3d("AdaptiveMaxPool3dBackward")


@rule("max_pool2d_with_indices")
def _max_pool2d(call: Call, x: Operand, **_: Any) -> None:
    call.enter("MaxPool2dWithIndices" if call.on("950") else "MaxPool2dWithMask", x.dtype)


@rule("max_pool2d_with_indices_backward")
def _max_pool2d_backward(call: Call, x: Operand, **_: Any) -> None:
    # The indices are not checked: a card's own forward pass makes the int8 mask that it wants.
    name = "MaxPool2dWithIndicesBackward" if call.on("950") else "MaxPool2dWithMaskBackward"
    call.enter(name, x.dtype)
