"""The quantised formats, and the numbers and dtypes that name them."""

from typing import Final, NamedTuple

import torch

#: The ``dst_type`` for HiFloat8, which PyTorch has no dtype for. Equals ``torch_npu.hifloat8``.
hifloat8: Final = 290
#: The ``dst_type`` for FP4 E2M1, two to a byte. Equals ``torch_npu.float4_e2m1fn_x2``.
float4_e2m1fn_x2: Final = 296


class Format(NamedTuple):
    name: str
    acl_type: int
    dtype: torch.dtype  # of the tensor that holds the codes
    round_modes: tuple[str, ...]  # the default first
    largest: float
    bits: int = 8

    @property
    def per_element(self) -> int:
        """How many codes an element of ``dtype`` holds, the first in its lowest bits."""
        return self.dtype.itemsize * 8 // self.bits


HIFLOAT8 = Format("HiFloat8", 34, torch.uint8, ("round", "hybrid"), 32768.0)
E5M2 = Format("E5M2", 35, torch.float8_e5m2, ("rint",), 57344.0)
E4M3FN = Format("E4M3FN", 36, torch.float8_e4m3fn, ("rint",), 448.0)
E2M1 = Format("FP4 E2M1", 40, torch.uint8, ("rint", "round", "floor"), 6.0, bits=4)
E1M2 = Format("FP4 E1M2", 41, torch.uint8, ("rint", "round", "floor"), 1.75, bits=4)
INT8 = Format("int8", 2, torch.int8, ("rint",), 127.0)
INT4 = Format("int4", 29, torch.int32, ("rint",), 7.0, bits=4)
#: The powers of two that scale MX blocks.
E8M0 = Format("E8M0", 37, torch.uint8, (), 2.0**127)

FLOAT8 = (HIFLOAT8, E5M2, E4M3FN)
FLOAT4 = (E2M1, E1M2)
MX = (E4M3FN, E5M2, *FLOAT4)
#: How many elements share an MX scale, unless an op is told otherwise.
MX_BLOCK = 32
#: A card stores MX scales in pairs, each of which covers this many elements.
MX_PAIR = 2 * MX_BLOCK

#: What a user writes for each.
SPELLINGS = {
    HIFLOAT8: "torch_cann_ops.hifloat8",
    E5M2: "torch.float8_e5m2",
    E4M3FN: "torch.float8_e4m3fn",
    E2M1: "torch_cann_ops.float4_e2m1fn_x2",
    E1M2: "torch_npu.float4_e1m2fn_x2",
    INT8: "torch.int8",
    INT4: "torch.quint4x2",
    E8M0: "torch.float8_e8m0fnu",
}

BY_ACL_TYPE = {form.acl_type: form for form in SPELLINGS}

#: As torch_npu's ops name them: by CANN's number plus 256, by PyTorch's dtype, or by the number
#: that the dispatcher turns that dtype into on its way into an ``int`` argument.
BY_TORCH_NPU_TYPE: dict[int | torch.dtype, Format] = {
    **{form.acl_type + 256: form for form in SPELLINGS},
    **dict.fromkeys((torch.int8, 1), INT8),
    **dict.fromkeys((torch.quint4x2, 16), INT4),
    **dict.fromkeys((torch.float8_e5m2, 23), E5M2),
    **dict.fromkeys((torch.float8_e4m3fn, 24), E4M3FN),
    **dict.fromkeys((torch.float8_e8m0fnu, 44), E8M0),
    **dict.fromkeys((getattr(torch, "float4_e2m1fn_x2", 45), 45), E2M1),  # new in torch 2.8
}

BY_DTYPE = {form.dtype: form for form in FLOAT8}

#: The grouped ops take the 8-bit floats by CANN's own numbers too.
BY_DST_TYPE = {name: form for name, form in BY_TORCH_NPU_TYPE.items() if form in FLOAT8}
BY_DST_TYPE.update((form.acl_type, form) for form in FLOAT8)

#: What the dispatcher makes of other common dtypes there (c10::ScalarType), for error messages.
BY_SCALAR_TYPE = {
    **dict(enumerate((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64))),
    **{5: torch.float16, 6: torch.float32, 7: torch.float64, 11: torch.bool, 15: torch.bfloat16},
    **{25: torch.float8_e5m2fnuz, 26: torch.float8_e4m3fnuz, 44: torch.float8_e8m0fnu},
    **{12: torch.qint8, 13: torch.quint8, 14: torch.qint32},
}
