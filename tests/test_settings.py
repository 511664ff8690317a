"""`settings`, and the policy for slow routes that they set, with no NPU."""

import asyncio
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_cann_ops as cann
from torch_cann_ops import SlowPathError, SlowPathWarning, explain
from torch_cann_ops.routing import chips, settings, slow_paths


def test_slow_path_policy(monkeypatch):
    monkeypatch.setattr(slow_paths, "_warned", set())
    monkeypatch.delenv("TORCH_CANN_OPS_SLOW_PATH", raising=False)

    def warnings_from(*cases):
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always", SlowPathWarning)
            for op, dtype in cases:
                slow_paths.apply_policy(
                    explain(op, dtype, "Ascend310P3"), chips.named("Ascend310P3")
                )
        return len(seen)

    cases = ("argmin", torch.float64), ("argmin", torch.int64), ("div", torch.float64)
    with cann.settings(slow_path="allow"):
        assert warnings_from(*cases) == 0
    assert warnings_from(*cases, *cases) == 3
    with cann.settings(slow_path="error"), pytest.raises(SlowPathError, match="setting is 'error'"):
        warnings_from(*cases)


def test_settings_override_the_environment_and_nest(monkeypatch):
    def current():
        return settings.current("slow_path"), settings.current("check_values")

    monkeypatch.setenv("TORCH_CANN_OPS_SLOW_PATH", "error")
    monkeypatch.setenv("TORCH_CANN_OPS_CHECK_VALUES", "1")
    with cann.settings(slow_path="allow"), ThreadPoolExecutor(1) as pool:
        with cann.settings(check_values=False):
            assert current() == ("allow", False)
        assert current() == ("allow", True)
        assert pool.submit(current).result() == ("error", True)
    assert current() == ("error", True)
    assert torch.autograd.is_multithreading_enabled()


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("check_values", "true", True),
        ("check_values", " False ", False),
        ("direct_launch", "ON", True),
        ("direct_launch", "", False),
        ("slow_path", "ERROR", "error"),
    ],
)
def test_variables_as_people_type_them(name, text, value, monkeypatch):
    monkeypatch.setenv(f"TORCH_CANN_OPS_{name.upper()}", text)
    assert settings.current(name) == value


def test_arguments_as_people_type_them():
    with cann.settings(slow_path="Error", check_values="false"):
        assert (settings.current("slow_path"), settings.current("check_values")) == ("error", False)


@pytest.mark.parametrize("before", [True, False])
def test_blocks_of_asyncio_tasks_may_overlap(before):
    async def block(policy, steps):
        with cann.settings(slow_path=policy):
            for _ in range(steps):
                await asyncio.sleep(0)
            return settings.current("slow_path"), torch.autograd.is_multithreading_enabled()

    async def both():
        return await asyncio.gather(block("allow", 1), block("error", 3))

    with torch.autograd.set_multithreading_enabled(before):
        assert asyncio.run(both()) == [("allow", False), ("error", False)]
        assert torch.autograd.is_multithreading_enabled() == before


def test_bad_settings(monkeypatch):
    message = "slow_path is 'no', but must be one of"
    with pytest.raises(ValueError, match=message), cann.settings(slow_path="no"):
        pass
    monkeypatch.setenv("TORCH_CANN_OPS_CHECK_VALUES", "maybe")
    with pytest.raises(ValueError, match="CHECK_VALUES is 'maybe', but must be one of 0, false, "):
        settings.current("check_values")
