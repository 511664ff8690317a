"""``run``: a command, on an emulated card. This process imports no torch, and so starts at once."""

import argparse
import importlib.util
import os
import shutil
import sys
import warnings
from collections.abc import Sequence

from ..emulator import build, cards
from ..reports import reporting
from ..routing import chips
from . import child

SUMMARY = "start a command so that it and its child processes find an emulated Ascend card"

# As a shell has them.
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    parsed = parser.parse_args(arguments)
    command = parsed.command[1:] if parsed.command[:1] == ["--"] else parsed.command
    if not command:
        return _fail("there is no command to run. Put one after `--`, such as `-- python train.py`")
    try:
        card = _card(parsed)
        reporter = reporting.Reporter(card.soc, parsed.report, parsed.baseline, parsed.strict)
    except ValueError as error:
        return _fail(str(error))
    if shutil.which(command[0]) is None:
        if os.path.exists(command[0]):
            hint = f" Try `-- python {command[0]}`." if command[0].endswith(".py") else ""
            return _fail(f"{command[0]!r} cannot be run as a program.{hint}", _CANNOT_EXECUTE)
        return _fail(f"the command {command[0]!r} was not found", _NOT_FOUND)
    try:
        # A command that runs another Python or torch builds its own library, when it imports torch.
        if importlib.util.find_spec("torch") is not None:
            build.build()
        with reporter.recording(environment(card)) as variables:
            status = child.run(command, variables)
    except build.BuildError as error:
        return _fail(str(error), 1)
    except OSError as error:
        return _fail(f"{command[0]!r} cannot be run: {error.strerror}", _CANNOT_EXECUTE)
    except KeyboardInterrupt:
        return _fail("interrupted before the command started", 130)
    has_passed = reporter.finish()
    return child.pass_on(status) or int(not has_passed)


def environment(card: cards.Card) -> dict[str, str]:
    """The variables under which ``import torch`` loads our torch_npu, in place of any other."""
    path = os.pathsep.join(filter(None, [str(cards.SITE), os.environ.get("PYTHONPATH")]))
    ours = {"PYTHONPATH": path, "TORCH_DEVICE_BACKEND_AUTOLOAD": "1"}
    return os.environ | card.variables() | ours


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m torch_cann_ops run", description=SUMMARY)
    add = parser.add_argument
    add("--soc", required=True, metavar="NAME", help=f"the chip: {chips.KNOWN_NAMES}")
    add("--devices", type=int, default=1, metavar="N", help="how many devices (default: 1)")
    reporting.add_arguments(parser)
    add("--lenient", action="store_true", help="run a call that the chip would refuse")
    add("command", nargs=argparse.REMAINDER, help="after `--`, such as: -- python train.py")
    return parser


def _card(parsed: argparse.Namespace) -> cards.Card:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        card = cards.Card.of(parsed.soc, parsed.devices, parsed.lenient)
    for warning in caught:
        print(f"torch_cann_ops: warning: {warning.message}", file=sys.stderr)
    return card


def _fail(message: str, status: int = 2) -> int:
    print(f"torch_cann_ops: {message}", file=sys.stderr)
    return status
