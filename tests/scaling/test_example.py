"""examples/train_moe.py runs and learns, for a few steps here and in full under `make stress`."""

import math
import re
import socket

import pytest

from tests import ROOT
from tests.processes import run_interpreter
from tests.ranks import LOOPBACK


def torchrun():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return ["-m", "torch.distributed.run", *options]


def held_out_losses(folder, launcher, *arguments, timeout=300):
    variables = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": LOOPBACK}
    command = [*launcher, ROOT / "examples/train_moe.py", *arguments]
    run = run_interpreter(*command, cwd=folder, timeout=timeout, **variables)
    assert (folder / "moe_losses.png").read_bytes().startswith(b"\x89PNG")
    rows = re.findall(r"^(\w+) +(\d+\.\d+) ", run.stdout, re.MULTILINE)
    assert [name for name, _ in rows] == ["float32", "E4M3FN", "HiFloat8"]
    return [float(loss) for _, loss in rows]


def test_a_few_steps_learn_alike_on_one_rank_and_on_two(tmp_path_factory):
    one, two = (
        held_out_losses(tmp_path_factory.mktemp("run"), launcher, "--steps=4")
        for launcher in ([], torchrun())
    )
    assert max(one) < math.log(256) - 0.3  # well below a uniform guess
    assert len(set(one)) > 1  # so something was quantised
    assert two == pytest.approx(one, rel=1e-3)


@pytest.mark.stress
def test_8_bit_runs_end_within_two_percent_of_float32(tmp_path):
    float32, *quantised = held_out_losses(tmp_path, [], timeout=3600)
    assert float32 < 2
    assert quantised == pytest.approx([float32] * 2, rel=0.02)
