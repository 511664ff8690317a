"""What the NPU tests share."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests import standin
from tests.tensors import as_list
from torch_cann_ops.routing import audit

ROOT = Path(__file__).parents[2]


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


def run_script(script, environment):
    """Runs Python code that asserts for itself in a new process, and returns its error output."""
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=environment,
        cwd=ROOT,
        text=True,
        capture_output=True,
        timeout=300,
    )
    if done.returncode:
        pytest.fail(f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}", pytrace=False)
    return done.stderr
