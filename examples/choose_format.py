"""Show what each of Ascend's quantisation recipes does to a language model.

    python examples/choose_format.py
    python examples/choose_format.py Qwen/Qwen3-0.6B --file notes.txt

The linear layers are quantised, except the output head. The default text is from Python's own
reference manual. Needs transformers, matplotlib and tqdm, which the `examples` extra installs.
"""

import argparse
import sys
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import torch
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import tqdm
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

import torch_cann_ops as cann

CHIPS = ("310P", "910B", "950")
E4M3 = torch.float8_e4m3fn

# What `fake_quant_linears` takes for the weights, and for the activations if that differs.
RECIPES: dict[str, tuple[Any, ...]] = {
    "int8 by token": ((torch.int8, "row"),),
    "E4M3FN by row": ((E4M3, "row"),),
    "E4M3FN in blocks": ((E4M3, (128, 128)), (E4M3, (1, 128))),
    "HiFloat8 at 15": ((cann.hifloat8, "row", 15),),
    "HiFloat8 at 32768": ((cann.hifloat8, "row", 32768),),
    "MXFP8": ((E4M3, "mx"),),
    "MXFP4": ((cann.float4_e2m1fn_x2, "mx"),),
}
OPERANDS = ("weights", "weights and activations")


class Trial(NamedTuple):
    perplexity: float
    divergence: float  # KL, from the original model, in nats per token
    errors: dict[str, float]


def predict(model: PreTrainedModel, tokens: Tensor) -> Tensor:
    """The log-probabilities of each token after the first."""
    return model(tokens[None, :-1], use_cache=False).logits[0].log_softmax(-1)


def perplexity(predicted: Tensor, tokens: Tensor) -> float:
    return nn.functional.nll_loss(predicted, tokens[1:]).exp().item()


def try_recipes(
    model: PreTrainedModel, tokens: Tensor, original: Tensor
) -> dict[tuple[str, str], Trial]:
    trials = {}
    for name, operands in tqdm([(name, each) for name in RECIPES for each in OPERANDS]):
        weights, activations = RECIPES[name][0], RECIPES[name][-1]
        with cann.fake_quant_linears(
            model.base_model, weights, None if operands == "weights" else activations
        ) as errors:
            predicted = predict(model, tokens)
        divergence = (original.exp() * (original - predicted)).sum(-1).mean().clamp(min=0).item()
        trials[name, operands] = Trial(perplexity(predicted, tokens), divergence, dict(errors))
    return trials


def linear_share(model: nn.Module) -> float:
    """How much of the weights, embeddings aside, is in linear layers. Fused experts are not."""
    layers = [each for each in model.modules() if not isinstance(each, nn.Embedding)]
    sizes = {each: sum(p.numel() for p in each.parameters(recurse=False)) for each in layers}
    return sum(sizes[each] for each in layers if isinstance(each, nn.Linear)) / sum(sizes.values())


def chips_with(dst_type: Any, granularity: Any, *_: float) -> list[str]:
    """The chips on whose AI Core the recipe's quantiser is predicted to run."""
    quantizers = {"row": cann.dynamic_quant, "mx": cann.dynamic_mx_quant}
    quantize = quantizers.get(granularity, cann.dynamic_block_quant)

    def has_it(chip: str) -> bool:
        with cann.audit(chip) as report:
            quantize(torch.empty(128, 128, dtype=torch.float16, device="meta"), dst_type=dst_type)
        return all(route.engine == "ai_core" for route in report)

    return [*filter(has_it, CHIPS)]


def print_table(trials: dict[tuple[str, str], Trial]) -> None:
    rows = [("Recipe", "Quantised", "Perplexity", "KL", "Chips", "Worst layers")]
    for (name, operands), trial in trials.items():
        worst = sorted(trial.errors, key=trial.errors.__getitem__, reverse=True)[:2]
        layers = ", ".join(f"{layer} {trial.errors[layer]:.1%}" for layer in worst)
        figures = f"{trial.perplexity:.2f}", f"{trial.divergence:.4f}"
        rows.append((name, operands, *figures, ", ".join(chips_with(*RECIPES[name][0])), layers))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def plot(trials: dict[tuple[str, str], Trial], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for operands, marker in zip(OPERANDS, "os", strict=True):
        divergences = [trials[name, operands].divergence for name in RECIPES]
        axes.plot(divergences, [*RECIPES], marker, label=operands)
    axes.set(xscale="log", xlabel="KL divergence from the original (lower is better)", title=title)
    axes.invert_yaxis()
    axes.grid(axis="y", color="0.9")
    axes.legend()
    figure.savefig(path)
    print(f"The plot is in {path}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    parser.add_argument("model", nargs="?", default=model, help="a name or a folder (%(default)s)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--text", default=topics["execmodel"], help="the text to predict")
    source.add_argument("--file", type=Path, help="a UTF-8 file that holds the text")
    parser.add_argument("--tokens", type=int, default=512, help="the most to use (%(default)s)")
    parser.add_argument("--plot", type=Path, default="formats.png", help="(%(default)s)")
    args = parser.parse_args()
    if args.tokens < 2:
        parser.error(f"--tokens is {args.tokens}, but must be at least 2")
    if not args.plot.parent.is_dir():
        parser.error(f"--plot is {args.plot}, but must be in a folder that exists")
    if args.plot.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        parser.error(f"--plot is {args.plot}, but must end in an image format, such as .png")
    try:
        args.text = (args.file.read_text("utf-8-sig") if args.file else args.text).strip()
    except (OSError, UnicodeError) as error:
        parser.error(f"--file is {args.file}, which cannot be read as UTF-8: {error}")
    return args


@torch.inference_mode()
def main() -> None:
    args = parse_arguments()
    try:
        tokenizer = AutoTokenizer.from_pretrained(args.model)
        model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    except (OSError, ValueError) as error:
        sys.exit(f"{args.model} cannot be loaded as a causal language model: {error}")
    if not (share := linear_share(model.base_model)):
        sys.exit(f"{args.model} is not built from nn.Linear layers, so nothing would be quantised")
    most = min(args.tokens, getattr(model.config, "max_position_embeddings", args.tokens))
    tokens = torch.tensor(tokenizer(args.text, truncation=True, max_length=most).input_ids)
    if len(tokens) < 2:
        sys.exit(f"The text has {len(tokens)} tokens, but must have at least 2")

    original = predict(model, tokens)
    trials = try_recipes(model, tokens, original)
    print(f"{args.model}, {len(tokens)} tokens: perplexity {perplexity(original, tokens):.2f}")
    print(f"The quantised layers hold {share:.0%} of the weights outside embeddings and head.\n")
    print_table(trials)
    plot(trials, args.model, args.plot)


if __name__ == "__main__":
    main()
