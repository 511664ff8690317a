"""The stored form of a ``DelayedScaling``: tensors only, so that any checkpoint format takes it.

Version 1, for G groups and a history of H steps:

    scale          float32 [G]
    amax_history   float32 [H, G], newest first; 0 where nothing has been entered yet
    nonfinite      bool [G]
    _extra_state   int32 [2 + G]: the version, the format's aclDataType, then the float32 bits of
                   each group's amax since the last update

Every later version must keep its number in the first element of ``_extra_state``.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from .. import formats

VERSION = 1
EXTRA_STATE = "_extra_state"  # where nn.Module puts the result of get_extra_state
BUFFERS = ("scale", "amax_history", "nonfinite")
NO_EXTRA_STATE = f"has no int32 vector {EXTRA_STATE}, but must have one, to give its format version"


def pack(form: formats.Format, recorded: Tensor) -> Tensor:
    return torch.cat([recorded.new_tensor([VERSION, form.acl_type]), recorded])


def unpack_recorded(extra_state: Tensor) -> Tensor:
    return extra_state[2:]


def find_extra_state_problem(extra: object, form: formats.Format, groups: int) -> str | None:
    """Why ``extra`` does not suit a module for ``form`` with that many groups; None if it does."""
    if not isinstance(extra, Tensor):
        return NO_EXTRA_STATE
    if extra.dtype != torch.int32 or extra.dim() != 1 or len(extra) < 2:
        return NO_EXTRA_STATE
    version, acl_type = extra[:2].tolist()
    if version != VERSION:
        return (
            f"has format version {version}, but this release of torch_cann_ops reads version "
            f"{VERSION}. A later version needs a later release"
        )
    if acl_type != form.acl_type:
        other = formats.BY_DST_TYPE.get(acl_type)
        return f"is for {other.name if other else acl_type}, but dst_type is {form.name}"
    if len(extra) - 2 != groups:
        return f"has {len(extra) - 2} groups, but num_groups is {groups}"
    return None


def find_problem(
    saved: Mapping[str, object], own: Mapping[str, Tensor], form: formats.Format
) -> str | None:
    """Why ``saved`` cannot replace ``own``, the state of a module for ``form``; None if it can."""
    length, groups = own["amax_history"].shape
    if problem := find_extra_state_problem(saved.get(EXTRA_STATE), form, groups):
        return problem
    tensors = {name: value for name, value in saved.items() if isinstance(value, Tensor)}
    for name, tensor in own.items():
        if name not in tensors:
            return f"has no tensor {name}, but must have all of {', '.join(own)}"
        if tensors[name].dtype != tensor.dtype:
            return f"has {name} in {tensors[name].dtype}, but must have it in {tensor.dtype}"
    history = tensors["amax_history"]
    if history.dim() == 2 and history.shape[0] != length:
        return f"has a history of {history.shape[0]} steps, but amax_history_len is {length}"
    for name, tensor in own.items():
        if tensors[name].shape != tensor.shape:
            shape, wanted = list(tensors[name].shape), list(tensor.shape)
            return f"has {name} of shape {shape}, but must have it of shape {wanted}"
    return None
