"""Reads the tables in ``data/``. docs/route-tables.md describes their format."""

from collections.abc import Iterator, Mapping
from importlib import resources
from typing import NamedTuple

import torch

#: The architectures that have tables of their own.
ARCHITECTURES = ("910", "310P", "310B", "910B", "950")

_GROUPS = {
    "ints": "uint8 int8 int16 int32 int64",
    "wide_uints": "uint16 uint32 uint64",
    "floats": "float16 float32",
    "complex": "complex64 complex128",
    "float8": "float8_e4m3fn float8_e5m2",
    "none": "",
}
_GROUPS["any"] = " ".join(_GROUPS.values()) + " bool bfloat16 float64 complex32 float8_e8m0fnu"

Dtypes = Mapping[str, frozenset[torch.dtype]]  # by architecture


class EntryPoint(NamedTuple):
    source: str
    accepted: Dtypes
    undocumented: frozenset[str]  # the architectures that its manual denies
    undocumented_in_place: frozenset[str]
    checks_rank: bool
    has_in_place: bool


class Kernel(NamedTuple):
    source: str
    ai_core: Dtypes  # any other dtype runs on the AI CPU


def rows(file: str) -> Iterator[list[str]]:
    """The words of each line, less comments."""
    for line in (resources.files(__package__) / "data" / file).read_text().splitlines():
        if words := line.partition("#")[0].split():
            yield words


def _dtypes(names: str) -> frozenset[torch.dtype]:
    spelled_out = " ".join(_GROUPS.get(name, name) for name in names.split())
    return frozenset(getattr(torch, name) for name in spelled_out.split())


def _clauses(words: list[str]) -> tuple[Dtypes, dict[str, str]]:
    """Splits ``floats | 910B 950: bfloat16 | undocumented: 310B`` into dtypes and notes."""
    everywhere, *clauses = " ".join(words).split("|")
    dtypes = dict.fromkeys(ARCHITECTURES, _dtypes(everywhere))
    notes = {}
    for clause in clauses:
        key, _, value = clause.strip().partition(":")
        if key[0].isdigit():
            for architecture in key.split():
                dtypes[architecture] |= _dtypes(value)
        else:
            notes[key] = value
    return dtypes, notes


def _entry_point(source: str, *words: str) -> EntryPoint:
    accepted, notes = _clauses(list(words))
    denied = frozenset(notes.get("undocumented", "").split())
    denied_in_place = denied.union(notes.get("undocumented in place", "").split())
    return EntryPoint(
        source, accepted, denied, denied_in_place, "rank 8" in notes, "in place" in notes
    )


#: The dtypes that the tables speak of. Nothing is known about any other.
KNOWN_DTYPES = _dtypes("any")
ENTRY_POINTS = {name: _entry_point(*rest) for name, *rest in rows("entry_points.txt")}
KERNELS = {name: Kernel(source, _clauses(rest)[0]) for name, source, *rest in rows("kernels.txt")}
#: For each dtype, those to which the AI Core casts it.
CASTS = {getattr(torch, name): _clauses(rest)[0] for name, *rest in rows("casts.txt")}
#: Overloads such as ``"fmax"`` and ``"scatter.reduce"``.
HOST_OPS = frozenset(name for names in rows("host_ops.txt") for name in names)
