"""Conformance data taken from CANN's sources, which is not part of this repository."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def load(name):
    """The file's contents. Skips the test where the data is not beside the checkout."""
    if not (FOLDER / name).exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return json.loads((FOLDER / name).read_text())
