"""`run` as a user meets it. Most commands here import no torch, and so take a moment."""

import os
import signal
import subprocess
import sys
import textwrap
import time
import venv
from pathlib import Path

import pytest
import torch

from tests import ROOT
from tests.processes import run_interpreter

RUN = ["-m", "torch_cann_ops", "run"]


def python(code):
    return [sys.executable, "-c", textwrap.dedent(code)]


def run(*command, options=("--soc", "910B"), **settings):
    return run_interpreter(*RUN, *options, "--", *command, **settings)


def start(*command, **settings):
    """`run` in a process group of its own, with pipes."""
    return subprocess.Popen(
        [sys.executable, *RUN, "--soc", "910B", "--", *command],
        cwd=ROOT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **settings,
    )


def living_members(group):
    listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
    rows = map(str.split, listing.splitlines())
    return sum(int(pgid) == group and not state.startswith("Z") for pgid, state in rows)


def assert_one_message(done, words):
    assert done.returncode > 0
    assert done.stdout == ""
    (message,) = done.stderr.splitlines()
    assert words in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--soc H100 -- echo", "does not know the chip 'H100'. It plays 910B (or A2), A3"),
        ("--soc 960 -- echo", "cannot play the chip '960'"),
        ("--soc 910B --devices 0 -- echo", "devices is 0, but must be from 1 to"),
        ("--soc 910B", "there is no command to run"),
        ("--soc 910B --", "there is no command to run"),
        ("--soc 910B -- no-such-command", "'no-such-command' was not found"),
        ("--soc 910B -- setup.py", "Try `-- python setup.py`"),
    ],
)
def test_bad_arguments(arguments, words):
    assert_one_message(run_interpreter(*RUN, *arguments.split(), check=False), words)


def test_run_itself_imports_no_torch():
    imports = run_interpreter("-X", "importtime", *RUN, "--soc", "910B", "--", "true").stderr
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "torch_cann_ops.cli.run" in names
    assert "torch" not in names


def test_arguments_files_and_status_are_passed_on(tmp_path):
    extra, writer = os.pipe()
    code = f"""
        import os, sys
        os.write({writer}, b"extra")
        print(input().upper(), sys.argv[1:])
        sys.exit(7)
    """
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    process = start(*python(code), "--soc", "--", "a b", pass_fds=[writer], env=environment)
    os.close(writer)
    assert process.communicate("hello\n")[0] == "HELLO ['--soc', '--', 'a b']\n"
    with open(extra) as file:
        assert (process.returncode, file.read()) == (7, "extra")
    assert (living_members(process.pid), list(tmp_path.iterdir())) == (0, [])


PRINT_SIGNALS_UNTIL_SIGUSR2 = """
    import os, signal
    seen, log = os.pipe()
    os.set_blocking(log, False)
    signal.set_wakeup_fd(log)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    print("ready", flush=True)
    while (number := os.read(seen, 1)[0]) != signal.SIGUSR2:
        print(number, flush=True)
"""


def assert_no_more_signals(process):
    process.send_signal(signal.SIGUSR2)  # is passed on after any second copy
    assert (process.stdout.read(), process.wait()) == ("", 0)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_reaches_the_command_once(send, number):
    with start(*python(PRINT_SIGNALS_UNTIL_SIGUSR2)) as process:
        process.stdout.readline()
        send(process.pid, number)
        assert int(process.stdout.readline()) == number
        assert_no_more_signals(process)


def test_signals_that_arrive_together_reach_the_command_once_each():
    with start(*python(PRINT_SIGNALS_UNTIL_SIGUSR2)) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        os.killpg(process.pid, signal.SIGTERM)
        assert int(process.stdout.readline()) == signal.SIGTERM
        process.send_signal(signal.SIGUSR1)
        process.send_signal(signal.SIGCONT)
        assert int(process.stdout.readline()) == signal.SIGUSR1
        assert_no_more_signals(process)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_fatal_signal_ends_everything_and_shows_in_the_status(number):
    if number == signal.SIGKILL and sys.platform != "linux":
        pytest.skip("only Linux ends a child with its parent")
    with start("sh", "-c", "echo ready; exec sleep 100") as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.communicate(timeout=60)[0] == ""
    assert process.returncode == -number
    while living_members(process.pid):
        time.sleep(0.01)


