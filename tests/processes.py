"""Running code in a process of its own."""

import os
import subprocess
import sys
import textwrap


def run_python(code, *, check=True, cwd=None, **environment):
    """Run the code, with these environment variables added, and return the finished process."""
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not check or process.returncode == 0, process.stdout + process.stderr
    return process
