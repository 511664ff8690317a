"""Scales chosen from the magnitudes that earlier steps saw."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..npu.device import refuse_during_capture
from ..ops.grouped_quant_max import grouped_quant_max
from . import arguments, recomputation
from .amax import NONFINITE, to_bits
from .fake_quant import grouped_fake_quant
from .state import ScalingState

_FLOAT32 = torch.finfo(torch.float32)


class DelayedScaling(ScalingState):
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
        saturated: bool ``[G]``, the groups whose finite ``amax``, times the scale then in force,
            was above the format's largest value at the last update. It is not stored.

    Example:
        >>> scaling = DelayedScaling(2, torch.float8_e4m3fn)
        >>> x_hat = scaling(torch.tensor([[1.0, -4.0], [0.5, 7.0]]), torch.tensor([1, 2]))
        >>> scaling.update()
        >>> scaling.scale
        tensor([112.,  64.])
    """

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
        form, round_mode = arguments.format_and_round_mode(dst_type, round_mode)
        super().__init__(
            form,
            arguments.positive_int("num_groups", num_groups),
            arguments.positive_int("amax_history_len", amax_history_len),
        )
        self.amax_compute_algo = arguments.amax_compute_algo(amax_compute_algo)
        self.amax_target = arguments.amax_target(amax_target, form)
        self.margin = arguments.margin(margin, self.amax_target)
        self.round_mode = round_mode
        self.group_list_type = arguments.group_list_type(group_list_type)
        self.padded = arguments.padded(padded)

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

    def _run(
        self, op: Callable[..., tuple[Tensor, Tensor]], x: Tensor, group_list: Tensor
    ) -> Tensor:
        arguments.check_tensor("x", x)
        arguments.check_tensor("group_list", group_list)
        # A compiled graph for inference is left with nothing but the arithmetic.
        if self.training or torch.is_grad_enabled() or not torch.compiler.is_compiling():
            recomputation.note_call(self.scale)
        result, amax = op(
            x,
            self.scale,
            group_list,
            self.round_mode,
            self.dst_type,
            group_list_type=self.group_list_type,
            padded=self.padded,
        )
        if self.training:
            # A maximum, so a forward pass that is run again changes nothing.
            recorded = self._recorded_on_device()
            recorded.copy_(recorded.maximum(to_bits(amax, x, group_list, self.group_list_type)))
        return result

    def _advance(self, recorded: Tensor) -> None:
        """Enter one step's record, which may be the maximum across ranks."""
        recomputation.note_update(self.scale)
        # Equalities, since chips before the 950 widen an int32 to order it against a number.
        nonfinite = recorded == NONFINITE
        unchanged = (recorded == 0) | nonfinite
        latest = recorded.view(torch.float32).masked_fill(nonfinite, 0)
        shifted = torch.cat([latest[None], self.amax_history[:-1]])
        amax = shifted.amax(0) if self.amax_compute_algo == "max" else latest
        scale = _scale_for(amax, self.amax_target * 2.0**-self.margin)

        # Not `latest * scale`, which can round to above the target that the scale was made for.
        self.saturated.copy_(self.scale > _scale_for(latest, self._format.largest))
        self.scale.copy_(self.scale.where(unchanged, scale))
        self.amax_history.copy_(self.amax_history.where(unchanged, shifted))
        self.nonfinite.copy_(nonfinite)
        self._recorded.zero_()


def update_scales(model: nn.Module, process_group: dist.ProcessGroup | None = None) -> None:
    """:meth:`DelayedScaling.update` for every such module in ``model``, with one collective.

    All ranks of ``process_group`` must hold the same modules in the same order, whether or not they
    ran them. With ``None`` nothing is communicated, even if there is a default group.
    """
    _update_together(list(_modules_in(model, "update_scales").values()), process_group)


def scaling_problems(model: nn.Module) -> dict[str, dict[str, list[int]]]:
    """The groups that were saturated or not finite at the last update, by module name.

    Modules with neither are left out. This waits for the device.

    Example:
        >>> model = nn.ModuleDict({"q": DelayedScaling(2, torch.float8_e4m3fn)})
        >>> x_hat = model.q(torch.tensor([[1.0], [500.0]]), torch.tensor([1, 2]))
        >>> update_scales(model)
        >>> scaling_problems(model)
        {'q': {'saturated': [1], 'nonfinite': []}}
    """
    problems = {
        name: {"saturated": _indices(module.saturated), "nonfinite": _indices(module.nonfinite)}
        for name, module in _modules_in(model, "scaling_problems").items()
    }
    return {name: groups for name, groups in problems.items() if any(groups.values())}


def _modules_in(model: nn.Module, caller: str) -> dict[str, DelayedScaling]:
    arguments.check_model(caller, model)
    return {name: part for name, part in model.named_modules() if isinstance(part, DelayedScaling)}


def _indices(flags: Tensor) -> list[int]:
    if flags.device.type == "npu":
        problem = f"model is on {flags.device}, and reading its flags waits for the stream"
        refuse_during_capture("scaling_problems", problem, "Call it outside the graph")
    return [group for group, flag in enumerate(flags.tolist()) if flag]


def _update_together(
    modules: Sequence[DelayedScaling], process_group: dist.ProcessGroup | None
) -> None:
    arguments.check_process_group(process_group)
    records: Sequence[Tensor] = [module._recorded_on_device() for module in modules]
    if records and process_group is not None:
        joined = torch.cat([record.to(records[0].device) for record in records])
        dist.all_reduce(joined, dist.ReduceOp.MAX, process_group)
        records = joined.split([module.num_groups for module in modules])
    for module, record in zip(modules, records, strict=True):
        module._advance(record.to(module.scale.device))


def _scale_for(amax: Tensor, target: float) -> Tensor:
    """``target / amax``, kept within float32's normal range."""
    # A tensor, because `number / tensor` multiplies by a reciprocal and so rounds twice. The 950
    # would take a subnormal divisor for 0.
    scale = torch.full_like(amax, target) / amax.clamp(min=_FLOAT32.tiny)
    return scale.clamp(_FLOAT32.tiny, _FLOAT32.max)
