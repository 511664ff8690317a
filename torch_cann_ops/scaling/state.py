"""The tensors of a ``DelayedScaling``, through casts, moves, pickles and each way of loading."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .. import formats
from . import checkpoint, recomputation
from .arguments import NAME

# Not buffers. DDP would overwrite the record with rank 0's before each forward pass, and loaders
# leave a buffer that is not stored on the meta device.
_UNREGISTERED = ("_recorded", "_saturated")


class ScalingState(nn.Module):
    """The base of ``DelayedScaling``, which documents the attributes."""

    scale: Tensor
    amax_history: Tensor
    nonfinite: Tensor

    _hf_initialized = False
    _extra_state_came_first = False

    def __init__(self, form: formats.Format, groups: int, length: int) -> None:
        super().__init__()
        self.dst_type, self.num_groups, self.amax_history_len = form.acl_type, groups, length
        self.register_buffer("scale", torch.empty(groups, dtype=torch.float32))
        self.register_buffer("amax_history", torch.empty(length, groups, dtype=torch.float32))
        self.register_buffer("nonfinite", torch.empty(groups, dtype=torch.bool))
        self._recorded = torch.empty(groups, dtype=torch.int32)
        self._saturated = torch.empty(groups, dtype=torch.bool)
        self.reset_parameters()

    @property
    def saturated(self) -> Tensor:
        return self._beside_buffers("_saturated")

    def reset_parameters(self) -> None:
        """Forget everything: scales of 1, and no history. FSDP initialises modules by this name."""
        recomputation.note_update(self.scale)
        self.scale.fill_(1)
        self.amax_history.zero_()
        self.nonfinite.zero_()
        for name in _UNREGISTERED:
            self._beside_buffers(name).zero_()
        self._extra_state_came_first = False

    def get_extra_state(self) -> Tensor:
        return checkpoint.pack(self._format, self._recorded_on_device())

    def set_extra_state(self, state: Tensor) -> None:
        # Checked here too, since transformers calls this without load_state_dict.
        _refuse(checkpoint.find_extra_state_problem(state, self._format, self.num_groups))
        recorded = checkpoint.unpack_recorded(state)
        self._extra_state_came_first = self.scale.is_meta
        if self.scale.is_meta:
            with torch.inference_mode(False):
                self._recorded = recorded.clone()
        else:
            self._recorded_on_device().copy_(recorded)
        self.saturated.zero_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_saturated" not in state:  # pickled before there was one
            self._hf_initialized = vars(self).pop("_is_hf_initialized", False)
            with torch.inference_mode(False):
                self._saturated = torch.zeros_like(self.nonfinite)

    @property
    def _format(self) -> formats.Format:
        return formats.BY_DST_TYPE[self.dst_type]

    def _recorded_on_device(self) -> Tensor:
        return self._beside_buffers("_recorded")

    def _beside_buffers(self, name: str) -> Tensor:
        """An unregistered tensor, on the buffers' device. Loaders move those behind our back."""
        tensor: Tensor = getattr(self, name)
        device = self.scale.device
        # Buffers on the meta device are yet to be loaded, or are offloaded and will be back.
        if tensor.device != device and not self.scale.is_meta:
            # An inference tensor could not be updated once training resumes.
            with torch.inference_mode(False):
                is_meta = tensor.is_meta
                tensor = torch.zeros_like(tensor, device=device) if is_meta else tensor.to(device)
            setattr(self, name, tensor)
        return tensor

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> ScalingState:
        """Follow ``to``, ``half``, ``to_empty`` and the like to their device, and no further."""

        def move(tensor: Tensor) -> Tensor:
            device = fn(tensor).device  # share_memory works in place
            return torch.empty_like(tensor, device=device) if tensor.is_meta else tensor.to(device)

        had_no_values = self.scale.is_meta
        for name in _UNREGISTERED:
            setattr(self, name, move(self._beside_buffers(name)))
        super()._apply(move, recurse)  # type: ignore[no-untyped-call]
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
        if saved:
            if problem := checkpoint.find_problem(saved, own, self._format):
                where = f" of {prefix[:-1]!r}" if prefix else ""
                error_msgs.append(f"{NAME}: the saved state{where} {problem}")
                return
            recomputation.note_update(self.scale)
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )

    @property
    def _is_hf_initialized(self) -> bool:
        """transformers sets this on every module, once it has built or loaded a model."""
        return self._hf_initialized

    @_is_hf_initialized.setter
    def _is_hf_initialized(self, value: bool) -> None:
        if value and not self._hf_initialized and not self.scale.is_meta:
            self._finish_from_pretrained()
        self._hf_initialized = value

    def _finish_from_pretrained(self) -> None:
        """Start afresh if the checkpoint had none of this module's state, and refuse a part of it.

        ``from_pretrained`` builds a model on the meta device, and assigns each key by itself. It
        marks the tensors that it found, and assigns uninitialised memory to the other keys.
        """
        buffers = {name: self.get_buffer(name) for name in checkpoint.BUFFERS}
        absent = [name for name in buffers if not hasattr(buffers[name], "_is_hf_initialized")]
        lacks_extra_state = vars(self).pop(checkpoint.EXTRA_STATE, None) is not None
        has_buffers = len(absent) < len(buffers)
        if lacks_extra_state:
            _refuse(checkpoint.NO_EXTRA_STATE if has_buffers else None)
            self.reset_parameters()
        elif absent and (has_buffers or self._extra_state_came_first):
            shape = list(buffers[absent[0]].shape)
            _refuse(f"has no tensor {absent[0]} of shape {shape}, but must have one")
        for name in _UNREGISTERED:  # now, rather than in a compiled or captured step
            self._beside_buffers(name)


def _refuse(problem: str | None) -> None:
    if problem:
        raise RuntimeError(f"{NAME}: the saved state {problem}")
