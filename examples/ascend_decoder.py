"""A small mixture-of-experts decoder for Ascend cards: it trains, then decodes with a paged cache.

It is written for torch_npu alone. Without a card, run it on the emulated one:

    python -m torch_cann_ops run --soc 910B -- python examples/ascend_decoder.py

The model learns a short text by heart, byte by byte, and then continues two prompts at once.
"""

import argparse
import itertools

import torch
import torch_npu
from torch import Tensor, nn

TEXT = (
    b"A router sends each token to two of four experts. The experts multiply their rows in one "
    b"grouped product. Keys and values wait in a cache, which is cut into blocks like pages. "
)
PROMPTS = (b"A router sends each", b"Keys and")
WIDTH, LAYERS, CONTEXT, BATCH = 64, 2, 64, 4
HEADS, KV_HEADS, HEAD_SIZE = 2, 1, 128
EXPERTS, TOP_K = 4, 2
BLOCK_SIZE = 16
SCALE = HEAD_SIZE**-0.5
CAUSAL = torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1)


def running_totals(sequences: list[list[int]]) -> list[int]:
    return [*itertools.accumulate(map(len, sequences))]


def packed(sequences: list[list[int]]) -> Tensor:
    return torch.tensor([*itertools.chain(*sequences)], device="npu")


class FullAttention:
    """Over whole sequences, packed end to end."""

    def __init__(self, sequences: list[list[int]]) -> None:
        self.ends = running_totals(sequences)
        self.positions = packed([[*range(len(tokens))] for tokens in sequences])

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return torch_npu.npu_fusion_attention(
            query,
            key,
            value,
            HEADS,
            "TND",
            atten_mask=CAUSAL,
            sparse_mode=3,
            scale=SCALE,
            actual_seq_qlen=self.ends,
            actual_seq_kvlen=self.ends,
        )[0]


