"""Runs a command on the stand-in: python -m tests.standin --soc Ascend910B4 python script.py"""

import argparse
import os
import sys

from .installation import environment


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.standin", description=__doc__)
    parser.add_argument("--soc", default="Ascend910B4", help="the chip to play")
    parser.add_argument("--cann", default="9.2.0", metavar="VERSION", help="the release to play")
    parser.add_argument("--queue", type=int, choices=(0, 1, 2), default=1, help="TASK_QUEUE_ENABLE")
    parser.add_argument(
        "--hide", action="append", default=[], metavar="NAME", help="a function or library to omit"
    )
    parser.add_argument("--vendor", action="store_true", help="add a libcust_opapi.so")
    parser.add_argument("--skip-kernels", action="store_true", help="check launches, run nothing")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="`python` is this interpreter")
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("a command is required")
    program, *rest = arguments.command
    if program == "python":
        program = sys.executable
    try:
        variables = environment(
            arguments.soc,
            arguments.queue,
            hide=arguments.hide,
            vendor=arguments.vendor,
            cann_version=arguments.cann,
            skip_kernels=arguments.skip_kernels,
        )
        os.execvpe(program, [program, *rest], variables)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
