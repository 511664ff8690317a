"""What the offered `torch_npu` does that the real one cannot be asked about on the stand-in."""

import importlib
import math
import unittest

import pytest
import torch
import torch_npu

from torch_cann_ops import emulate

LACKS = "is in the real torch_npu, but the emulated card of torch_cann_ops lacks it"


@pytest.mark.parametrize(
    "name",
    ["torch_npu.npu_nms_v4", "torch_npu.npu.NPUPluggableAllocator", "torch_npu.utils.flops_count"],
)
def test_a_name_that_we_lack_says_so_however_it_is_reached(name):
    parent, _, last = name.rpartition(".")
    module = importlib.import_module(parent)
    assert not hasattr(module, last)
    with pytest.raises(AttributeError, match=f"{name} {LACKS}"):
        getattr(module, last)
    for statement in (f"from {parent} import {last}", f"import {name}"):
        with pytest.raises(ImportError, match=f"{name} {LACKS}"):
            exec(statement)


def test_a_misspelt_name_is_not_blamed_on_the_emulator():
    with pytest.raises(AttributeError, match="has no attribute 'synchronise'"):
        torch.npu.synchronise()
    assert importlib.util.find_spec("torch_npu.nothing") is None


def test_emulate_may_be_repeated_and_not_changed():
    emulate("a2", devices=2)
    with pytest.raises(
        RuntimeError, match=r"already emulates Ascend910B4 .* change to Ascend310P3"
    ):
        emulate("310P", devices=2)


def test_a_format_cast_has_a_gradient_and_heeds_the_setting(monkeypatch):
    monkeypatch.setattr(torch.npu.npu_config, "options", {})
    x = torch.randn(4, 4, device="npu", requires_grad=True)
    with pytest.warns(UserWarning, match="allow_internal_format"):
        nz = torch_npu.npu_format_cast(x, 29)
    assert (torch_npu.get_npu_format(nz), torch_npu.get_npu_format(x)) == (29, 2)
    torch.testing.assert_close(torch.autograd.grad(nz.square().sum(), x)[0], 2 * x)
    torch.npu.config.allow_internal_format = False
    with pytest.warns(UserWarning, match="allow_internal_format"):
        assert torch_npu.get_npu_format(torch_npu.npu_format_cast(x, 29)) == 2
    torch.npu.config.allow_internal_format = True
    y = x.detach()
    assert torch_npu.npu_format_cast_(y, 29) is y
    assert torch_npu.get_npu_format(y) == 29
    with pytest.raises(ValueError, match="acl_format is 77"):
        torch_npu.npu_format_cast(x, 77)


@pytest.mark.parametrize(("dynamic", "scale"), [(True, 4.0), (False, 8.0)])
def test_an_overflow_skips_the_step_only_when_scaling_is_dynamic(dynamic, scale):
    weight = torch.ones(1, device="npu", requires_grad=True)
    scaler = torch.npu.amp.GradScaler(init_scale=8.0, dynamic=dynamic)
    optimizer = torch.optim.SGD([weight], lr=1)
    scaler.scale((weight * math.inf).sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert (scaler.get_scale(), weight.item()) == (scale, 1 if dynamic else -math.inf)


def test_an_overflow_skips_later_optimizers_until_the_update():
    first, second = (torch.ones(1, device="npu", requires_grad=True) for _ in range(2))
    scaler = torch.npu.amp.GradScaler()
    optimizers = [torch.optim.SGD([weight], lr=1) for weight in (first, second)]
    for factor, expected in ((math.inf, 1), (1, 0)):
        first.grad = second.grad = None
        scaler.scale(first * factor + second).backward()
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()
        assert first.item() == second.item() == expected


def test_pytorchs_profiler_sees_the_ops_and_no_time_on_the_device(capfd):
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.NPU]
    with torch.profiler.profile(activities=activities) as profile:
        torch.ones(2, device="npu").sin()
    times = {event.key: event.device_time_total for event in profile.key_averages()}
    assert times["aten::sin"] == 0
    assert "Exception" not in capfd.readouterr().err


