"""The legacy constructors, such as ``torch.npu.FloatTensor``."""

from typing import Any

import torch

__all__ = [
    *("BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor"),
    *("FloatTensor", "HalfTensor", "IntTensor", "LongTensor", "ShortTensor"),
]


class _TensorType(type):
    dtype: torch.dtype
    on_cpu: type[torch.Tensor]

    def __call__(cls, *args: Any, device: Any = "npu") -> torch.Tensor:
        return cls.on_cpu(*args).to(device)

    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, torch.Tensor) and (x.device.type, x.dtype) == ("npu", cls.dtype)


def _like(on_cpu: Any) -> _TensorType:
    # `Tensor.type` parses the name.
    return _TensorType(
        f"torch.npu.{on_cpu.__name__}", (), {"dtype": on_cpu.dtype, "on_cpu": on_cpu}
    )


BFloat16Tensor = _like(torch.BFloat16Tensor)
BoolTensor = _like(torch.BoolTensor)
ByteTensor = _like(torch.ByteTensor)
CharTensor = _like(torch.CharTensor)
DoubleTensor = _like(torch.DoubleTensor)
FloatTensor = _like(torch.FloatTensor)
HalfTensor = _like(torch.HalfTensor)
IntTensor = _like(torch.IntTensor)
LongTensor = _like(torch.LongTensor)
ShortTensor = _like(torch.ShortTensor)
