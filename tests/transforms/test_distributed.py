"""DTensor, on gloo ranks over loopback. One test runs all of `sharded.py`, so ranks start once."""

import json
import math
import os
import pathlib
import subprocess
import sys

import pytest

from .sharded import CASES

MESHES = [pytest.param((2,), id="2"), pytest.param((2, 2), id="2x2", marks=pytest.mark.stress)]


@pytest.mark.parametrize("mesh_shape", MESHES)
def test_every_case_on_every_rank(mesh_shape, tmp_path):
    ranks = range(math.prod(mesh_shape))
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    command = [sys.executable, "-m", f"{__package__}.sharded", tmp_path]
    processes = [
        subprocess.Popen(
            [*command, *map(str, (rank, *mesh_shape))],
            cwd=pathlib.Path(__file__).parents[2],
            env={**os.environ, "GLOO_SOCKET_IFNAME": loopback},
        )
        for rank in ranks
    ]
    try:
        for process in processes:
            assert process.wait(timeout=900) == 0
    finally:
        for process in processes:
            process.kill()
    failures = []
    for rank in ranks:
        outcomes = json.loads((tmp_path / f"{rank}.json").read_text())
        assert [*outcomes] == [*CASES]
        failures += [f"{case} on rank {rank}:\n{text}" for case, text in outcomes.items() if text]
    assert not failures, "\n".join(failures)
