"""The 8-bit floating-point formats."""

from typing import Final, NamedTuple

import torch

#: The ``dst_type`` for HiFloat8, which PyTorch has no dtype for. Equals ``torch_npu.hifloat8``.
hifloat8: Final = 290


class Format(NamedTuple):
    name: str
    acl_type: int
    dtype: torch.dtype  # of the tensor that holds the codes
    round_modes: tuple[str, ...]  # the default first
    largest: float


HIFLOAT8 = Format("HiFloat8", 34, torch.uint8, ("round", "hybrid"), 32768.0)
E5M2 = Format("E5M2", 35, torch.float8_e5m2, ("rint",), 57344.0)
E4M3FN = Format("E4M3FN", 36, torch.float8_e4m3fn, ("rint",), 448.0)

BY_DTYPE = {form.dtype: form for form in (HIFLOAT8, E5M2, E4M3FN)}

# CANN's numbers, torch_npu's, PyTorch's dtypes, and the numbers that the dispatcher turns those
# dtypes into on their way into an `int` argument.
BY_DST_TYPE: dict[int | torch.dtype, Format] = {
    **dict.fromkeys((34, hifloat8), HIFLOAT8),
    **dict.fromkeys((35, 291, torch.float8_e5m2, 23), E5M2),
    **dict.fromkeys((36, 292, torch.float8_e4m3fn, 24), E4M3FN),
}

#: What the dispatcher makes of other common dtypes there (c10::ScalarType), for error messages.
BY_SCALAR_TYPE = {
    **dict(enumerate((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64))),
    **{5: torch.float16, 6: torch.float32, 7: torch.float64, 11: torch.bool, 15: torch.bfloat16},
    **{25: torch.float8_e5m2fnuz, 26: torch.float8_e4m3fnuz, 44: torch.float8_e8m0fnu},
}
