"""The stand-in's runtime catches the mistakes that it is there to catch."""

import ctypes
import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests import standin
from tests.processes import run_python
from tests.standin import direct
from tests.standin.direct import AclError, Described, Handle, call, cann

pytestmark = pytest.mark.standin

DEVICE_TO_HOST = 2


@pytest.fixture
def x():
    return torch.tensor([[3.0, 1.0, 2.0], [0.0, 5.0, 4.0]]).npu()


@pytest.fixture
def out():
    return torch.tensor([-1, -1]).npu()


@pytest.fixture
def workspace():
    return torch.zeros(1024, dtype=torch.uint8).npu()


@pytest.fixture
def planned(x, out):
    """An ArgMin executor that waits for its phase 2."""
    handles = direct.create_tensor(x), direct.create_tensor(out)
    yield direct.plan("aclnnArgMin", handles[0], ctypes.c_int64(1), False, handles[1])[1]
    for handle in handles:
        cann().aclDestroyTensor(handle)


def peek(address, size):
    """Reads device memory without waiting for any stream."""
    buffer, size = ctypes.create_string_buffer(size), ctypes.c_size_t(size)
    direct.check(cann().aclrtMemcpy(buffer, size, Handle(address), size, DEVICE_TO_HOST))
    return buffer.raw


def test_reports_its_chip():
    assert torch.npu.get_device_name() == standin.soc()
    assert standin.soc().startswith(f"Ascend{direct.chip().rstrip('B')}")


def test_host_cannot_read_device_memory(x):
    libc = ctypes.CDLL(None, use_errno=True)
    reader, writer = os.pipe()
    written = libc.write(writer, Handle(x.data_ptr()), ctypes.c_size_t(4))
    os.close(reader)
    os.close(writer)
    assert (written, ctypes.get_errno()) == (-1, errno.EFAULT)


@pytest.mark.usefixtures("x")
def test_fresh_memory_is_poisoned_and_bounded():
    address, size = Handle(), 5 << 20
    direct.check(cann().aclrtMalloc(ctypes.byref(address), ctypes.c_size_t(size), 0))
    assert peek(address.value, size) == bytes([standin.POISON]) * size
    with pytest.raises(AclError, match="past the end"):
        peek(address.value + 1, size)
    direct.check(cann().aclrtFree(address))
    with pytest.raises(AclError, match="not device memory"):
        peek(address.value, 1)


def test_descriptors_are_checked_against_memory(x, out):
    with pytest.raises(AclError, match="runs past its storage"):
        call("aclnnArgMin", Described(x, storage_size=5), 1, False, out)
    with pytest.raises(AclError, match="past the end of their allocation"):
        call("aclnnArgMin", Described(x, storage_size=1 << 40), 1, False, out)
    with pytest.raises(AclError, match="not device memory"):
        call("aclnnArgMin", x.cpu(), 1, False, out)


def test_streams_run_only_when_waited_for(x, out):
    call("aclnnArgMin", x, 1, False, out)
    assert peek(out.data_ptr(), 16) == b"\xff" * 16
    assert out.tolist() == [1, 0]


def test_only_an_event_orders_two_streams(x, out):
    side = torch.npu.Stream()
    with torch.npu.stream(side):
        call("aclnnArgMin", x, 1, False, out)
    assert out.tolist() == [-1, -1]
    torch.npu.current_stream().wait_stream(side)
    assert out.tolist() == [1, 0]


def test_workspace_is_overwritten(planned, workspace):
    direct.launch("aclnnArgMin", workspace, planned)
    assert workspace.cpu().eq(standin.POISON).all()


def test_small_workspace_is_refused(planned, workspace):
    with pytest.raises(AclError, match="workspace is too small"):
        direct.launch("aclnnArgMin", workspace[1:], planned)


def test_stream_of_another_device_is_refused(planned, workspace):
    with pytest.raises(AclError, match="107003"):
        direct.launch("aclnnArgMin", workspace, planned, torch.npu.Stream(1))


def test_operand_of_another_device_is_refused(x, out):
    with pytest.raises(AclError, match="tensor is on another device"):
        call("aclnnArgMin", x.to("npu:1"), 1, False, out)


