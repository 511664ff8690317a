"""DTensor, on gloo ranks over loopback. One test runs all of `sharded.py`, so ranks start once."""

import functools
import math

import pytest

from tests.ranks import run_on_ranks

from .sharded import CASES, run_cases

MESHES = [
    pytest.param((2,), 300, id="2"),
    pytest.param((2, 2), 900, id="2x2", marks=pytest.mark.stress),
]


@pytest.mark.parametrize(("mesh_shape", "timeout"), MESHES)
def test_every_case_on_every_rank(mesh_shape, timeout, tmp_path):
    run, failures = functools.partial(run_cases, mesh_shape), []
    for rank, outcomes in enumerate(run_on_ranks(run, math.prod(mesh_shape), tmp_path, timeout)):
        assert [*outcomes] == [*CASES]
        failures += [f"{case} on rank {rank}:\n{text}" for case, text in outcomes.items() if text]
    assert not failures, "\n".join(failures)
