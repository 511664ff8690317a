"""The commands and their arguments."""

import argparse
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from ..explaining import full_name
from ..routing import chips
from . import doctor, run, selftest, support

_ENGINES = """\
Engines: ai_core is CANN's kernel on the AI Core, and composite is several AI Core ops in its place.
The slow ones are ai_cpu, and host, which is the CPU kernel with copies. A refused call raises,
a transfer crosses between host and device, and unknown means that the source does not tell.
The routes were read from CANN's source, not measured, and assume a complete CANN."""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m torch_cann_ops")
    parser.add_argument("--version", action="version", version=f"torch_cann_ops {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    add("run", run.SUMMARY)
    add("doctor", "show the installation, and what to do about anything that is missing")
    table = add("support", "print where each op runs for each dtype on Ascend chips")
    table.add_argument("op", nargs="?", help="one op, such as argmin or aten::cumsum")
    table.add_argument("--soc", metavar="NAME", help="one chip, such as 910B, with the reasons")
    add("selftest", "compare every op with a reference, and print a report").add_argument(
        "--device", default="cpu", help="such as npu or npu:1 (default: cpu)"
    )
    arguments = sys.argv[1:] if arguments is None else arguments
    if [*arguments[:1]] == ["run"]:
        return run.main(arguments[1:])
    parsed = parser.parse_args(arguments)
    if parsed.command == "doctor":
        diagnosis = doctor.examine()
        print(diagnosis)
        return int(bool(diagnosis.problems))
    if parsed.command == "support":
        try:
            op = None if parsed.op is None else full_name(parsed.op, "support")
        except ValueError as error:
            print(error, file=sys.stderr)
            return 2
        print(_support(op, parsed.soc), _ENGINES, sep="\n\n")
        return 0
    return selftest.run(parsed.device)


def _support(op: str | None, soc: str | None) -> str:
    if soc is None:
        brackets = "In brackets: where CANN alone would run that dtype."
        note = "Add --soc for the reasons, and any advice." if op and "::" in op else brackets
        return f"{support.overview(op)}\n\n{note}"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        chip = chips.named(soc)
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    return f"{chip.name} (architecture {chip.architecture})\n\n{support.for_chip(chip, op)}"
