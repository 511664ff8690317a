"""Conformance data taken from CANN's sources, which is not part of this repository."""

import json

import pytest

from tests import ROOT

FOLDER = ROOT.parent / "shared" / "data"


def load(name):
    """The file's contents. Skips the test where the data is not beside the checkout."""
    if not (FOLDER / name).exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return json.loads((FOLDER / name).read_text())
