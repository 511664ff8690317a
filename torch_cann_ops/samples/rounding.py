import torch
from torch import Tensor


def round_once(values: Tensor, dtype: torch.dtype) -> Tensor:
    """To nearest even, in one step."""
    if dtype.itemsize == 2:
        info, values = torch.finfo(dtype), values.double()
        binade = torch.ldexp(torch.full_like(values, 0.5), values.frexp().exponent.clamp(max=200))
        step = binade.clamp(min=info.smallest_normal) * info.eps
        values = (values / step).round() * step
    return values.to(dtype)
