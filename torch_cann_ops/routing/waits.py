"""Which of PyTorch's ops make the host wait for the device, in torch_npu 2.13.

The rules are read from op-plugin's op_plugin/ops/opapi, and those for transfers were seen on the
stand-in. An op that falls back to the host waits too, and is not listed here.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

Arguments = Mapping[str, Any]

# These return a number, or a tensor whose size depends on values.
_ALWAYS = frozenset(
    """
    _linalg_check_errors _local_scalar_dense _unique _unique2 allclose bincount equal masked_select
    nonzero unique_consecutive unique_dim unique_dim_consecutive
    """.split()  # noqa: SIM905
)


def waits(op: str, arguments: Arguments) -> bool:
    """Whether a call waits. ``op`` is a name such as ``"aten::index"``, with no overload.

    ``arguments`` holds each one by its name in the schema. No tensor's values are read.
    """
    namespace, _, name = op.partition("::")
    if op.startswith("cann::split_v_dynamic"):
        values = arguments["size_splits"], arguments["dim"]
        return any(isinstance(value, Tensor) and not value.is_cpu for value in values)
    if namespace != "aten":
        return False
    return name in _ALWAYS or (name in _RULES and _RULES[name](arguments))


def _transfer(source: Any, to: torch.device, asynchronous: bool) -> bool:
    if not isinstance(source, Tensor) or source.numel() == 0 or source.device == to:
        return False
    if source.is_cpu or to.type == "cpu":
        return not asynchronous
    return to.index is not None  # To another card; with no index it may be this one.


def _copy(target: Tensor, source: Any, non_blocking: bool) -> bool:
    host = target if target.is_cpu else source
    pinned = isinstance(host, Tensor) and host.is_pinned()
    return _transfer(source, target.device, non_blocking and pinned)


def _to_copy(call: Arguments) -> bool:
    source = call["self"]
    # A download that does not block goes to pinned memory.
    asynchronous = call["non_blocking"] and (not source.is_cpu or source.is_pinned())
    return _transfer(source, call["device"] or source.device, asynchronous)


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def _indices(call: Arguments) -> list[Tensor]:
    return [index for index in call["indices"] if index is not None]


def _index(call: Arguments) -> bool:
    return any(index.is_cpu or _is_mask(index) for index in _indices(call))


def _index_put(call: Arguments) -> bool:
    indices, values = _indices(call), call["values"]
    is_one_mask = len(indices) == 1 and _is_mask(indices[0]) and not indices[0].is_cpu
    if is_one_mask and values.numel() == 1 and not call["accumulate"]:
        return not values.is_cpu  # It becomes masked_fill_, with the value read on the host.
    return _index(call)


_RULES: dict[str, Callable[[Arguments], bool]] = {
    "_to_copy": _to_copy,
    **dict.fromkeys(("copy", "copy_"), lambda c: _copy(c["self"], c["src"], c["non_blocking"])),
    "_foreach_copy_": lambda c: any(
        _copy(target, source, c["non_blocking"])
        for target, source in zip(c["self"], c["src"], strict=False)
    ),
    **dict.fromkeys(("index", "_unsafe_index"), _index),
    **dict.fromkeys(("index_put", "index_put_", "_index_put_impl_"), _index_put),
    "_grouped_mm": lambda c: c["offs"] is not None,
    "histc": lambda c: c["min"] == c["max"] and c["self"].numel() > 0,
    "repeat_interleave": lambda c: c["output_size"] is None,
}
