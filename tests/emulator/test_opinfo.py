"""PyTorch's OpInfo entries give the CPU's results on the device, forward and backward."""

import random

import pytest

from . import opinfo

_FLOAT32 = "a cast to float64 gives float32, as with torch_npu"
_SPARSE = "the device has no sparse tensors"

DIFFERENT = {
    "double": _FLOAT32,
    "float_power": _FLOAT32,
    "to": _FLOAT32,
    "sparse.mm.reduce": _SPARSE,
    "sparse.sampled_addmm": _SPARSE,
    "to_sparse": _SPARSE,
}


@pytest.fixture(scope="module")
def entries():
    return opinfo.entries()


def failures(entries, names, most_samples=None):
    found, compared = {}, 0
    for name in names:
        try:
            compared += opinfo.compare(entries[name], most_samples)
        except Exception as error:
            found[name] = error
    assert compared > len(names)
    return found


def test_a_seeded_part(entries):
    names = random.Random(0).sample(sorted(entries.keys() - DIFFERENT.keys()), 100)
    assert failures(entries, names, most_samples=10) == {}


@pytest.mark.stress
def test_every_entry(entries):
    found = failures(entries, entries)
    assert {name: error for name, error in found.items() if name not in DIFFERENT} == {}
    assert found.keys() == DIFFERENT.keys()
    assert len(found) <= 0.02 * len(entries)
