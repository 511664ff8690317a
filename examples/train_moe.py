"""Train a small mixture-of-experts language model in float32, E4M3FN and HiFloat8.

    python examples/train_moe.py
    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/train_moe.py

The text is Python's own reference manual. Every run starts from the same weights and sees the same
batches. Needs matplotlib and tqdm, which the `examples` extra installs.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import torch
import torch.distributed as dist
from matplotlib.figure import Figure
from moe_model import CONTEXT, DstType, LanguageModel
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from tqdm import trange

from torch_cann_ops import hifloat8, update_scales

FORMATS = {"float32": None, "E4M3FN": torch.float8_e4m3fn, "HiFloat8": hifloat8}
BATCH = 32  # windows in a step, across all ranks
LEARNING_RATE = 4e-3
WARM_UP = 0.04  # the share of the steps in which the rate rises, before it falls to 0


class Run(NamedTuple):
    training_losses: list[float]
    held_out_loss: float


def load_text() -> tuple[Tensor, Tensor]:
    """Overlapping windows of bytes to train on, and disjoint ones from held-out paragraphs."""
    # Topics repeat one another, which would leak the held-out text.
    pieces = (piece for topic in topics.values() for piece in topic.split("\n\n"))
    paragraphs = list(dict.fromkeys(" ".join(piece.split()) for piece in pieces))
    held_out = paragraphs[::10]
    del paragraphs[::10]

    def windows(text: list[str], stride: int) -> Tensor:
        return torch.tensor(list("\n".join(text).encode())).unfold(0, CONTEXT + 1, stride)

    return windows(paragraphs, 1), windows(held_out, CONTEXT)


def train(name: str, dst_type: DstType, text: tuple[Tensor, Tensor], steps: int, seed: int) -> Run:
    training, held_out = text
    group = dist.group.WORLD  # None outside torchrun
    rank, ranks = (group.rank(), group.size()) if group else (0, 1)

    torch.manual_seed(seed)
    model = LanguageModel(dst_type)
    parallel = DistributedDataParallel(model) if group else model
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, (0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (WARM_UP * steps), 1 - step / steps)
    )
    losses = []
    progress = trange(steps, desc=f"{name:8}", disable=rank != 0)
    for _ in progress:
        batch = training[torch.randint(len(training), (BATCH,))]
        loss = parallel(batch[rank::ranks])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        update_scales(model, group)
        optimizer.zero_grad()
        schedule.step()
        losses.append(loss.item())
        progress.set_postfix_str(f"loss {losses[-1]:.3f}", refresh=False)

    model.eval()  # still quantises, but records no amax
    with torch.no_grad():
        total = sum(model(batch).item() * len(batch) for batch in held_out.split(BATCH))
    return Run(losses, total / len(held_out))


def print_table(runs: dict[str, Run]) -> None:
    print("format    held-out loss  against float32")
    for name, run in runs.items():
        change = run.held_out_loss / runs["float32"].held_out_loss - 1
        print(f"{name:8}  {run.held_out_loss:13.4f}  {change:+15.2%}")


def plot(runs: dict[str, Run], path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for (name, run), style in zip(runs.items(), ("-", "--", ":"), strict=True):
        span = max(1, len(run.training_losses) // 50)
        means = torch.tensor(run.training_losses).unfold(0, span, span).mean(1)
        label = f"{name} (held-out loss {run.held_out_loss:.3f})"
        axes.plot(span * torch.arange(1, len(means) + 1), means, style, label=label)
    axes.set(xlabel="step", ylabel="training loss (nats per byte)")
    axes.legend()
    figure.savefig(path)
    print(f"The plot is in {path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=800, help="for each format (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for weights and batches (%(default)s)")
    parser.add_argument("--plot", type=Path, default="moe_losses.png", help="(%(default)s)")
    args = parser.parse_args()
    if args.steps < 1:
        parser.error(f"--steps is {args.steps}, but must be at least 1")
    if not args.plot.parent.is_dir():
        parser.error(f"--plot is {args.plot}, but must be in a folder that exists")

    if dist.is_torchelastic_launched():
        dist.init_process_group("gloo")
    text = load_text()
    runs = {name: train(name, form, text, args.steps, args.seed) for name, form in FORMATS.items()}
    if not dist.is_initialized() or dist.get_rank() == 0:
        print_table(runs)
        plot(runs, args.plot)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
