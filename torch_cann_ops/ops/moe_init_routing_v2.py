from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..composite.copying import as_integers
from ..composite.dispatch_quantizers import (
    DYNAMIC,
    HIFLOAT8_CAST,
    HIFLOAT8_SCALED,
    STATIC,
    quantize,
)
from ..formats import hifloat8
from ..meta.moe import TOKEN_DTYPES
from ..meta.moe_init_routing_v2 import (
    COUNT,
    CUMSUM,
    KEY_VALUE,
    OP,
    UNQUANTIZED,
    active_range,
    check,
)
from ..meta.values import require_values
from ..registry import TWINS, plain_op
from ..routing import tables
from ..routing.chips import Chip
from ..samples.calls import Call
from ..samples.moe_init_routing_v2 import hard_cases, samples
from ..samples.tolerance import EXACT
from ._moe import inverse, rows_or_zeros

_WITHOUT_SCALES = (STATIC, HIFLOAT8_CAST, HIFLOAT8_SCALED)


def _limits(
    chip: Chip, x: Tensor, expert_num: int, quant_mode: int, **others: Any
) -> dict[str, bool]:
    most = 5120 if others["expert_tokens_num_type"] == KEY_VALUE else 10240
    is_plain = (
        quant_mode == UNQUANTIZED
        and not (others["drop_pad_mode"] or others["row_idx_type"])
        and active_range(others["active_expert_range"], expert_num) == (0, expert_num)
    )
    return {
        f"takes at most {most} experts": expert_num > most,
        "takes uint8 only with x_dtype": x.dtype == torch.uint8 and not others["x_dtype"],
        "quantises only to int8": chip.architecture == "910B" and quant_mode > DYNAMIC,
        "ignores quant_mode, drop_pad_mode, row_idx_type and active_expert_range": (
            chip.architecture == "310P" and not is_plain
        ),
    }


def _unwritten_from(row: Tensor | int, y: Tensor) -> Tensor:
    """With every bit set from that row on, which is NaN in each dtype that has one, or else -1."""
    bits = as_integers(y)
    unwritten = (torch.arange(y.shape[0], device=y.device) >= row).to(bits.dtype)
    return (bits | -unwritten.view(-1, *[1] * (y.dim() - 1))).view(y.dtype)


def _on_card(chip: Chip, **given: Any) -> tuple[Tensor, ...]:
    definition, mode = TWINS["npu_moe_init_routing_v2"].definition, given["quant_mode"]
    if chip.architecture == "310P":  # which runs an older kernel
        rows, index, counts, _ = definition(**given | {"expert_tokens_num_type": COUNT})
        return rows, index, counts.cumsum(0).int(), counts.int()
    rows, index, counts, scales = definition(**given)
    if not given["drop_pad_mode"]:
        start, end = active_range(given["active_expert_range"], given["expert_num"])
        written = ((given["expert_idx"] >= start) & (given["expert_idx"] < end)).sum()
        rows, scales = _unwritten_from(written, rows), _unwritten_from(written, scales)
    if mode in _WITHOUT_SCALES or (mode == UNQUANTIZED and given["scale"] is None):
        scales = _unwritten_from(0, scales)
    if not given["expert_tokens_num_flag"]:
        counts = _unwritten_from(0, counts)
    return rows, index, counts, scales


def _key_value(counts: Tensor, start: int, expert_num: int) -> Tensor:
    busy_first = (counts == 0).argsort(stable=True)
    table = torch.stack([busy_first + start, counts[busy_first]], 1)
    table = table * (table[:, 1:] > 0)
    return torch.nn.functional.pad(table, (0, 0, 0, expert_num - counts.shape[0]))


