"""Programs in processes of their own, which inherit the card and never import our package."""

import sys
from pathlib import Path

import pytest

from tests.processes import run_interpreter

HERE = Path(__file__).parent
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}


@pytest.mark.parametrize(
    "checks",
    [
        "collectives shapes_and_dtypes sync_batch_norm point_to_point captured groups ddp fsdp2",
        pytest.param("fsdp1 tensor_parallel_and_checkpoint", marks=pytest.mark.exhaustive),
    ],
)
def test_two_ranks_over_hccl(checks):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    done = run_interpreter(
        *torchrun, "--nproc-per-node=2", HERE / "two_ranks.py", *checks.split(), **LOOPBACK
    )
    assert all(done.stdout.count(f"{name} passed") == 2 for name in checks.split())


def test_transfer_to_npu():
    done = run_interpreter(HERE / "written_for_cuda.py", **LOOPBACK)
    assert done.stdout.splitlines()[-1] == "Ascend910B4"
