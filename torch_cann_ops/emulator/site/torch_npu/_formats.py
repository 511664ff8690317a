"""Storage formats. Memory is always laid out as its strides say, so a format is only a tag."""

import enum
import warnings
import weakref

import torch
from torch import Tensor

from .npu import npu_config


class Format(enum.IntEnum):
    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47
    FRACTAL_NZ_C0_16 = 50
    FRACTAL_NZ_C0_32 = 51
    FRACTAL_NZ_C0_2 = 52
    FRACTAL_NZ_C0_4 = 53
    FRACTAL_NZ_C0_8 = 54

    def __str__(self) -> str:
        return self.name


_BASE_FORMATS = (Format.ND, Format.NCHW, Format.NHWC, Format.NCDHW)
_tags: weakref.WeakKeyDictionary[torch.UntypedStorage, Format] = weakref.WeakKeyDictionary()


def get_npu_format(tensor: Tensor) -> Format:
    return Format(torch.ops.npu.get_npu_format(tensor))


def _format_of(x: Tensor) -> int:
    if x.device.type != "npu":
        raise NotImplementedError(f"only npu tensors have a format, and this one is on {x.device}")
    return int(_tags.get(x.untyped_storage(), _base_format(x)))


def _base_format(x: Tensor) -> Format:
    rank = (x if x._base is None else x._base).dim()
    return {4: Format.NCHW, 5: Format.NCDHW}.get(rank, Format.ND)


def _granted(x: Tensor, acl_format: int) -> Format:
    """The format that a request for ``acl_format`` gets."""
    if acl_format not in set(Format):
        raise ValueError(f"npu_format_cast: acl_format is {acl_format}, which is not a Format")
    wanted, setting = Format(acl_format), npu_config.options.get("ALLOW_INTERNAL_FORMAT")
    if wanted in _BASE_FORMATS or setting == "enable":
        return wanted
    warnings.warn(
        f"npu_format_cast: a card may keep the base format in place of {wanted}, unless "
        "torch.npu.config.allow_internal_format is True",
        stacklevel=4,
    )
    return _base_format(x) if setting == "disable" else wanted


def _cast(x: Tensor, acl_format: int, **_: int | None) -> Tensor:
    granted = _granted(x, acl_format)
    if _format_of(x) == granted:
        return x
    result = x.clone(memory_format=torch.contiguous_format)
    _tags[result.untyped_storage()] = granted
    return result


def _cast_in_place(x: Tensor, acl_format: int, **_: int | None) -> Tensor:
    granted = _granted(x, acl_format)
    if _format_of(x) != granted:
        _tags[x.untyped_storage()] = granted
    return x


def _cast_like(x: Tensor, dst: Tensor, **options: int | None) -> Tensor:
    return _cast(x, _format_of(dst), **options)


_library = torch.library.Library("npu", "FRAGMENT")
# These choose the size of a tile on a card, and change no value.
_OPTIONS = "*, int? customize_dtype=None, int? input_dtype=None"
for _schema, _kernel in {
    "get_npu_format(Tensor input) -> int": _format_of,
    f"npu_format_cast(Tensor input, int acl_format, {_OPTIONS}) -> Tensor": _cast,
    f"npu_format_cast.Tensor(Tensor input, Tensor dst, {_OPTIONS}) -> Tensor": _cast_like,
    f"npu_format_cast_.acl_format(Tensor(a!) input, int acl_format, {_OPTIONS}) -> Tensor(a!)": (
        _cast_in_place
    ),
}.items():
    _library.define(_schema)
    _library.impl(_schema.partition("(")[0], _kernel, "CompositeImplicitAutograd")