@plain_op(
    schema="cann::moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None, "
    "Tensor? offset=None, int active_num=-1, int expert_capacity=-1, int expert_num=-1, "
    "int drop_pad_mode=0, int expert_tokens_num_type=0, bool expert_tokens_num_flag=False, "
    "int quant_mode=-1, int[2] active_expert_range=[], int row_idx_type=0, int? x_dtype=None) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
    check=check,
    torch_npu_op="npu_moe_init_routing_v2",
    cann_kernel=tables.ai_core_only(
        "aclnnMoeInitRoutingV3",
        "ops-transformer/moe/moe_init_routing_v3",
        on_310P_910B_950="float16 float32",
        on_910B_950="bfloat16 int8",
        on_950="uint8 float8_e4m3fn float8_e5m2",
    ),
    limits=_limits,
    on_card=_on_card,
    dtypes=TOKEN_DTYPES,
    typical_call=lambda x: Call(
        x,
        x.new_zeros(2, 1, dtype=torch.int32),
        expert_num=2,
        x_dtype=hifloat8 if x.dtype == torch.uint8 else None,
    ),
    samples=samples,
    hard_cases=hard_cases,
    tolerance=EXACT,
)
def moe_init_routing_v2(
    x: Tensor,
    expert_idx: Tensor,
    *,
    scale: Tensor | None = None,
    offset: Tensor | None = None,
    active_num: int = -1,
    expert_capacity: int = -1,
    expert_num: int = -1,
    drop_pad_mode: int = 0,
    expert_tokens_num_type: int = 0,
    expert_tokens_num_flag: bool = False,
    quant_mode: int = -1,
    active_expert_range: Sequence[int] = (),
    row_idx_type: int = 0,
    x_dtype: int | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each active expert's tokens, perhaps quantised: ``torch_npu.npu_moe_init_routing_v2``.

    An expert's tokens keep their order. A card does not write the rows after the last active
    expert's, nor scales where there are none. Those are 0 here, and NaN on the emulated card.

    Args:
        x: [tokens, hidden].
        expert_idx: each token's experts, [tokens, k] in int32. -1 and ``expert_num`` mean none.
        scale: without ``quant_mode``, the scales of an ``x`` that is quantised already, which move
            with it: [tokens] in float32, or MX scales for FP8 and FP4. In modes 0, 1 and 7 it
            multiplies ``x``: [1] in 0 and 7; [1, hidden] or [active experts, hidden] in 1. As on a
            card, the other modes do not read it.
        offset: [1], which mode 0 then adds.
        active_num: if over 0, the most rows to return without ``drop_pad_mode``.
        expert_capacity: how many rows an expert has with ``drop_pad_mode``.
        expert_num: the number of experts. It must be given.
        drop_pad_mode: with 1, each expert's rows are cut, or padded with zeros, to its capacity.
            The third result then always holds counts.
        expert_tokens_num_type: the third result holds the running sum of the counts (0), the
            counts (1), or [expert_num, 2] with the number and count of each busy expert (2).
        expert_tokens_num_flag: whether a card writes the third result. Without it, that is -1 on
            the emulated card.
        quant_mode: -1 for none. int8: 0 with a given scale, 1 by token. E5M2 and E4M3FN: 2 and 3
            as MX, 4 and 5 with a power of two for each 128 elements, 11 and 12 with any scale for
            each 128. Those powers are rounded up; 14 to 17 are 4, 5, 2 and 3 with an ``amax`` of
            at least 1e-4. HiFloat8: 6 as it is, 7 with a given scale, 8 by token. MXFP4: 9.
        active_expert_range: [start, end]. Tokens for other experts are dropped.
        row_idx_type: the second result tells the row of each element of ``expert_idx``, or -1 if
            it was dropped (0); or the element of each row (1).
        x_dtype: torch_npu's number for HiFloat8 or FP4, if ``x`` holds those as uint8.

    Returns:
        The rows, [tokens * k, hidden] or [expert_num, expert_capacity, hidden]; the index, in
        int32; the active experts' counts before any cut, in int64; and the rows' scales.

    Raises:
        NotImplementedError: for int4 (``quant_mode=13``).

    Example:
        >>> x, experts = torch.ones(2, 8), torch.tensor([[2, 0], [0, 1]], dtype=torch.int32)
        >>> moe_init_routing_v2(x, experts, expert_num=3, active_expert_range=[0, 2])[1:3]
        (tensor([-1,  0,  1,  2], dtype=torch.int32), tensor([2, 3]))
    """
    valid = (expert_idx >= -1) & (expert_idx <= expert_num)
    require_values(OP, "expert_idx", expert_idx, valid, "must be from -1 to expert_num")
    start, end = active_range(active_expert_range, expert_num)
    experts = expert_idx.flatten().long()
    active = (experts >= start) & (experts < end)
    in_order, pairs = experts.masked_fill(experts < start, expert_num + 1).sort(stable=True)
    bounds = torch.searchsorted(in_order, torch.arange(start, end + 1, device=x.device))
    local = (experts - start).clamp(0, end - start - 1)

    row, count = inverse(pairs), experts.shape[0]
    if drop_pad_mode:
        rank = row - bounds[local]
        row, active = local * expert_capacity + rank, active & (rank < expert_capacity)
        count = expert_num * expert_capacity
    elif active_num > 0:
        count = torch.sym_min(count, active_num)
    index = pairs if row_idx_type else row.where(active, -1)

    # Quantising comes first, since it is then done once for each token where that is possible.
    copies = expert_idx.shape[1]
    if quant_mode == DYNAMIC and x.shape[0] == 0:
        scale = None
    if quant_mode == DYNAMIC and scale is not None and scale.shape[0] > 1:
        x, scale, copies = x.repeat_interleave(copies, 0), scale.index_select(0, local), 1
    if quant_mode != UNQUANTIZED:
        x, scale = quantize(x, quant_mode, scale, offset)
    elif scale is not None and scale.itemsize == 1:
        scale = scale.view(torch.uint8)

    # Dropped pairs go to one more row, which is then cut off.
    target = row.where(active, count).clamp(max=count)
    origin = torch.arange(experts.shape[0], device=x.device) // copies
    source = row.new_full([count + 1], -1).scatter(0, target, origin)[:count]
    rows = rows_or_zeros(x, source, source < 0)
    if drop_pad_mode:
        rows = rows.unflatten(0, (expert_num, expert_capacity))
    if scale is None:
        scales = torch.zeros_like(source, dtype=torch.float32)
    else:
        scales = rows_or_zeros(scale, source, source < 0)

    counts = bounds.diff()
    if expert_tokens_num_type == CUMSUM and not drop_pad_mode:
        counts = counts.cumsum(0)
    elif expert_tokens_num_type == KEY_VALUE:
        counts = _key_value(counts, start, expert_num)
    return rows, index.int(), counts, scales
