"""One mixture-of-experts dispatch step with all five ops, checked against plain PyTorch.

Each token goes to its cheapest expert, is normalised, and is quantised to FP8 with that expert's
scale, ready for a grouped matrix product.
"""

import time
from collections.abc import Callable

import torch
from torch import Tensor

import torch_cann_ops  # noqa: F401 (registers torch.ops.cann)

TOKENS, HIDDEN, EXPERTS, HEAD = 8192, 4096, 64, 128
FP8 = torch.float8_e4m3fn

Results = tuple[Tensor, Tensor, Tensor, Tensor]


def sort_by_expert(tokens: Tensor, expert: Tensor) -> tuple[Tensor, Tensor]:
    """The tokens in order of expert, and how many each expert has."""
    counts = (expert[:, None] == torch.arange(EXPERTS)).sum(0)
    return tokens.index_select(0, expert.argsort(stable=True)), counts


def step(projected: Tensor, bias: Tensor, norms: Tensor, scale: Tensor) -> Results:
    cann = torch.ops.cann
    # A fused projection gave each token its features and a cost for each expert.
    tokens, costs = cann.split_v(projected, [HIDDEN, -1], dim=1)
    expert = cann.argmin(costs + cann.broadcast_to(bias, [TOKENS, -1]), dim=1)
    tokens, counts = sort_by_expert(tokens, expert)
    tokens = cann.div(tokens, norms)  # one head's norms, tiled over all heads
    y, amax = cann.grouped_quant_max(tokens, scale, counts, dst_type=FP8, group_list_type=1)
    return expert, counts, y, amax


def plain_step(projected: Tensor, bias: Tensor, norms: Tensor, scale: Tensor) -> Results:
    tokens, costs = projected.split([HIDDEN, EXPERTS], dim=1)
    expert = (costs + bias).argmin(dim=1)
    tokens, counts = sort_by_expert(tokens, expert)
    tokens = (tokens.view(TOKENS, -1, HEAD) / norms).view(TOKENS, HIDDEN)
    y, amax = torch.empty_like(tokens, dtype=FP8), tokens.new_zeros(EXPERTS)
    sizes = counts.tolist()
    for index, (rows, codes) in enumerate(zip(tokens.split(sizes), y.split(sizes), strict=True)):
        if len(rows):
            codes.copy_((rows.float() * scale[index]).clamp_(-448, 448))
            amax[index] = rows.abs().max()
    return expert, counts, y, amax


def milliseconds(function: Callable[..., Results], inputs: tuple[Tensor, ...]) -> float:
    """The best of nine runs."""
    times = []
    for _ in range(9):
        start = time.perf_counter()
        function(*inputs)
        times.append(time.perf_counter() - start)
    return min(times) * 1000


def main() -> None:
    torch.manual_seed(0)
    projected = torch.randn(TOKENS, HIDDEN + EXPERTS, dtype=torch.bfloat16)
    bias = torch.rand(EXPERTS, dtype=torch.bfloat16)  # makes the load uneven
    bias[7] = torch.inf  # and takes one expert out of service
    norms = torch.rand(HEAD, dtype=torch.bfloat16) + 0.5
    inputs = projected, bias, norms, torch.rand(EXPERTS) * 40 + 20

    expected = plain_step(*inputs)
    counts = expected[1]
    print(
        f"{TOKENS} x {HIDDEN} bfloat16 tokens; {EXPERTS} experts with {counts.min()} to "
        f"{counts.max()} tokens each; {torch.get_num_threads()} CPU threads\n"
    )
    plain = milliseconds(plain_step, inputs)
    print(f"{'plain PyTorch':<28}{plain:7.1f} ms", flush=True)
    variants = {"eager": step, "compiled": torch.compile(step, fullgraph=True)}
    for name, function in variants.items():
        for result, reference in zip(function(*inputs), expected, strict=True):
            if not torch.equal(result.view(torch.uint8), reference.view(torch.uint8)):
                raise SystemExit(f"The {name} step differs from plain PyTorch")
        ours = milliseconds(function, inputs)
        label = f"torch.ops.cann, {name}"
        print(f"{label:<28}{ours:7.1f} ms  {plain / ours:.1f}x as fast, same bits", flush=True)


if __name__ == "__main__":
    main()
