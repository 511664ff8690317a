"""examples/train_moe.py runs and learns, for a few steps here and in full under `make stress`."""

import math
import re
import runpy
import socket

import pytest

from tests import ROOT
from tests.processes import run_interpreter
from tests.ranks import LOOPBACK

SCRIPT = ROOT / "examples/train_moe.py"


def torchrun():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return ["-m", "torch.distributed.run", *options]


def held_out_losses(folder, output):
    assert (folder / "moe_losses.png").read_bytes().startswith(b"\x89PNG")
    rows = re.findall(r"^(\w+) +(\d+\.\d+) ", output, re.MULTILINE)
    assert [name for name, _ in rows] == ["float32", "E4M3FN", "HiFloat8"]
    return [float(loss) for _, loss in rows]


@pytest.fixture
def on_one_rank(tmp_path, monkeypatch, capsys, threads):
    """Runs the script in this process, which has paid for its imports already."""

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(SCRIPT.parent)
        monkeypatch.setattr("sys.argv", [SCRIPT.name, *arguments])
        with threads(1):
            runpy.run_path(str(SCRIPT), run_name="__main__")
        return held_out_losses(tmp_path, capsys.readouterr().out)

    return run


def on_two_ranks(folder, *arguments):
    variables = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": LOOPBACK}
    run = run_interpreter(*torchrun(), SCRIPT, *arguments, cwd=folder, **variables)
    return held_out_losses(folder, run.stdout)


def test_a_few_steps_learn_alike_on_one_rank_and_on_two(on_one_rank, tmp_path_factory):
    one, two = on_one_rank("--steps=4"), on_two_ranks(tmp_path_factory.mktemp("two"), "--steps=4")
    assert max(one) < math.log(256) - 0.3  # well below a uniform guess
    assert len(set(one)) > 1  # so something was quantised
    assert two == pytest.approx(one, rel=1e-3)


@pytest.mark.stress
def test_8_bit_runs_end_within_two_percent_of_float32(on_one_rank):
    float32, *quantised = on_one_rank()
    assert float32 < 2
    assert quantised == pytest.approx([float32] * 2, rel=0.02)
