"""What a process records reaches `run`, or `run` says that it did not."""

import errno
import os
import subprocess
import sys
import tracemalloc

from tests import ROOT
from tests.reports.results import SOC, STORED, finding
from torch_cann_ops.reports import journal


def test_journals_are_merged(tmp_path):
    for _ in range(2):
        written = journal.Journal(tmp_path)
        for each, count in STORED.items():
            for _ in range(count):
                written.add(each)
        written.count("ai_core")
        written.counters[journal.TALLIES["ai_core"]] += 10
        written.counters[journal.TALLIES[None]] += 100
    results = journal.collect(tmp_path, SOC)
    assert results.findings == {each: 2 * count for each, count in STORED.items()}
    assert (results.calls["ai_core"], results.calls.total()) == (22, 22 + 2 * sum(STORED.values()))
    assert not results.losses


def test_calls_take_no_room_even_if_their_reasons_differ(tmp_path):
    written = journal.Journal(tmp_path)
    for size in range(6000):
        if size == 3000:  # Python's free lists are full by now.
            tracemalloc.start()
        written.add(finding(reason=f"It has {size} rows."))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    (file,) = tmp_path.iterdir()
    assert max(peak, file.stat().st_size) < 10_000
    assert journal.collect(tmp_path, SOC).findings == {finding(reason="It has 0 rows."): 6000}


def test_a_full_disk_is_a_loss_and_no_error(tmp_path, monkeypatch):
    def write_half(file, text, offset, write=os.pwrite):
        write(file, text[: len(text) // 2], offset)
        raise OSError(errno.ENOSPC, "No space left on device")

    written = journal.Journal(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", write_half)
        written.add(finding(advice="long" * 200))
    written.add(finding("aten::sort"))
    results = journal.collect(tmp_path, SOC)
    assert (results.findings, results.calls["ai_cpu"]) == ({finding("aten::sort"): 1}, 2)
    assert results.lost_failures == 1
    assert results.losses == [f"Some findings were lost: 1 could not be written to {tmp_path}."]


def test_a_folder_that_was_removed_is_a_loss(tmp_path):
    (loss,) = journal.collect(tmp_path / "gone", SOC).losses
    assert loss.startswith("Findings were lost: ")


def test_a_process_that_still_runs_is_a_loss_and_a_killed_one_is_not(tmp_path):
    script = """if True:
        import sys, types
        package = sys.modules["torch_cann_ops"] = types.ModuleType("torch_cann_ops")  # no torch
        package.__path__ = ["torch_cann_ops"]
        from tests.reports.results import finding
        from torch_cann_ops.reports.journal import Journal
        journal = Journal(sys.argv[1])
        journal.add(finding())
        print(flush=True)
        input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], cwd=ROOT, **pipes) as process:
        process.stdout.readline()
        running = journal.collect(tmp_path, SOC)
        process.kill()
    killed = journal.collect(tmp_path, SOC)
    assert running.findings == killed.findings == {finding(): 1}
    assert running.losses == [
        "Some findings may be lost: 1 of the command's processes had not ended."
    ]
    assert not killed.losses
