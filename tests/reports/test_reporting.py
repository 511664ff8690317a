"""`run`'s checks of its files, and how it replaces a report. These commands make no call."""

import json
import os
from pathlib import Path

import pytest

from tests.reports.test_stored import FORMAT_1
from torch_cann_ops.cli import run
from torch_cann_ops.emulator import build


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(build, "build", lambda: None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--baseline", "no.json"], "the baseline no.json cannot be read: No such file"),
        (["--baseline", str(FORMAT_1), "--soc", "950"], "is for the chip Ascend910B4, but"),
        (["--report", "no/r.json"], "the report no/r.json cannot be written: No such file"),
        (["--report", "folder.html"], "the report folder.html cannot be written: It is a direc"),
        (["--report", "r.txt"], "the report r.txt must have a name that ends in .html or .json"),
    ],
)
def test_a_bad_file_stops_run_before_the_command(options, message, capfd):
    os.mkdir("folder.html")
    assert run.main(["--soc", "910B", "--report", "good.json", *options, "touch", "started"]) == 2
    assert message in capfd.readouterr().err
    assert os.listdir() == ["folder.html"]


def test_a_report_is_replaced_through_its_link_and_keeps_its_mode(capfd):
    stored = Path("stored.json")
    stored.write_bytes(FORMAT_1.read_bytes())
    stored.chmod(0o640)
    os.symlink(stored, "link.json")
    options = ["--baseline", "link.json", "--report", "link.json", "--report", "page.HTML"]
    assert run.main(["--soc", "A2", "--strict", *options, "--", "sh", "-c", "exit 3"]) == 3
    assert json.loads(stored.read_text())["findings"] == []
    assert stored.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["link.json", "page.HTML", "stored.json"]
    assert "no call reached the emulated Ascend910B4" in capfd.readouterr().err


def test_a_report_that_fails_half_way_leaves_the_old_one(monkeypatch, capfd):
    def write_half(path, content):
        path.write_text(content[:10].decode())
        raise OSError(28, "No space left on device")

    Path("r.json").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert run.main(["--soc", "910B", "--report", "r.json", "true"]) == 1
    assert "the report r.json cannot be written: No space left" in capfd.readouterr().err
    assert (os.listdir(), Path("r.json").read_text()) == (["r.json"], "old")
