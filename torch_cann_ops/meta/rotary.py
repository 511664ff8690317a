from collections.abc import Collection

import torch
from torch import Tensor

from .common import FLOAT_DTYPES, check_choice, check_device, check_tensor, known, require

#: For each mode, what the length of a head must be a multiple of.
_MULTIPLES = {"half": 2, "interleave": 2, "quarter": 4, "interleave-half": 2}
#: For each layout of ``apply_rotary_pos_emb``, its rank and the dim of its heads.
_LAYOUTS = {"BSND": (4, 2), "BSH": (4, 2), "SBND": (4, 2), "BNSD": (4, 1), "TND": (3, 1)}


def check_rotary_mul(
    input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, rotate: Tensor | None
) -> None:
    op = "rotary_mul"
    check_choice(op, "rotary_mode", rotary_mode, _MULTIPLES)
    _check_heads(op, "input", input, rotary_mode)
    _check_angles(op, "input", input, FLOAT_DTYPES, r1=r1, r2=r2)
    if rotate is not None:
        check_tensor(op, "rotate", rotate, FLOAT_DTYPES)
        check_device(op, "rotate", rotate, input)
        shape, square = [*rotate.shape], [input.shape[-1]] * 2
        require(shape == square, lambda: f"{op}: rotate has shape {shape}, but must have {square}")


def check_interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> None:
    _check_heads("interleave_rope", "x", x, "interleave-half")
    _check_angles("interleave_rope", "x", x, [x.dtype], cos=cos, sin=sin)


def check_apply_rotary_pos_emb(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, layout: str, rotary_mode: str
) -> None:
    op = "apply_rotary_pos_emb"
    check_choice(op, "layout", layout, _LAYOUTS)
    check_choice(op, "rotary_mode", rotary_mode, ("half", "interleave", "quarter"))
    _check_heads(op, "query", query, rotary_mode)
    check_tensor(op, "key", key, [query.dtype])
    check_device(op, "key", key, query)
    _check_angles(op, "query", query, [query.dtype], cos=cos, sin=sin)
    rank, heads = _LAYOUTS[layout]
    for name, tensor in {"query": query, "key": key, "cos": cos}.items():
        if tensor.dim() != rank:
            raise RuntimeError(
                f"{op}: {name} has shape {[*tensor.shape]}, but must have {rank} dims in the "
                f"layout {layout!r}"
            )
    require(
        all(key.shape[dim] == query.shape[dim] for dim in range(rank) if dim != heads),
        lambda: (
            f"{op}: key has shape {[*key.shape]}, but may differ from query's, {[*query.shape]}, "
            f"only in dim {heads}"
        ),
    )
    require(
        cos.shape[heads] == 1,
        lambda: (
            f"{op}: cos has shape {[*cos.shape]}, but dim {heads} must have length 1 in the "
            f"layout {layout!r}"
        ),
    )


def _check_heads(op: str, name: str, x: Tensor, mode: str) -> None:
    check_tensor(op, name, x, FLOAT_DTYPES)
    require(
        x.dim() > 0 and x.shape[-1] % _MULTIPLES[mode] == 0,
        lambda: (
            f"{op}: {name} has shape {[*x.shape]}, but its last dim must be a multiple of "
            f"{_MULTIPLES[mode]}"
        ),
    )


def _check_angles(
    op: str, name: str, x: Tensor, dtypes: Collection[torch.dtype], **angles: Tensor
) -> None:
    for angle_name, angle in angles.items():
        check_tensor(op, angle_name, angle, dtypes)
        check_device(op, angle_name, angle, x)
    (cos_name, cos), (sin_name, sin) = angles.items()
    shape = [*cos.shape]
    require(
        sin.shape == cos.shape,
        lambda: f"{op}: {sin_name} has shape {[*sin.shape]}, but must have {cos_name}'s, {shape}",
    )

    def mismatch() -> str:
        return (
            f"{op}: {cos_name} has shape {shape}, but must have the last dim of {name}, and "
            f"broadcast to its shape, {[*x.shape]}"
        )

    require(1 <= len(shape) <= x.dim() and shape[-1] == x.shape[-1], mismatch)
    for length, wanted in zip(shape, x.shape[-len(shape) :], strict=True):
        require(known(length == 1) or length == wanted, mismatch)
