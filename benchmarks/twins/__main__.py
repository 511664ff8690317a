"""Time the twins beside the usual PyTorch spelling, and with ten times the tokens."""

import argparse
import ctypes
import importlib
import pkgutil
from collections.abc import Iterator

import torch

from torch_cann_ops.nested import tensors_in

from .. import twins
from ..measure import interleaved
from . import Case


def _cases() -> Iterator[Case]:
    for module in pkgutil.iter_modules(twins.__path__):
        if not module.name.startswith("_"):
            yield from getattr(importlib.import_module(f"{__package__}.{module.name}"), "CASES", ())


def _keep_freed_memory() -> None:
    """Else glibc maps each tensor over 32 MiB afresh, and growth would measure page faults."""
    trim_threshold, mmap_max, mallopt = -1, -4, ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, 2**31 - 1)
    mallopt(mmap_max, 0)


def _row(case: Case, rounds: int) -> str:
    torch.manual_seed(0)
    twin, spelling = case.make(case.tokens)
    for got, want in zip(tensors_in(twin()), tensors_in(spelling()), strict=True):
        if not torch.dist(got.float(), want.float()) <= case.error * want.float().norm():
            raise SystemExit(f"{case.name}: the twin and the spelling disagree")
    full = interleaved([twin, spelling], rounds)
    tenth = interleaved(case.make(case.tokens // 10), rounds)
    return (
        f"| {case.name} | {case.tokens} | {full[0] * 1e3:.3g} ms | {full[0] / full[1]:.2f} "
        f"| {tenth[0] / tenth[1]:.2f} | {full[0] / tenth[0]:.1f} | {full[1] / tenth[1]:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.twins", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only the cases that start so")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    cases = [case for case in _cases() if case.name.startswith(tuple(options.names or [""]))]
    if not cases:
        parser.error(f"no case starts with any of {options.names}")
    _keep_freed_memory()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print(
        "| Case | Tokens | Time | Time / spelling's | At a tenth of the tokens "
        "| Growth from a tenth | The spelling's growth |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for case in cases:
        print(_row(case, options.rounds), flush=True)


if __name__ == "__main__":
    main()
