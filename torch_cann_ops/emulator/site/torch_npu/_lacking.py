"""Errors for the names that the real torch_npu has, and this one lacks."""

import functools
import importlib.abc
import importlib.machinery
import sys
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import torch


@functools.cache
def real_names() -> dict[str, list[str]]:
    """For each module that we offer, the names that it has in the real torch_npu."""
    text = Path(__file__).with_name("real_names.txt").read_text(encoding="utf-8")
    _, *paragraphs = map(str.split, text.split("\n\n"))
    return {heading.rstrip(":"): names for heading, *names in paragraphs}


def is_op(name: str) -> bool:
    return name in real_names()["torch_npu"] and hasattr(torch.ops.npu, name)


def op_or_error(name: str) -> object:
    if is_op(name):
        return getattr(torch.ops.npu, name)
    _no_attribute("torch_npu", name)


def explain_on_access() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("torch_npu."):
            vars(module).setdefault("__getattr__", functools.partial(_no_attribute, name))
    sys.meta_path.append(_Importer())


def _no_attribute(module: str, name: str) -> NoReturn:
    if name in real_names().get(module, ()):
        raise AttributeError(_message(f"{module}.{name}"))
    raise AttributeError(f"module {module!r} of the emulated card has no attribute {name!r}")


def _message(name: str) -> str:
    return f"{name} is in the real torch_npu, but the emulated card of torch_cann_ops lacks it"


class _Importer(importlib.abc.Loader):
    """The last resort of ``import torch_npu.name`` and ``from torch_npu import name``."""

    def find_spec(
        self, name: str, path: object, target: object = None, /
    ) -> importlib.machinery.ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if parent.startswith("torch_npu") and last in real_names().get(parent, ()):
            return importlib.machinery.ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        raise ModuleNotFoundError(_message(module.__name__))
