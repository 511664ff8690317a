"""What `run` reports of real programs, and when it fails for that."""

import json
import re
import signal
import sys
import textwrap

import pytest

from tests import ROOT
from tests.processes import run_interpreter


def run(folder, *arguments, **variables):
    """`run --soc 910B ARGUMENTS` in a folder."""
    command = "-m", "torch_cann_ops", "run", "--soc", "910B", *arguments
    return run_interpreter(*command, check=False, cwd=folder, PYTHONPATH=str(ROOT), **variables)


def write(path, code):
    path.write_text(textwrap.dedent(code).lstrip())


def findings_in(report, *fields):
    findings = json.loads(report.read_text())["findings"]
    return [tuple(finding[field] for field in fields) for finding in findings]


def test_the_readme_shows_the_demo_and_its_summary():
    readme, script = (ROOT / "README.md").read_text(), "examples/route_tokens.py"
    blocks = dict(re.findall(r"^```(py|text)\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)[:2])
    done = run(ROOT, "--", sys.executable, script)
    assert (done.returncode, blocks["py"]) == (0, (ROOT / script).read_text())
    assert done.stderr.endswith(f"\n{blocks['text']}")


def test_findings_survive_killed_workers_and_an_interrupt(tmp_path):
    code = """
        import multiprocessing, os, signal, torch

        def work(number):
            torch.arange(3, device="npu").cumsum(0)
            os.kill(os.getpid(), number)

        torch.arange(3, device="npu").sort()
        for number in (signal.SIGKILL, signal.SIGTERM):
            worker = multiprocessing.get_context("fork").Process(target=work, args=(number,))
            worker.start(), worker.join()
        work(signal.SIGINT)
    """
    write(tmp_path / "train.py", code)
    done = run(tmp_path, "--report", "r.json", "--report", "r.html", sys.executable, "train.py")
    assert done.returncode == -signal.SIGINT
    assert findings_in(tmp_path / "r.json", "op", "count", "site") == [
        ("aten::cumsum", 3, "train.py:4"),
        ("aten::sort", 1, "train.py:7"),
    ]
    assert json.loads((tmp_path / "r.json").read_text())["calls"] == {"ai_core": 4, "ai_cpu": 4}
    assert "3 x aten::cumsum of int64 at train.py:4" in done.stderr
    assert "lost" not in done.stderr
    assert '<mark data-line="4">    torch.arange(3' in (tmp_path / "r.html").read_text()


def test_strict_fails_only_on_what_the_baseline_lacks(tmp_path):
    code = """
        import torch
        x = torch.ones([2] * 9).npu()
        print((x + x).cpu().sum().item())
    """
    write(tmp_path / "a.py", code)
    options = "--strict", "--lenient", "--report", "r.json"
    first = run(tmp_path, *options, sys.executable, "a.py")
    assert (first.returncode, first.stdout) == (1, "1024.0\n")
    assert first.stderr.endswith("--strict fails on 1 slow or refused finding.\n")

    write(tmp_path / "a.py", f"\n        # The lines have moved.{code}")
    second = run(tmp_path, *options, "--baseline", "r.json", sys.executable, "a.py")
    assert second.returncode == 0
    assert "aten::add of float32 at a.py:4 (in the baseline)" in second.stderr


@pytest.mark.exhaustive
def test_pytest_workers_are_merged_into_the_same_file_each_time(tmp_path):
    code = """
        import pytest, torch

        @pytest.mark.parametrize("size", [2, 3, 4])
        def test_total(size):
            torch.arange(size, device="npu").cumsum(0)
    """
    write(tmp_path / "test_it.py", code)
    for name, workers in (("serial.json", "0"), ("parallel.json", "2")):
        done = run(tmp_path, "--report", name, "--", sys.executable, "-m", "pytest", "-n", workers)
        assert done.returncode == 0
    assert (tmp_path / "serial.json").read_bytes() == (tmp_path / "parallel.json").read_bytes()
    assert findings_in(tmp_path / "serial.json", "site", "test") == [
        ("test_it.py:5", f"test_it.py::test_total[{size}]") for size in (2, 3, 4)
    ]
    assert "3 x aten::cumsum of int64 at test_it.py:5, in test_it.py::test_total[2]" in done.stderr


@pytest.mark.exhaustive
def test_ranks_are_merged(tmp_path):
    code = """
        import os, torch
        torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
        torch.arange(3, device="npu").cumsum(0)
    """
    write(tmp_path / "train.py", code)
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    command = sys.executable, *torchrun, "--nproc-per-node=2", "train.py"
    assert run(tmp_path, "--devices", "2", "--report", "r.json", "--", *command).returncode == 0
    assert findings_in(tmp_path / "r.json", "site", "count") == [("train.py:3", 2)]


@pytest.mark.stress
def test_memory_does_not_grow_with_a_million_calls(tmp_path):
    """Calls that never repeat fill and empty the caches, so memory is averaged over some cycles."""
    code = """
        import psutil, torch
        x = torch.ones(4, device="npu", requires_grad=True)
        counts = torch.arange(1000, device="npu")
        for step in range(275_000):
            x.cos() * step, counts.cumsum(0), counts[: step % 999 + 1].max()
            if step >= 25_000 and step % 500 == 0:
                print(psutil.Process().memory_info().rss)
    """
    write(tmp_path / "long.py", code)
    done = run(tmp_path, sys.executable, "long.py")
    resident = [int(size) for size in done.stdout.split()]
    assert "of 1,100,002 calls" in done.stderr
    assert sum(resident[-100:]) < 1.01 * sum(resident[:100])
