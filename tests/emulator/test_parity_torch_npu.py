"""`torch_npu` and `torch.npu` answer alike on the emulated card and with the real torch_npu."""

import functools
import importlib
import importlib.metadata
import importlib.util
import runpy
from pathlib import Path

import pytest
import torch

from torch_cann_ops.emulator import cards

pytestmark = [pytest.mark.npu, pytest.mark.played_as("Ascend910B4")]


@pytest.fixture
def torch_npu():
    return importlib.import_module("torch_npu")


@pytest.fixture
def second_device():
    if torch.npu.device_count() < 2:
        pytest.skip("needs two devices")
    return torch.device("npu:1")


def test_it_is_found_as_libraries_look_for_it(torch_npu):
    assert importlib.util.find_spec("torch_npu").origin == torch_npu.__file__
    assert importlib.metadata.version("torch_npu") == torch_npu.__version__
    assert importlib.metadata.packages_distributions()["torch_npu"][0] == "torch_npu"
    assert torch.npu is torch_npu.npu is torch.get_device_module("npu")
    assert torch.accelerator.current_accelerator().type == "npu"
    assert isinstance(torch.version.cann, str)
    assert torch.distributed.is_hccl_available()
    assert torch.distributed.get_default_backend_for_device("npu") == "hccl"


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("is_available is_initialized is_bf16_supported is_jit_compile_false", bool),
        ("is_current_stream_capturing is_autocast_enabled get_mm_bmm_format_nd", bool),
        ("device_count current_device get_soc_version initial_seed", int),
        ("memory_allocated max_memory_allocated memory_reserved max_memory_reserved", int),
        ("get_device_name get_allocator_backend memory_summary", str),
        ("synchronize empty_cache reset_peak_memory_stats init", type(None)),
        ("get_rng_state_all get_amp_supported_dtype", list),
        ("mem_get_info", tuple),
        ("get_rng_state", torch.Tensor),
    ],
)
def test_return_types(names, kind):
    torch.ones(1).npu()
    assert {type(getattr(torch.npu, name)()) for name in names.split()} == {kind}


def test_the_chip():
    found = torch.npu.get_device_properties("npu:0")
    assert found.name == torch.npu.get_device_name() == "Ascend910B4"
    assert torch.npu.get_soc_version() == 224
    sizes = (found.total_memory, found.cube_core_num, found.vector_core_num, found.L2_cache_size)
    assert all(type(size) is int and size > 0 for size in sizes)
    assert (found.major, found.multi_processor_count) == (None, found.vector_core_num)
    with pytest.warns(UserWarning, match="TORCH_NPU_DEVICE_CAPABILITY"):
        assert torch.npu.get_device_capability() is None


def test_devices_are_named_in_every_way(second_device):
    for spelling in (1, "npu:1", second_device):
        with torch.npu.device(spelling):
            assert torch.npu.current_device() == 1
            assert torch.ones(1).npu().device == second_device
        assert torch.npu.current_device() == 0
        assert torch.ones(1).npu(spelling).device == second_device
    assert torch.nn.Linear(1, 1).npu(1).weight.device == second_device
    assert torch.ones(1).npu().is_npu
    assert not torch.ones(1).is_npu


def test_devices_that_do_not_exist():
    beyond = torch.npu.device_count()
    with pytest.raises(RuntimeError):
        torch.npu.set_device(beyond)
    with pytest.raises(AssertionError, match="Invalid device id"):
        torch.npu.get_device_name(beyond)
    with pytest.raises(ValueError, match="Expected a npu device, but got: cpu"):
        torch.npu.set_device("cpu")
    assert torch.npu.current_device() == 0


def test_a_stream_brings_its_device_and_both_are_restored(second_device):
    side = torch.npu.Stream(second_device)
    assert isinstance(side, torch.Stream)
    assert type(side.npu_stream) is int
    with torch.npu.stream(side):
        assert torch.npu.current_device() == 1
        assert torch.npu.current_stream() == side != torch.npu.default_stream()
        assert isinstance(torch.npu.current_stream(), torch.npu.Stream)
        with torch.npu.stream(None):
            assert torch.npu.current_stream() in {side}
    assert torch.npu.current_device() == 0
    assert torch.npu.current_stream(1) == torch.npu.default_stream(1)


