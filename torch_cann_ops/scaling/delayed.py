"""Scales chosen from the magnitudes that earlier steps saw."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor, nn

from .. import formats
from .._torch_private import current_backward_pass
from ..meta.grouped_quant_max import check_format
from ..meta.groups import check_list_type
from ..ops.grouped_quant_max import grouped_quant_max
from . import checkpoint
from .amax import NONFINITE, to_bits
from .fake_quant import grouped_fake_quant

_NAME = "DelayedScaling"
_FLOAT32 = torch.finfo(torch.float32)
# HiFloat8 has its three mantissa bits only below 16. CANN's QuantMaxV2 uses the same default.
_HIFLOAT8_TARGET = 15.0
_STALE = (
    f"{_NAME}: the scales were updated between a forward pass and its recomputation, but must be "
    "the same in both. Update them after the backward pass"
)


class DelayedScaling(nn.Module):
    """Quantises groups of rows with scales chosen from the ``amax`` of earlier steps.

    In training mode each call records ``amax``. Call :meth:`update`, or :func:`update_scales` on
    the model, once for each optimiser step, after the backward pass. Neither waits for the device.

    Args:
        num_groups: the number of groups, such as a layer's experts.
        dst_type: ``torch.float8_e4m3fn``, ``torch.float8_e5m2`` or :data:`hifloat8`.
        amax_history_len: how many steps each group remembers.
        amax_compute_algo: whether the scale follows the history's ``"max"`` or its
            ``"most_recent"`` entry.
        margin: headroom, in powers of two.
        amax_target: what ``amax`` is scaled to. By default the format's largest value, and 15 for
            HiFloat8.
        round_mode, group_list_type, padded: as for :func:`grouped_quant_max`.

    Attributes:
        scale: float32 ``[G]``. Starts at 1, and is then ``amax_target / amax / 2**margin``, kept
            within float32's normal range.
        amax_history: float32 ``[amax_history_len, G]``, newest first. A step in which a group saw
            no rows, only zeros or a non-finite value leaves its history and scale as they were.
        nonfinite: bool ``[G]``, the groups whose ``amax`` was not finite at the last update. The
            largest value of a 16-bit dtype counts as infinite.

    Example:
        >>> scaling = DelayedScaling(2, torch.float8_e4m3fn)
        >>> x_hat = scaling(torch.tensor([[1.0, -4.0], [0.5, 7.0]]), torch.tensor([1, 2]))
        >>> scaling.update()
        >>> scaling.scale
        tensor([112.,  64.])
    """

    scale: Tensor
    amax_history: Tensor
    nonfinite: Tensor

    def __init__(
        self,
        num_groups: int,
        dst_type: int | torch.dtype,
        *,
        amax_history_len: int = 1024,
        amax_compute_algo: Literal["max", "most_recent"] = "max",
        margin: float = 0,
        amax_target: float | None = None,
        round_mode: str | None = None,
        group_list_type: int = 0,
        padded: bool = False,
    ) -> None:
        super().__init__()
        form, self.round_mode = check_format(_NAME, dst_type, round_mode)
        check_list_type(_NAME, group_list_type)
        if amax_target is None:
            amax_target = _HIFLOAT8_TARGET if form is formats.HIFLOAT8 else form.largest
        _check_recipe(form, amax_compute_algo, margin, amax_target)
        self.num_groups = _positive_int("num_groups", num_groups)
        self.dst_type = form.acl_type
        self.amax_history_len = _positive_int("amax_history_len", amax_history_len)
        self.amax_compute_algo = amax_compute_algo
        self.margin = margin
        self.amax_target = amax_target
        self.group_list_type = group_list_type
        self.padded = padded

        length, groups = self.amax_history_len, self.num_groups
        self.register_buffer("scale", torch.empty(groups, dtype=torch.float32))
        self.register_buffer("amax_history", torch.empty(length, groups, dtype=torch.float32))
        self.register_buffer("nonfinite", torch.empty(groups, dtype=torch.bool))
        # Not a buffer: before each forward pass, DDP overwrites those with rank 0's.
        self._recorded = torch.empty(groups, dtype=torch.int32)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Forget everything: scales of 1, and no history. FSDP initialises modules by this name."""
        self.scale.fill_(1)
        self.amax_history.zero_()
        self.nonfinite.zero_()
        self._recorded_on_device().zero_()
        self._updated_since_forward: bool | None = None  # None until there is a forward pass
        self._generation = 0  # tells apart forward passes that have an update between them
        self._recomputed_in: int | None = None  # the last backward pass that ran this module

    def forward(self, x: Tensor, group_list: Tensor) -> Tensor:
        """``x_hat``, as :func:`grouped_fake_quant` gives it with the current scales."""
        return self._run(grouped_fake_quant, x, group_list)

    def quantize(self, x: Tensor, group_list: Tensor) -> tuple[Tensor, Tensor]:
        """``y``, as :func:`grouped_quant_max` gives it, and a copy of the scale that made it."""
        return self._run(grouped_quant_max, x, group_list), self.scale.clone()

    def update(self, process_group: dist.ProcessGroup | None = None) -> None:
        """Turn what was recorded since the last update into new scales.

        Args:
            process_group: the ranks to take the maximum across, all of which must make this call.
                With ``None`` nothing is communicated, even if there is a default group.
        """
        _update_together([self], process_group)

    def extra_repr(self) -> str:
        return (
            f"{self.num_groups}, {self._format.name}, amax_history_len={self.amax_history_len}, "
            f"amax_compute_algo={self.amax_compute_algo!r}, margin={self.margin}, "
            f"amax_target={self.amax_target}, round_mode={self.round_mode!r}, "
            f"group_list_type={self.group_list_type}, padded={self.padded}"
        )

    def get_extra_state(self) -> Tensor:
        return checkpoint.pack(self._format, self._recorded_on_device())

    def set_extra_state(self, state: Tensor) -> None:
        self._recorded_on_device().copy_(checkpoint.unpack_recorded(state))

    @property
    def _format(self) -> formats.Format:
        return formats.BY_DST_TYPE[self.dst_type]

    def _run(
        self, op: Callable[..., tuple[Tensor, Tensor]], x: Tensor, group_list: Tensor
    ) -> Tensor:
        result, amax = op(
            x,
            self.scale,
            group_list,
            self.round_mode,
            self.dst_type,
            group_list_type=self.group_list_type,
            padded=self.padded,
        )
        if not torch.compiler.is_compiling():
            self._refuse_stale_recomputation(result)
        if self.training:
            # A maximum, so a forward pass that is run again changes nothing.
            recorded = self._recorded_on_device()
            recorded.copy_(recorded.maximum(to_bits(amax, x, group_list, self.group_list_type)))
        return result

    def _refuse_stale_recomputation(self, result: Tensor) -> None:
        backward_pass = current_backward_pass()
        if backward_pass is None:
            self._generation += bool(self._updated_since_forward)
            self._updated_since_forward = False
            if result.grad_fn is not None:
                result.grad_fn.register_prehook(
                    functools.partial(self._refuse_older_forward, self._generation)
                )
        elif torch.is_grad_enabled():
            self._recomputed_in = backward_pass
            if self._updated_since_forward:
                raise RuntimeError(_STALE)

    def _refuse_older_forward(self, generation: int, _: object) -> None:
        """A recomputation cannot tell which forward pass it repeats, but that pass's graph can."""
        if generation != self._generation and self._recomputed_in == current_backward_pass():
            raise RuntimeError(_STALE)

    def _advance(self, recorded: Tensor) -> None:
        """Enter one step's record, which may be the maximum across ranks."""
        nonfinite = recorded >= NONFINITE
        informative = (recorded > 0) & ~nonfinite
        latest = recorded.view(torch.float32).masked_fill(nonfinite, 0)
        shifted = torch.cat([latest[None], self.amax_history[:-1]])
        amax = shifted.amax(0) if self.amax_compute_algo == "max" else latest
        # A tensor, because `number / tensor` multiplies by a reciprocal and so rounds twice.
        target = torch.full_like(amax, self.amax_target * 2.0**-self.margin)
        # The 950 would take a subnormal divisor for 0.
        scale = (target / amax.clamp(min=_FLOAT32.tiny)).clamp(_FLOAT32.tiny, _FLOAT32.max)

        self.scale.copy_(scale.where(informative, self.scale))
        self.amax_history.copy_(shifted.where(informative, self.amax_history))
        self.nonfinite.copy_(nonfinite)
        self._recorded.zero_()
        if self._updated_since_forward is not None:
            self._updated_since_forward = True

    def _recorded_on_device(self) -> Tensor:
        """The record, beside the buffers. FSDP and ``assign=True`` move those behind our back."""
        recorded, device = self._recorded, self.scale.device
        if recorded.device != device:
            # An inference tensor could not be updated once training resumes.
            with torch.inference_mode(False):
                self._recorded = (
                    torch.zeros_like(recorded, device=device)
                    if recorded.is_meta
                    else recorded.to(device)
                )
        return self._recorded

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> DelayedScaling:
        """Follow ``to``, ``half``, ``to_empty`` and the like to their device, and no further."""

        def move(tensor: Tensor) -> Tensor:
            device = fn(tensor).device
            return torch.empty_like(tensor, device=device) if tensor.is_meta else tensor.to(device)

        had_no_values = self.scale.is_meta
        super()._apply(move, recurse)  # type: ignore[no-untyped-call]
        fn(self._recorded_on_device())  # for share_memory, which works in place
        if had_no_values:
            self.reset_parameters()
        return self

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load all of this module's state, or none of it."""
        own = self.state_dict()
        saved = {name: state_dict[prefix + name] for name in own if prefix + name in state_dict}
        if saved and (problem := checkpoint.find_problem(saved, own, self._format)):
            where = f" of {prefix[:-1]!r}" if prefix else ""
            error_msgs.append(f"{_NAME}: the saved state{where} {problem}")
            return
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )


