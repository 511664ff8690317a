"""The JSON report, and baselines."""

import json
from pathlib import Path

import pytest

from tests.reports.results import SOC, STORED, finding, results, site
from torch_cann_ops.reports import stored

# Stored data: every later release must read it. Never write it again.
FORMAT_1 = Path(__file__).with_name("format_1.json")


def baseline_of(tmp_path, content):
    path = tmp_path / "baseline.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return stored.Baseline(str(path), SOC)


def test_format_1_is_written_whatever_the_order_of_the_calls():
    for counts in (STORED, dict(reversed(STORED.items()))):
        assert stored.render(results(counts, ai_core=5210)) == FORMAT_1.read_text()


def test_callers_are_merged_and_tests_are_not():
    counts = {
        finding(caller=site("a.py")): 1,
        finding(caller=site("b.py")): 2,
        finding(test="t"): 4,
    }
    written = json.loads(stored.render(results(counts)))["findings"]
    assert [(each["test"], each["count"]) for each in written] == [(None, 3), ("t", 4)]


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True, ensure_ascii=False),
    ],
    ids=["as written", "crlf", "bom", "utf-16", "reformatted"],
)
def test_format_1_is_a_baseline_however_it_was_saved(tmp_path, save):
    baseline = baseline_of(tmp_path, save(FORMAT_1.read_text()))
    assert all(each in baseline for each in STORED)
    assert finding(site=site(line=500), test="another") in baseline
    for other in ({"op": "aten::sort"}, {"dtype": "int32"}, {"engine": "host"}, {"site": None}):
        assert finding(**other) not in baseline


@pytest.mark.parametrize(
    ("then", "now", "installed_as", "matches"),
    [
        (".venv/lib/python3.11/site-packages/pkg/m.py", "pkg/m.py", "pkg/m.py", True),
        ("pkg/m.py", "env/lib/python3.13/site-packages/pkg/m.py", "pkg/m.py", True),
        ("src/pkg/m.py", "pkg/m.py", "pkg/m.py", True),
        ("pkg/m.py", "vendor/pkg/m.py", "pkg/m.py", True),
        ("otherpkg/m.py", "pkg/m.py", "pkg/m.py", False),
        ("m.py", "pkg/m.py", "pkg/m.py", False),
        ("a/model.py", "b/model.py", None, False),
        ("a/model.py", "model.py", None, False),
    ],
)
def test_a_file_is_the_same_wherever_it_is_installed(tmp_path, then, now, installed_as, matches):
    baseline = baseline_of(tmp_path, stored.render(results({finding(site=site(then)): 1})))
    assert (finding(site=site(now, installed_as=installed_as)) in baseline) == matches


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("]\n}", "", "is damaged, or is not JSON: Expecting"),
        ('"format": 1', '"format": 2', "has format 2, and this release reads only format 1"),
        ('"format": 1', '"format": true', "is not a report of `run`"),
        (SOC, "Ascend310P3", "is for the chip Ascend310P3, but this run is for Ascend910B4"),
        ('"findings"', '"found"', 'is damaged: the report has no "findings"'),
        ('"site": null', '"site": 3', 'is damaged: the "site" of finding 1 is 3'),
        ('"engine": "host"', '"engine": "hots"', "is damaged: finding 2 has the engine 'hots'"),
        ('"findings": [', '"findings": [7,', 'is damaged: finding 1 has no "op"'),
    ],
)
def test_a_bad_baseline_is_named_with_the_cause(tmp_path, old, new, cause):
    with pytest.raises(ValueError, match=f"^the baseline .*baseline.json {cause}"):
        baseline_of(tmp_path, FORMAT_1.read_text().replace(old, new))
