"""Programs in processes of their own, which inherit the card and never import our package."""

import re
import sys
from pathlib import Path

import pytest

from tests import ROOT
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


def test_the_example_decoder_learns_and_its_paged_cache_agrees_with_a_full_pass():
    script = ROOT / "examples/ascend_decoder.py"
    assert not re.search(r"(import|from) torch_cann_ops", script.read_text())
    printed = run_interpreter(script, "--steps", "12").stdout
    first, last = map(float, re.findall(r"loss (\S+)", printed))
    assert last < first / 2
    assert float(re.search(r"full pass by (\S+)%", printed)[1]) < 0.5
