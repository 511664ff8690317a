"""The parts of the manual that are generated from the package."""

import expecttest

from tests import ROOT

_MARK = "<!-- generated -->"


def assert_current(page, current):
    """The text between the page's two marks. Run with EXPECTTEST_ACCEPT=1 to rewrite it."""
    path = ROOT / "docs" / page
    before, text, after = path.read_text().split(_MARK)
    if expecttest.ACCEPT:
        path.write_text(_MARK.join([before, f"\n{current}\n", after]))
    else:
        assert text == f"\n{current}\n"