def update_scales(model: nn.Module, process_group: dist.ProcessGroup | None = None) -> None:
    """:meth:`DelayedScaling.update` for every such module in ``model``, with one collective.

    All ranks of ``process_group`` must hold the same modules in the same order, whether or not they
    ran them. With ``None`` nothing is communicated, even if there is a default group.
    """
    modules = [module for module in model.modules() if isinstance(module, DelayedScaling)]
    _update_together(modules, process_group)


def _update_together(
    modules: Sequence[DelayedScaling], process_group: dist.ProcessGroup | None
) -> None:
    records: Sequence[Tensor] = [module._recorded_on_device() for module in modules]
    if records and process_group is not None:
        joined = torch.cat([record.to(records[0].device) for record in records])
        dist.all_reduce(joined, dist.ReduceOp.MAX, process_group)
        records = joined.split([module.num_groups for module in modules])
    for module, record in zip(modules, records, strict=True):
        module._advance(record.to(module.scale.device))


def _positive_int(name: str, value: int) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"{_NAME}: {name} is {value!r}, but must be a positive integer")
    return operator.index(value)


def _check_recipe(form: formats.Format, algo: str, margin: float, target: float) -> None:
    if algo not in ("max", "most_recent"):
        raise ValueError(
            f"{_NAME}: amax_compute_algo is {algo!r}, but must be 'max' or 'most_recent'"
        )
    if not _FLOAT32.tiny <= target <= form.largest:
        raise ValueError(
            f"{_NAME}: amax_target is {target}, but must be a positive float32 no greater than "
            f"{form.largest:g}, the largest {form.name} value"
        )
    if not (margin >= 0 and target * 2.0**-margin >= _FLOAT32.tiny):
        raise ValueError(
            f"{_NAME}: margin is {margin}, but must be at least 0, and leave "
            "amax_target / 2**margin within float32's range"
        )