def test_events():
    side, event = torch.npu.Stream(), torch.npu.Event()
    assert event.query() is True
    event.record()
    side.wait_event(event)
    event.wait(side)
    torch.npu.current_stream().wait_stream(side)
    later = side.record_event()
    assert isinstance(later, torch.npu.Event)
    later.synchronize()
    assert later.query() is side.query() is True


def test_seeds_reach_the_default_generators(second_device):
    torch.manual_seed(5)
    torch.npu.manual_seed(6)
    assert [each.initial_seed() for each in torch.npu.default_generators[:2]] == [6, 5]
    state = torch.npu.get_rng_state()
    assert (state.dtype, state.device.type) == (torch.uint8, "cpu")
    torch.npu.set_rng_state(state, second_device)
    assert torch.npu.default_generators[1].initial_seed() == 6


def test_memory_counts_a_live_tensor():
    before = torch.npu.memory_allocated()
    torch.npu.reset_peak_memory_stats()
    x = torch.empty(2**16, dtype=torch.uint8, device="npu")
    held = torch.npu.memory_allocated()
    assert 2**16 <= held - before <= 2**16 + 512
    assert torch.npu.memory_stats()["allocated_bytes.all.current"] == held
    assert len(stats := torch.npu.memory_stats()) == 123
    assert {"inactive_split_bytes.all.peak", "allocation.small_pool.freed"} <= set(stats)
    del x
    assert (torch.npu.memory_allocated(), torch.npu.max_memory_allocated()) == (before, held)


def test_formats(torch_npu):
    names = [str(torch_npu.get_npu_format(torch.ones([2] * rank).npu())) for rank in (2, 4, 5)]
    assert names == ["ND", "NCHW", "NCDHW"]
    values = torch.randn(32, 32).half()
    torch.npu.config.allow_internal_format = True
    try:
        nz = torch_npu.npu_format_cast(values.npu(), torch_npu.Format.FRACTAL_NZ)
        assert torch_npu.get_npu_format(nz) == torch_npu.get_npu_format(nz.t()) == 29
        assert torch_npu.npu_format_cast(nz, 29).data_ptr() == nz.data_ptr()
        plain = torch_npu.npu_format_cast(nz, 2)
        assert torch_npu.get_npu_format(plain) is torch_npu.Format.ND
        assert torch.equal(plain.cpu(), values)
    finally:
        torch.npu.config.allow_internal_format = False
    with pytest.raises(NotImplementedError):
        torch_npu.get_npu_format(values)


def test_legacy_types():
    x = torch.npu.FloatTensor([1, 2])
    assert (x.device.type, x.tolist()) == ("npu", [1, 2])
    assert isinstance(x, torch.npu.FloatTensor)
    assert not isinstance(x.cpu(), torch.npu.FloatTensor)
    assert torch.ones(1).type(torch.npu.IntTensor).type() == "torch.npu.IntTensor"


def test_autocast_defaults_to_float16():
    with torch.npu.amp.autocast():
        assert torch.npu.is_autocast_enabled()
        assert torch.npu.get_autocast_dtype() == torch.float16
    assert not torch.npu.is_autocast_enabled()


def test_dtype_numbers(torch_npu):
    ours = runpy.run_path(str(cards.SITE / "torch_npu" / "_dtypes.py"))
    numbers = {name: value for name, value in ours.items() if not name.startswith("_")}
    assert {name: getattr(torch_npu, name) for name in numbers} == numbers


@pytest.mark.standin
def test_the_names_that_we_say_torch_npu_has():
    _, *paragraphs = Path(cards.SITE, "torch_npu", "real_names.txt").read_text().split("\n\n")
    for heading, *names in map(str.split, paragraphs):
        module = importlib.import_module(heading.rstrip(":"))
        is_submodule = functools.partial(importlib.util.find_spec, package=module.__name__)
        assert [n for n in names if not hasattr(module, n) and not is_submodule(f".{n}")] == []
        assert {n for n in getattr(module, "__all__", ()) if hasattr(module, n)} <= set(names)
