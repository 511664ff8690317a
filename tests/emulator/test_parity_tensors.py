"""Tensors behave alike on the emulated card and with the real torch_npu."""

import contextlib

import pytest
import torch
import torch.nn.functional as F

from tests import standin

pytestmark = [pytest.mark.npu, pytest.mark.played_as("Ascend910B4")]


@pytest.fixture
def names():
    host, index = torch.ones(3, 4), torch.tensor([0, 1])
    scalar, pinned = torch.tensor(2.0), host.pin_memory()
    return locals() | {"x": host.npu(), "torch": torch, "F": F}


@pytest.mark.parametrize(
    "statement",
    [
        "x + host",
        "host + x",
        "x @ host.T",
        "torch.cat([x, torch.empty(0)])",
        "torch.where(host > 0, x, x)",
        "scalar.add_(scalar.npu())",
        "x.index_select(0, index)",
        "F.embedding(index, x)",
        "torch.stack([x[0, 0], scalar])",
        "x.clamp(max=scalar)",
        "x.index_select(0, index[0])",
        "torch.repeat_interleave(x[:2], index, dim=0)",
    ],
)
def test_a_cpu_operand_is_refused(statement, names):
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        exec(statement, names)


def test_a_cpu_scalar_is_taken(names):
    assert (names["scalar"] + names["x"]).cpu().tolist() == [[3] * 4] * 3


def test_numpy_is_refused(names):
    with pytest.raises(TypeError, match="can't convert npu:0 device type tensor to numpy"):
        names["x"].numpy()


@pytest.mark.filterwarnings("ignore:Device do not support double")
@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("x.double()", torch.float32),
        ("x.to(torch.float64)", torch.float32),
        ("x.to('npu', torch.float64)", torch.float64),
        ("host.double().npu().double()", torch.float64),
        ("torch.empty(1, dtype=torch.float64, device='npu')", torch.float64),
    ],
)
def test_float64(expression, dtype, names):
    assert eval(expression, names).dtype == dtype


def test_moving_a_module_keeps_its_parameters():
    layer = torch.nn.Linear(2, 2)
    weight = layer.weight
    assert layer.npu().weight is weight
    assert (str(weight.device), weight.type()) == ("npu:0", "torch.npu.FloatTensor")


@contextlib.contextmanager
def counting_waits():
    counts = []
    if standin.is_active():
        torch.npu.synchronize()
        with standin.record() as seen:
            yield counts
        counts.append(seen.synchronizations)
    else:
        recording = pytest.importorskip("tests.emulator.recording", exc_type=ImportError)
        with recording.recorded() as results:
            yield counts
        counts.append(recording.waits_in(results))


@pytest.mark.parametrize(
    ("statement", "count"),
    [
        ("host.npu()", 1),
        ("host.to('npu', non_blocking=True)", 1),
        ("x.copy_(pinned)", 1),
        ("x.copy_(pinned, non_blocking=True)", 0),
        ("pinned.to('npu', non_blocking=True)", 0),
        ("torch.tensor([1], device='npu')", 1),
        ("x.cpu()", 1),
        ("x[:0].cpu()", 0),
        ("assert x.to('cpu', non_blocking=True).is_pinned()", 0),
        ("host.copy_(x, non_blocking=True)", 1),
        ("pinned.copy_(x, non_blocking=True)", 0),
        ("x[0, 0].item()", 1),
        ("x[0] = 1.0", 0),
        ("x[0] = host[0]", 1),
        ("x * scalar", 0),
    ],
)
def test_waits(statement, count, names):
    with counting_waits() as counts:
        exec(statement, names)
    assert counts == [count]