def test_an_ignored_signal_stays_ignored():
    process = start(
        *python("import signal; print(signal.getsignal(signal.SIGHUP).name)"),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    assert process.communicate()[0] == "SIG_IGN\n"


@pytest.fixture
def broken_torch_npu(tmp_path):
    """A folder in which a torch_npu is installed that cannot load, beside a sitecustomize."""
    (tmp_path / "torch_npu.py").write_text("raise ImportError('libhccl.so')")
    (tmp_path / "sitecustomize.py").write_text("print('customized')")
    (metadata := tmp_path / "torch_npu-2.1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: torch-npu\nVersion: 2.1.0\n")
    (metadata / "entry_points.txt").write_text("[torch.backends]\ntorch_npu = torch_npu:other\n")
    return tmp_path


@pytest.mark.parametrize("first", ["torch", "torch_npu", "torch_cann_ops"])
def test_any_first_import_finds_the_card_and_hides_an_installed_one(first, broken_torch_npu):
    code = f"""
        import {first}, importlib.metadata, sys, torch
        x = torch.ops.cann.argmin(torch.tensor([2, 1]).npu(2))
        print(torch.npu.get_device_name(), torch.npu.device_count(), x.device, x.item())
        print(importlib.metadata.version("torch_npu"))
        heavy = {{"torch._dynamo", "torch._inductor", "torch.distributed.tensor", "sympy"}}
        assert not heavy & set(sys.modules)
    """
    done = run(
        *python(code),
        options=("--soc", "atlas a3", "--devices", "3"),
        PYTHONPATH=str(broken_torch_npu),
        TORCH_DEVICE_BACKEND_AUTOLOAD="0",
    )
    expected = ["customized", "customized", "Ascend910_9392 3 npu:2 1", "2.13.0"]
    assert done.stdout.splitlines() == expected


def test_another_environment_that_lacks_our_package(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "torch.pth").write_text(str(Path(torch.__file__).parents[1]))
    script = """
        cd "$0"
        PYTHONPATH=more:$PYTHONPATH ASCEND_RT_VISIBLE_DEVICES=2,3,9 \
            env/bin/python -c 'import torch; print(torch.npu.device_count())'
    """
    done = run("sh", "-c", script, tmp_path, options=("--soc", "950", "--devices", "4"))
    assert done.stdout == "2\n"


class TestBuild:
    @pytest.fixture
    def variables(self, tmp_path):
        """An empty cache, and a compiler that logs what it makes and waits for a file."""
        compiler = tmp_path / "compiler"
        compiler.write_text(f"""#!/bin/sh
            for output; do :; done
            basename "$output" >> {tmp_path}/made
            echo half > "$output"
            while [ ! -e {tmp_path}/go ]; do sleep 0.02; done
            echo whole > "$output"
        """)
        compiler.chmod(0o755)
        return {"TORCH_EXTENSIONS_DIR": str(tmp_path / "cache"), "CXX": str(compiler)}

    def test_a_missing_compiler(self, variables):
        done = run("echo", check=False, **variables | {"CXX": "no-such-compiler"})
        assert_one_message(done, "needs a C++ compiler once, and 'no-such-compiler' was not found")

    def test_a_compiler_that_fails(self, variables, tmp_path):
        done = run("echo", check=False, **variables | {"CXX": "sh -c 'echo why; exit 1'"})
        (log,) = tmp_path.rglob("build.log")
        assert (done.returncode, done.stdout, log.read_text().split()[-1]) == (1, "", "why")
        assert f"Its output is in {log}" in done.stderr.splitlines()[-1]

    def test_a_cache_that_cannot_be_written(self, variables, tmp_path):
        (tmp_path / "cache").touch()
        assert_one_message(run("echo", check=False, **variables), "Set TORCH_EXTENSIONS_DIR")

    def test_ranks_at_once_after_a_killed_build(self, variables, tmp_path):
        settings = {"env": os.environ | variables, "stderr": subprocess.PIPE}
        with start("echo", "ran", **settings) as killed:
            while not (tmp_path / "made").exists():
                assert killed.poll() is None
                time.sleep(0.01)
            os.killpg(killed.pid, signal.SIGKILL)
        ranks = [start("echo", "ran", **settings) for _ in range(3)]
        said = sorted(rank.stderr.readline().split()[1] for rank in ranks)
        (tmp_path / "go").touch()
        assert [rank.communicate()[0] for rank in ranks] == ["ran\n"] * 3
        assert said == ["building", "waiting", "waiting"]
        assert (tmp_path / "made").read_text().count("_native.so") == 1
        (library,) = tmp_path.rglob("*.so")
        assert library.read_text() == "whole\n"
        assert sorted(os.listdir(library.parent)) == ["_native.so", "lock"]

    def test_each_torch_has_its_own_build_or_is_refused(self, variables, tmp_path):
        (tmp_path / "go").touch()
        (tmp_path / "torch").mkdir()
        (tmp_path / "torch" / "__init__.py").touch()

        def with_torch(version):
            (tmp_path / "torch" / "version.py").write_text(f"__version__ = {version!r}")
            return run("true", check=False, PYTHONPATH=str(tmp_path), **variables)

        versions = ["2.13.0+cpu", "2.13.0+cu130", "2.13.0+cpu"]
        assert ["building" in with_torch(each).stderr for each in versions] == [True, True, False]
        assert_one_message(with_torch("2.6.0"), "or later, and this is torch 2.6.0")
