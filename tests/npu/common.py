"""What the NPU tests share."""

import torch

from tests import standin
from tests.tensors import as_list
from torch_cann_ops import audit

FRACTAL_NZ = 29


def soc():
    return torch.npu.get_device_name()


def is_950():
    return soc().startswith("Ascend950")


def to_cpu(result):
    """The results of an NPU call, which are new, contiguous and in a plain format."""
    tensors = as_list(result)
    assert all(tensor.device.type == "npu" and tensor.is_contiguous() for tensor in tensors)
    return [tensor.cpu() for tensor in tensors]


def check(record, call, result):
    """`record.check` for the results of an NPU, leaving out the 950's two exceptions."""
    result = to_cpu(result)
    if is_950() and record.name == "div":
        x, divisor = (operand.double() for operand in call.args)
        divisor = divisor.reshape([1] * (x.dim() - divisor.dim()) + [*divisor.shape])
        divisor = divisor.repeat(
            [n // max(p, 1) for n, p in zip(x.shape, divisor.shape, strict=True)]
        )
        parts = torch.stack([x, divisor, x / divisor])
        flushed = ((parts != 0) & (parts.abs() < 2.0**-126)).any(0)
        if torch.float64 not in (operand.dtype for operand in call.args) and flushed.any():
            result[0][flushed] = call(record.reference)[flushed]
    if is_950() and record.name == "grouped_quant_max" and result[1].itemsize == 2:
        amax = call(record.reference)[1]
        result[1] = torch.where(amax.isfinite(), result[1], amax)
    record.check(call, result)


def observe(function, *args, **kwargs):
    """The result of one call, the route that `audit` reports, and what the stand-in saw."""
    with audit(soc()) as report, standin.record() as seen:
        result = function(*args, **kwargs)
    (route,) = report
    return result, route, seen


def assert_no_leak():
    assert standin.open_handles() == standin.Handles()


def in_private_format(tensor):
    """The tensor on the NPU, in FRACTAL_NZ. The stand-in has that cast only as a 910B or a 950."""
    import torch_npu

    torch.npu.config.allow_internal_format = True
    try:
        cast = torch_npu.npu_format_cast(tensor.npu(), FRACTAL_NZ)
    finally:
        torch.npu.config.allow_internal_format = False
    assert torch_npu.get_npu_format(cast) == FRACTAL_NZ
    return cast
