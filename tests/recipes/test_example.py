"""examples/choose_format.py needs a download, so only its table of chips is tested here."""

import runpy

import pytest

from tests import ROOT


@pytest.mark.exhaustive
def test_the_manual_names_the_chips_that_the_example_finds():
    example = runpy.run_path(ROOT / "examples" / "choose_format.py")
    manual = (ROOT / "docs" / "quantisation.md").read_text()
    for name, (weights, *_) in example["RECIPES"].items():
        assert f"| {name} | {', '.join(example['chips_with'](*weights))} |" in manual
