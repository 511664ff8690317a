"""Running Python in a process of its own."""

import os
import subprocess
import sys
import textwrap

from tests import ROOT


def run_interpreter(*arguments, check=True, cwd=ROOT, timeout=300, base=os.environ, **variables):
    """Run `python ARGUMENTS`, with `variables` added to `base`, and return the finished process."""
    process = subprocess.run(
        [sys.executable, *arguments],
        env=base | variables,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    report = f"exit status {process.returncode}\n{process.stdout}\n{process.stderr}"
    assert not check or process.returncode == 0, report
    return process


def run_python(code, **options):
    """`run_interpreter` for source code, which may be indented."""
    return run_interpreter("-c", textwrap.dedent(code), **options)
