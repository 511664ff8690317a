"""The tables against what torch_npu and CANN's host code planned for recorded calls."""

import pytest

from benchmarks import route_agreement
from tests import shared_data

from . import sweep


@pytest.mark.parametrize("architecture", route_agreement.CHIPS)
@pytest.mark.parametrize("step", [4, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_recorded_calls(architecture, step):
    """The held-out rows are left out, so that a failure here never shows them."""
    rows, _ = route_agreement.split(shared_data.load("aten_calls.json"))
    outcomes = list(route_agreement.outcomes(rows[::step], architecture))
    right, models, samples, flagged, _ = (
        count / total for count, total in route_agreement.measures(outcomes).values()
    )
    assert min(right, models, samples) >= 0.99
    assert flagged >= 0.98
    assert not [each.call for each in outcomes if each.predicted == "refused" != each.planned]


@pytest.mark.parametrize("step", [5, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_sweep(step):
    rows = shared_data.load("aten_sweep.json")[::step]
    outcomes = [outcome for row in rows for outcome in sweep.outcomes(row)]
    wrong = [each for each in outcomes if each.predicted != each.planned]
    assert len(outcomes) > 40 * len(rows)
    assert len(wrong) <= 0.005 * len(outcomes), wrong[:10]
    assert not [each for each in wrong if each.predicted == "refused"]
    ran = (each for each in outcomes if each.form == "plain" and each.planned.startswith("ai_"))
    assert not [each for each in ran if each.waits != each.planned_wait]