def test_questions_about_the_card_do_not_break_a_compiled_graph():
    def scaled(x):
        return x * torch.npu.device_count() + torch.npu.current_device() * torch.npu.is_available()

    compiled = torch.npu.npugraph_ex.inference.cache_compile(scaled)
    assert compiled(torch.ones(2).npu()).tolist() == [2, 2]


def test_hccl_refuses_an_old_gloo(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.7.1"))
    with pytest.raises(RuntimeError, match=r"hccl needs torch 2\.9 or later, and this is 2\.7\.1"):
        torch_npu.distributed._new_backend(None, None)


def test_events_time_the_host():
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    start.record()
    end.record()
    assert start.elapsed_time(end) >= 0


def test_the_profiler_runs_the_block_and_says_once_that_it_measures_nothing(tmp_path, capsys):
    profiler = torch_npu.profiler
    for _ in range(2):
        with profiler.profile(
            activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
            schedule=profiler.schedule(wait=0, active=1),
            on_trace_ready=profiler.tensorboard_trace_handler(str(tmp_path)),
            experimental_config=profiler._ExperimentalConfig(
                profiler_level=profiler.ProfilerLevel.Level1,
                aic_metrics=profiler.AiCMetrics.PipeUtilization,
            ),
        ) as running:
            running.step()
    assert capsys.readouterr().err.count("nothing is measured") == 1
    assert list(tmp_path.iterdir()) == []


def test_data_loader_with_workers_and_pinned_memory():
    data = torch.arange(8.0)
    loader = torch.utils.data.DataLoader(data, batch_size=2, num_workers=2, pin_memory=True)
    batches = list(loader)
    assert all(batch.is_pinned() for batch in batches)
    assert torch.equal(torch.cat([batch.npu(non_blocking=True) for batch in batches]).cpu(), data)


@pytest.mark.parametrize(
    ("check", "alike", "unlike"),
    [
        ("assertRtolEqual", "x, x.cpu().numpy() * (1 + 5e-5)", "x, x * 1.001"),
        ("assertRtolEqual", "x.half(), (x + 5e-4).half()", "x.half(), x"),
        ("assertRtolEqual", "[x, x > 2], (x, x > 2)", "[x, x > 2], (x, x > 3)"),
        ("assertRtolEqual", "x / 0, x / 0", "x, x / 0"),
        ("assertRtolEqual", "x, [0, 1, 2, 3]", "x, [[0, 1, 2, 3]]"),
        ("assertEqual", "{'a': [x]}, {'a': [x.cpu() + 5e-6]}", "{'a': [x]}, {'a': [x + 5e-5]}"),
        ("assertEqual", "x, x + 0.1, 0.2", "x, x + float('nan'), 0.2"),
        ("assertEqual", "x[1:2], 1", "2**60, 2**60 + 1"),
        ("assertEqual", "(x.shape, 'a'), ([4], 'a')", "x.dtype, torch.half"),
    ],
)
def test_the_base_of_npu_tests_compares_values(check, alike, unlike):
    from torch_npu.testing.testcase import TestCase

    compare, names = getattr(TestCase(), check), {"x": torch.arange(4.0).npu(), "torch": torch}
    compare(*eval(alike, names))
    with pytest.raises(AssertionError):
        compare(*eval(unlike, names))


def test_npu_tests_get_samples_and_choose_chips():
    from torch_npu.testing.common_utils import SupportedDevices, create_common_tensor

    on_cpu, on_npu = create_common_tensor(["float16", 0, (2, 3)], 1, 2)
    assert (on_npu.is_npu, on_npu.dtype) == (True, torch.float16)
    assert on_npu.tolist() == on_cpu.tolist()
    assert SupportedDevices(["Ascend910B"])(lambda: "ran")() == "ran"
    with pytest.raises(unittest.SkipTest):
        SupportedDevices(["Ascend910A", "Ascend910_93"])(lambda: "ran")()
