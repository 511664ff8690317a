"""Runs the NPU tests on the stand-in, as each chip: python -m tests.npu [PYTEST ARGUMENTS]"""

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

QUICK = ["tests/npu/test_records.py", "tests/npu/test_routes.py", "-k", "launches or plain_case"]
# The chip, TASK_QUEUE_ENABLE, and the tests if not all. The longest runs come first.
RUNS = [
    ("Ascend910B4", 1, []),
    ("Ascend950PR_9599", 0, []),
    ("Ascend310P3", 2, []),
    ("Ascend910A", 1, QUICK),
    ("Ascend310B1", 1, QUICK),
]


def run(soc, queue_mode, selection):
    """Runs pytest as one chip, prints its report, and counts the outcomes."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={results}"]
        command += ["-m", "(npu or standin) and not stress", *(sys.argv[1:] or selection)]
        done = subprocess.run(
            command,
            cwd=ROOT,
            # The runs share the cores.
            env=standin.environment(soc, queue_mode) | {"OMP_NUM_THREADS": "1"},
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
