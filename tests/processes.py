"""Running Python in a process of its own."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from tests import ROOT

# Importing torch takes seconds, so processes are forked from a server that has done only that.
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
multiprocessing.set_forkserver_preload(["torch"])
TIMEOUT = 300


def run_interpreter(
    *arguments, check=True, cwd=ROOT, timeout=TIMEOUT, base=os.environ, **variables
):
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


def run_forked(code, *, cwd=ROOT, **variables):
    """A quicker `run_python`, for code that asserts for itself and may find torch imported."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")  # a file, since Dynamo and tracebacks read source
        script.write_text(textwrap.dedent(code))
        process = multiprocessing.get_context(START_METHOD).Process(
            target=_run_script, args=(script, cwd, os.environ | variables)
        )
        process.start()
        try:
            process.join(TIMEOUT)
            assert process.exitcode == 0, f"exit status {process.exitcode}; see the captured stderr"
        finally:
            process.kill()


def _run_script(script, cwd, environment):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    runpy.run_path(str(script), run_name="__main__")
