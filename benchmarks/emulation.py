"""What the emulated card costs beside the CPU: python -m benchmarks.emulation [MODEL]

MODEL is a folder, or a name on the Hugging Face hub, from which it is downloaded.
"""

import argparse
import copy
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

RUN = [sys.executable, "-m", "torch_cann_ops", "run", "--soc", "910B", "--"]
BATCH, NEW_TOKENS = (2, 128), 32

Work = Callable[[], object]


def load(name: str) -> Any:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def workloads(model: Any) -> dict[str, Work]:
    import torch

    tokens = torch.randint(1000, BATCH, generator=torch.Generator().manual_seed(0))
    tokens = tokens.to(model.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, foreach=False)

    def train() -> None:
        model.train()(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def decode() -> None:
        lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        prompt = tokens[:1, :16]
        model.eval().generate(prompt, attention_mask=prompt >= 0, do_sample=False, **lengths)

    return {
        f"Training step, {BATCH[0]} x {BATCH[1]}": train,
        f"Decoding {NEW_TOKENS} tokens": decode,
    }


def compare(name: str, plain: Work, emulated: Work, rounds: int) -> None:
    """Median seconds of calls in turn, after one each that fills caches."""
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(1 + rounds):
        for work, taken in zip((plain, emulated), times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    print_row(name, *(statistics.median(taken[1:]) for taken in times), "s")


def print_row(name: str, plain: float, emulated: float, unit: str) -> None:
    print(f"| {name} | {plain:.2f} {unit} | {emulated:.2f} {unit} | {emulated / plain:.2f} |")


def speed(name: str, rounds: int) -> None:
    """Both devices in this process, which has the card."""
    model = load(name)
    on_cpu, on_card = workloads(model), workloads(copy.deepcopy(model).to("npu"))
    for title in on_cpu:
        compare(title, on_cpu[title], on_card[title], rounds)


def peak_memory(name: str, device: str) -> None:
    """Prints the GiB that this process has held at most, once it has trained and decoded."""
    train, decode = workloads(load(name).to(device)).values()
    train(), train(), decode()
    unit = 1 if sys.platform == "darwin" else 1024
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30)


def output_of(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def start_up(title: str, code: str, rounds: int) -> None:
    command = [sys.executable, "-c", code]
    compare(title, lambda: output_of(*command), lambda: output_of(*RUN, *command), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=["speed", "memory", "start"])
    parser.add_argument("--child", choices=["speed", "cpu", "npu"], help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child == "speed":
        return speed(given.model, given.rounds)
    if given.child:
        return peak_memory(given.model, given.child)
    child = [
        sys.executable,
        "-m",
        __spec__.name,
        given.model,
        f"--rounds={given.rounds}",
        "--child",
    ]
    print("| | CPU | Emulated 910B | Ratio |\n|---|---|---|---|")
    if given.only in (None, "speed"):
        print(output_of(*RUN, *child, "speed"), end="")
    if given.only in (None, "memory"):
        peaks = output_of(*child, "cpu"), output_of(*RUN, *child, "npu")
        print_row("Peak memory of the process", float(peaks[0]), float(peaks[1]), "GiB")
    if given.only in (None, "start"):
        start_up("A process that imports torch", "import torch", given.rounds)
        start_up("One that does not", "pass", given.rounds)


if __name__ == "__main__":
    main()
