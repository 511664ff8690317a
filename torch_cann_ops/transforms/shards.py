"""DTensors' placements and local parts, for the ops' sharding rules."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

from ..meta.common import FLOAT_DTYPES, INDEX_DTYPES, contiguous_strides

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor, Placement, Shard

Placements = list["Placement"]


def api() -> Any:
    """``torch.distributed.tensor``, which takes too long to import with the package."""
    return importlib.import_module("torch.distributed.tensor")


def sharded_dim(placement: Placement) -> int | None:
    """The dim of a plain sharding. A strided one is not a range of its dim, and does not count."""
    return cast("Shard", placement).dim if type(placement) is api().Shard else None


def keep(x: DTensor, keeps: Callable[[int], bool], *, partial: bool = False) -> Placements:
    """The placements of ``x``, with all but the shardings of some dims replicated."""

    def is_kept(placement: Placement) -> bool:
        dim = sharded_dim(placement)
        return keeps(dim) if dim is not None else partial and type(placement) is api().Partial

    return [placement if is_kept(placement) else api().Replicate() for placement in x.placements]


def renumber(placements: Placements, new_dim: Callable[[int], int | None]) -> Placements:
    """The placements with each sharded dim renumbered, or for None, replicated."""

    def moved(placement: Placement) -> Placement:
        if (dim := sharded_dim(placement)) is None:
            return placement
        result: Placement = api().Replicate() if (new := new_dim(dim)) is None else api().Shard(new)
        return result

    return [*map(moved, placements)]


def local_part(x: DTensor, placements: Placements) -> Tensor:
    """This rank's part of ``x`` under those placements."""
    if [*x.placements] == placements:
        return x.to_local()
    if x.dtype in (*FLOAT_DTYPES, *INDEX_DTYPES) or any(p.is_partial() for p in x.placements):
        return x.redistribute(placements=placements).to_local()
    # Collectives lack many dtypes, float8 and int16 among them, but all take bytes.
    as_bytes = torch.ops.cann.broadcast_to.default(x.to_local()[..., None], [-1] * (x.dim() + 1))
    as_bytes = as_bytes.view(torch.uint8)
    carrier = wrap(as_bytes, x.device_mesh, [*x.placements], [*x.shape, x.element_size()])
    return carrier.redistribute(placements=placements).to_local().contiguous().view(x.dtype)[..., 0]


def whole(value: Any) -> Any:
    """All of an argument that need not be a DTensor."""
    if not isinstance(value, api().DTensor):
        return value
    return local_part(value, [api().Replicate()] * value.device_mesh.ndim)


def wrap(local: Tensor, mesh: DeviceMesh, placements: Placements, shape: Sequence[int]) -> DTensor:
    stride = contiguous_strides(shape)
    result: DTensor = api().DTensor.from_local(
        local, mesh, placements, shape=torch.Size(shape), stride=stride
    )
    return result


def offset(x: DTensor, placements: Placements, dim: int) -> int:
    """Where this rank's shard starts in a dim. Each mesh dim cuts as ``torch.chunk`` does."""
    mesh, start, length = x.device_mesh, 0, x.shape[dim]
    for mesh_dim, placement in enumerate(placements):
        if sharded_dim(placement) == dim:
            chunk = (length + mesh.size(mesh_dim) - 1) // mesh.size(mesh_dim)
            skipped = torch.sym_min(chunk * mesh.get_local_rank(mesh_dim), length)
            start, length = start + skipped, torch.sym_min(chunk, length - skipped)
    return start
