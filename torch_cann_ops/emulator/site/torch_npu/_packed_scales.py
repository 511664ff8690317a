"""``npu_trans_quant_param``, which packs a scale for the quantised products."""

import torch
from torch import Tensor

from torch_cann_ops.composite.products import pack_scale
from torch_cann_ops.emulator import _native
from torch_cann_ops.meta.common import check_choice, check_tensor
from torch_cann_ops.meta.products import require_shape

_OP = "npu_trans_quant_param"
_SCHEMA = f"{_OP}(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor"


def _compute(scale: Tensor, offset: Tensor | None = None, round_mode: int | None = 0) -> Tensor:
    check_tensor(_OP, "scale", scale, (torch.float32,))
    check_choice(_OP, "round_mode", round_mode or 0, (0, 1))
    if offset is not None:
        check_tensor(_OP, "offset", offset, (torch.float32,))
        if scale.numel() > 1:
            require_shape(_OP, "offset", offset, scale.shape, (1,), why="to suit scale")
    if round_mode:  # to the nearest value of 19 bits, with ties to even
        bits = scale.view(torch.int32)
        scale = (bits + 0xFFF + (bits >> 13 & 1)).view(torch.float32)
    return pack_scale(scale, offset)


_public, _on_host = (torch.library.Library(name, "FRAGMENT") for name in ("npu", "npu_twin"))
for _library, _key in ((_public, "Meta"), (_on_host, "CPU")):
    _library.define(_SCHEMA)
    _library.impl(_OP, _compute, _key)
_public.impl(_OP, torch.library.fallthrough_kernel, "Autograd")
_native.register_kernel(f"npu::{_OP}", substitute=f"npu_twin::{_OP}")
