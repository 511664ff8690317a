"""Running a list of cases from the command line, and writing the table and the chart."""

import argparse
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from matplotlib.figure import Figure
from tqdm import tqdm

from torch_cann_ops.cpu import native

from .measure import OURS, Result, measure
from .peers import Case

OUTPUT = Path("build/benchmarks")


def run(
    description: str | None, cases: Mapping[str, Callable[[], Case]], rounds: int
) -> list[Result]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases that match")
    parser.add_argument("--skip", nargs="*", default=(), metavar="PEER", help="leave peers out")
    options = parser.parse_args()
    names = [name for name in cases if re.search(options.pattern, name)]
    if not names:
        parser.error(f"no case matches {options.pattern!r}")
    print(f"torch {torch.__version__}, {native.isa} kernels, {torch.get_num_threads()} threads")
    results = []
    for name in tqdm(names, disable=None):
        torch.manual_seed(0)
        results.append(measure(name, cases[name](), rounds, tuple(options.skip)))
    return results


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.3g} µs"


def write_table(results: list[Result], name: str) -> None:
    lines = [
        "| Case | Time | Best peer | Speed-up | Over eager PyTorch | Time / floor |",
        "|---|--:|---|--:|--:|--:|",
    ]
    for result in results:
        peer = f"{result.best_peer}, {_duration(result.peers[result.best_peer])}"
        if result.disagreeing:
            peer += f" (other bits: {', '.join(result.disagreeing)})"
        if OURS in result.faulting and result.best_peer not in result.faulting:
            peer += " (in reused memory)"
        eager = result.peers.get("PyTorch", float("nan")) / result.ours
        lines.append(
            f"| {result.name} | {_duration(result.ours)} | {peer} | {result.speed_up:.2f} "
            f"| {eager:.2f} | {result.ours / result.floor:.2f} |"
        )
    OUTPUT.mkdir(parents=True, exist_ok=True)
    (OUTPUT / name).write_text("\n".join(lines) + "\n")
    print(*lines, f"\nWrote {OUTPUT / name}", sep="\n")


def write_chart(results: list[Result], name: str) -> None:
    """Each contender's time as a multiple of the floor's."""
    figure = Figure(figsize=(10, 1.2 + 0.36 * len(results)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(results))
    markers = {"PyTorch": "s", "Inductor": "^", "NumPy": "D", "ONNX Runtime": "v"}
    axes.scatter([r.ours / r.floor for r in results], rows, 70, "black", label="torch_cann_ops")
    for peer, marker in markers.items():
        best = [[time for who, time in r.peers.items() if who.startswith(peer)] for r in results]
        times = [min(t, default=float("nan")) / r.floor for t, r in zip(best, results, strict=True)]
        axes.scatter(times, rows, 32, marker=marker, label=peer)
    axes.axvline(1, color="grey", zorder=0)
    axes.set(xscale="log", xlabel="time, in multiples of moving the bytes (lower is better)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(rows, [result.name for result in results], fontsize=8)
    axes.invert_yaxis()
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper right", ncols=5, frameon=False)
    figure.savefig(OUTPUT / name, dpi=100)
    print(f"Wrote {OUTPUT / name}")