class PagedAttention:
    """Over each sequence's new tokens, and the earlier ones in its blocks of the cache."""

    def __init__(self, sequences: int) -> None:
        blocks = sequences * CONTEXT // BLOCK_SIZE
        shape = (LAYERS, 2, blocks, BLOCK_SIZE, KV_HEADS, HEAD_SIZE)
        self.caches = torch.zeros(shape, dtype=torch.float16, device="npu")
        self.blocks = torch.randperm(blocks).view(sequences, -1).tolist()  # as a server's may be
        self.block_table = torch.tensor(self.blocks, dtype=torch.int32, device="npu")
        self.lengths = [0] * sequences

    def make_room(self, new: list[list[int]]) -> None:
        positions = [[*range(n, n + len(more))] for n, more in zip(self.lengths, new, strict=True)]
        slots = [
            [
                blocks[position // BLOCK_SIZE] * BLOCK_SIZE + position % BLOCK_SIZE
                for position in row
            ]
            for blocks, row in zip(self.blocks, positions, strict=True)
        ]
        self.positions, self.slots, self.ends = (
            packed(positions),
            packed(slots),
            running_totals(new),
        )
        self.lengths = [row[-1] + 1 for row in positions]

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = self.caches[layer]
        torch_npu.npu_scatter_pa_kv_cache(key, value, keys, values, self.slots, cache_mode="Norm")
        return torch_npu.npu_fused_infer_attention_score(
            query,
            keys.flatten(2),
            values.flatten(2),
            num_heads=HEADS,
            num_key_value_heads=KV_HEADS,
            input_layout="TND",
            atten_mask=CAUSAL,
            sparse_mode=3,
            scale=SCALE,
            block_table=self.block_table,
            block_size=BLOCK_SIZE,
            actual_seq_lengths=self.ends,
            actual_seq_lengths_kv=self.lengths,
        )[0]


Attention = FullAttention | PagedAttention


def grouped_matmul(x: Tensor, weight: Tensor, counts: Tensor, group_type: int = 0) -> Tensor:
    return torch_npu.npu_grouped_matmul(
        [x], [weight], group_list=counts, group_list_type=1, group_type=group_type, split_item=3
    )[0]


class GroupedLinear(torch.autograd.Function):
    """torch_npu's grouped product has no derivative, but each gradient is another such product."""

    @staticmethod
    def forward(ctx, x: Tensor, weight: Tensor, counts: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight, counts)
        return grouped_matmul(x, weight, counts)

    @staticmethod
    def backward(ctx, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight, counts = ctx.saved_tensors
        of_weight = grouped_matmul(x.T, grad, counts, group_type=2)
        return grouped_matmul(grad, weight.mT, counts), of_weight, None


class Experts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS, bias=False)
        self.gate_and_up = nn.Parameter(torch.randn(EXPERTS, WIDTH, 2 * WIDTH) * WIDTH**-0.5)
        self.down = nn.Parameter(torch.randn(EXPERTS, WIDTH, WIDTH) * WIDTH**-0.5)

    def forward(self, x: Tensor) -> Tensor:
        weights, experts = self.router(x).softmax(-1).topk(TOP_K)
        counts = (experts.view(-1, 1) == torch.arange(EXPERTS, device="npu")).sum(0)
        rows, places = torch_npu.npu_moe_token_permute(x, experts.int())
        rows = torch_npu.npu_swiglu(GroupedLinear.apply(rows, self.gate_and_up, counts))
        rows = GroupedLinear.apply(rows, self.down, counts)
        return torch_npu.npu_moe_token_unpermute(rows, places, weights)


class RMSNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        return torch_npu.npu_rms_norm(x, self.weight)[0]


class Layer(nn.Module):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number
        self.attention_norm, self.experts_norm = RMSNorm(), RMSNorm()
        self.qkv = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD_SIZE, bias=False)
        self.out = nn.Linear(HEADS * HEAD_SIZE, WIDTH, bias=False)
        self.experts = Experts()

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, attention: Attention) -> Tensor:
        heads = self.qkv(self.attention_norm(x)).unflatten(1, (-1, HEAD_SIZE))
        query, key, value = heads.split([HEADS, KV_HEADS, KV_HEADS], 1)
        query, key = (torch_npu.npu_rotary_mul(part, cos, sin) for part in (query, key))
        x = x + self.out(attention(self.number, query, key, value.contiguous()).flatten(1))
        return x + self.experts(self.experts_norm(x))


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(256, WIDTH)
        self.layers = nn.ModuleList(map(Layer, range(LAYERS)))
        self.norm, self.head = RMSNorm(), nn.Linear(WIDTH, 256, bias=False)
        frequencies = 10_000 ** -(torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
        angles = torch.arange(CONTEXT)[:, None, None] * frequencies.repeat(2)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, sequences: list[list[int]], attention: Attention) -> Tensor:
        """The logits of every token, packed end to end."""
        x = self.embedding(packed(sequences))
        cos, sin = self.cos[attention.positions], self.sin[attention.positions]
        for layer in self.layers:
            x = layer(x, cos, sin, attention)
        return self.head(self.norm(x))


def train(model: Decoder, steps: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for step in range(1, steps + 1):
        starts = torch.randint(len(TEXT), (BATCH,)).tolist()
        windows = [[*(TEXT * 2)[start : start + CONTEXT + 1]] for start in starts]
        inputs, targets = [window[:-1] for window in windows], [window[1:] for window in windows]
        logits = model(inputs, FullAttention(inputs))
        loss = torch_npu.npu_cross_entropy_loss(logits, packed(targets))[0]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step in (1, steps) or step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")


@torch.inference_mode()
def decode(model: Decoder) -> None:
    """Continue the prompts greedily, and compare each step's logits with those of one full pass."""
    attention, sequences = PagedAttention(len(PROMPTS)), [[*prompt] for prompt in PROMPTS]
    new, history = [[*prompt] for prompt in PROMPTS], []
    for _ in range(CONTEXT - max(map(len, PROMPTS))):
        attention.make_room(new)
        history.append(model(new, attention)[[end - 1 for end in attention.ends]])
        new = history[-1].argmax(-1, keepdim=True).tolist()
        sequences = [old + more for old, more in zip(sequences, new, strict=True)]
    for tokens in sequences:
        print(bytes(tokens).decode(errors="replace"))

    whole = model(sequences, FullAttention(sequences)).split([*map(len, sequences)])
    expected = torch.stack([logits[-len(history) - 1 : -1] for logits in whole], 1).float()
    error = (torch.stack(history) - expected).norm() / expected.norm()
    print(f"the logits differ from those of a full pass by {error.item():.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=100, help="of training (default: 100)")
    steps = parser.parse_args().steps
    torch.manual_seed(0)
    model = Decoder().npu()
    train(model, steps)
    decode(model.half())  # The card's attention for decoding takes no float32.


if __name__ == "__main__":
    main()
