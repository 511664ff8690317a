"""Runs the NPU tests on the stand-in, as each chip: python -m tests.npu [PYTEST ARGUMENTS]

Arguments replace the choice of tests in RUNS, so that every chip runs all that they select.
"""

import collections
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests import ROOT, standin

ROUTES = ["tests/npu/test_records.py", "tests/npu/test_routes.py", "-k", "launches or plain_case"]
KERNELS = ["tests/npu", "tests/standin", "tests/scaling/test_npu.py", "tests/cli"]
# The chip, TASK_QUEUE_ENABLE, and the tests if not all. The longest runs come first.
RUNS = [
    ("Ascend910B4", 1, []),
    ("Ascend950PR_9599", 0, KERNELS),
    ("Ascend310P3", 2, KERNELS),
    ("Ascend910A", 1, ROUTES),
    ("Ascend310B1", 1, ROUTES),
]
MARKERS = "(npu or standin) and not stress and not exhaustive"
# For a run without arguments, unless the variable is set.
FEWER_CASES = {"FUZZ_CASES": "200"}


def run(soc, queue_mode, selection):
    """Runs pytest as one chip, prints its report, and counts the outcomes."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={results}"]
        command += ["-m", MARKERS, *(sys.argv[1:] or selection)]
        variables = ({} if sys.argv[1:] else FEWER_CASES) | standin.environment(soc, queue_mode)
        done = subprocess.run(
            command,
            cwd=ROOT,
            # The runs share the cores.
            env=variables | {"OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    print(f"--- {soc}, TASK_QUEUE_ENABLE={queue_mode}\n{done.stdout}", flush=True)
    counts = collections.Counter(map(outcome, cases))
    nothing_selected = done.returncode == pytest.ExitCode.NO_TESTS_COLLECTED and sys.argv[1:]
    if done.returncode and not nothing_selected and not counts["failed"]:
        print(f"--- {soc}: pytest ended with status {done.returncode}", flush=True)
        counts["failed"] += 1
    return counts


def outcome(case):
    tags = {child.tag for child in case}
    return "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"


def main():
    if reason := standin.unavailable_reason():
        print(f"Cannot run the NPU tests: {reason}.")
        counts = collections.Counter(
            {"skipped" if standin.unsupported_reason() else "failed": len(RUNS)}
        )
    else:
        # With two at a time, the third long run would leave a core idle.
        with ThreadPoolExecutor(3) as pool:
            counts = sum(pool.map(lambda each: run(*each), RUNS), collections.Counter())
    forbidden_skips = counts["skipped"] and os.environ.get("CI") == "true"
    if forbidden_skips:
        print("Under CI=true, a skip is a failure.")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or forbidden_skips or not counts.total() else 0


if __name__ == "__main__":
    sys.exit(main())