def test_log_names_device_and_stream(x):
    there, side = x.to("npu:1"), torch.npu.Stream(1)
    torch.npu.synchronize(1)
    with standin.record() as seen, torch.npu.device(1), torch.npu.stream(side):
        there.argmin(1)
    (launch,) = seen.launches
    assert (launch.function, launch.dtype, launch.core) == ("aclnnArgMin", "float32", "ai_core")
    assert (launch.device, launch.stream) == (1, side.npu_stream)
    assert launch.library == "libopapi_math.so"


def test_synchronizations_are_counted(x):
    with standin.record() as outer:
        with standin.record() as inner:
            total = x.sum()
        total.item()
    assert (inner.synchronizations, outer.synchronizations) == (0, 1)
    assert inner.functions == outer.functions == ["aclnnReduceSum"]


def test_list_destroys_its_tensors(x):
    uses = standin.dead_handle_uses()
    tensor = direct.create_tensor(x)
    tensors = direct.create_list([tensor])
    assert standin.open_handles() == standin.Handles(tensors=1, lists=1)
    direct.check(cann().aclDestroyTensorList(tensors))
    assert standin.open_handles() == standin.Handles()
    assert cann().aclDestroyTensor(tensor) != 0
    assert standin.dead_handle_uses() == uses + 1


def test_failed_phase_two_deletes_the_executor(planned, workspace):
    assert standin.open_handles().executors == 1
    with standin.inject_failure("aclnnArgMin", 2, 361001), pytest.raises(AclError, match="361001"):
        direct.launch("aclnnArgMin", workspace, planned)
    assert standin.open_handles().executors == 0
    assert cann().aclDestroyAclOpExecutor(planned) != 0


def test_tensors_must_outlive_phase_two(x, workspace):
    tensor = direct.create_tensor(x)
    _, executor = direct.plan("aclnnInplaceZero", tensor)
    cann().aclDestroyTensor(tensor)
    with pytest.raises(AclError, match="destroyed already"):
        direct.launch("aclnnInplaceZero", workspace, executor)


def test_injected_failure_fires_once(x, out):
    with standin.inject_failure("aclnnArgMin", phase=1):
        with pytest.raises(AclError, match=r"561000.*injected"):
            call("aclnnArgMin", x, 1, False, out)
        call("aclnnArgMin", x, 1, False, out)
    assert standin.open_handles() == standin.Handles()


def test_error_message_is_per_thread_and_clears():
    assert cann().aclrtSetDevice(2) == 107001
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(cann().aclGetRecentErrMsg).result() is None
    assert b"no device 2" in cann().aclGetRecentErrMsg()
    assert cann().aclGetRecentErrMsg() is None


def test_kernels_are_hidden_from_the_waiting_thread(x):
    class Forbid(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            raise AssertionError(f"{func} was dispatched")

    indices = x.argmin(1)
    with Forbid(), torch.inference_mode():
        torch.npu.synchronize()
    assert indices.tolist() == [1, 0]


def test_graph_runs_on_replay_only(x, out):
    graph = torch.npu.NPUGraph()
    if os.environ["TASK_QUEUE_ENABLE"] == "2":
        with pytest.raises(RuntimeError, match="Do not support TASK_QUEUE_ENABLE = 2"):
            graph.capture_begin()
        return
    with torch.npu.graph(graph):
        call("aclnnArgMin", -x, 1, False, out)
        stream = Handle(torch.npu.current_stream().npu_stream)
        assert cann().aclrtSynchronizeStream(stream) == 107027
    assert out.tolist() == [-1, -1]
    graph.replay()
    assert out.tolist() == [0, 1]
    x.neg_()
    graph.replay()
    assert out.tolist() == [1, 0]


@pytest.mark.played_as("Ascend310P")  # the lookup is the same on every chip
@pytest.mark.exhaustive
def test_installation_variants():
    script = """
import ctypes, torch
from tests import standin
x = torch.ones(2).npu()
with standin.record() as seen:
    x.argmin(), x.abs()
print(*(launch.library for launch in seen.launches))
print(hasattr(ctypes.CDLL("libopapi.so"), "aclnnGroupedQuantMax"))
"""
    hide = ["libopapi_math.so", "libopapi_nn.so", "aclnnGroupedQuantMax"]
    environment = standin.environment(standin.soc(), hide=hide, vendor=True)
    output = run_python(script, base=environment).stdout
    assert output.split()[-3:] == ["libcust_opapi.so", "libopapi.so", "False"]


def test_hiding_an_unknown_function_is_an_error():
    with pytest.raises(ValueError, match="no such function"):
        standin.environment(standin.soc(), hide=["aclnnArgMinimum"])
