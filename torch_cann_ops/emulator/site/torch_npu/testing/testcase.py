"""``TestCase``, with torch_npu's two ways to compare values."""

import os
import random
import unittest
from collections.abc import Collection, Mapping, Sequence, Set
from numbers import Number
from typing import Any

import numpy as np
import torch

_VALUES = (torch.Tensor, np.ndarray, np.generic, Number)


def run_tests() -> None:
    unittest.main()


class TestCase(unittest.TestCase):
    precision = 1e-5
    exact_dtype = False
    npu_device = "npu:0"

    def setUp(self) -> None:
        seed = int(os.environ.get("SEED", "666"))
        random.seed(seed)
        torch.manual_seed(seed)

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        """The tolerance is also the share of elements that may exceed it, except in bfloat16."""
        if isinstance(x, Sequence) and isinstance(y, Sequence):
            for pair in zip(x, y, strict=False):
                self.assertRtolEqual(pair[0], pair[1], prec, prec16, auto_trans_dtype, message)
            return
        a, b = _on_host(x, like=y), _on_host(y, like=x)
        a = a.to(b.dtype) if auto_trans_dtype else a
        super().assertEqual((a.shape, a.dtype), (b.shape, b.dtype), message)
        if a.dtype in (torch.bool, torch.bfloat16):
            torch.testing.assert_close(a, b, rtol=prec16, atol=prec16, msg=message)
            return
        self.assertTrue(torch.equal(a.isnan(), b.isnan()), message or "the NaNs differ")
        tolerance = prec16 if a.dtype == torch.float16 else prec
        errors, sizes = _errors(a, b), torch.maximum(a.double().abs(), b.double().abs())
        beyond = min(int((~(e <= tolerance)).sum()) for e in (errors, errors / (sizes + 1e-9)))
        if beyond > tolerance * a.numel():
            self.fail(message or f"{beyond} of {a.numel()} elements differ by over {tolerance}")

    def assertEqual(
        self,
        x: Any,
        y: Any,
        prec: Any = None,
        message: str = "",
        allow_inf: bool = False,
        exact_dtype: bool | None = None,
    ) -> None:
        """Numbers may differ by ``prec``, also inside containers."""
        if isinstance(prec, str):
            prec, message = None, prec
        if isinstance(x, _VALUES) and isinstance(y, _VALUES):
            a, b = _on_host(x), _on_host(y)
            if isinstance(x, Number) or isinstance(y, Number):
                a, b = a.squeeze(), b.squeeze()
            elif self.exact_dtype if exact_dtype is None else exact_dtype:
                super().assertEqual(a.dtype, b.dtype, message)
            super().assertEqual(a.shape, b.shape, message)
            self.assertTrue(allow_inf or not a.isinf().any(), message or "a value is infinite")
            worst = _errors(a, b).max().item() if a.numel() else 0
            self.assertLessEqual(worst, self.precision if prec is None else prec, message)
        elif isinstance(x, Mapping) and isinstance(y, Mapping):
            super().assertEqual(set(x), set(y), message)
            for key in x:
                self.assertEqual(x[key], y[key], prec, message, allow_inf, exact_dtype)
        elif _is_ordered(x) and _is_ordered(y):
            super().assertEqual(len(x), len(y), message)
            for first, second in zip(x, y, strict=True):
                self.assertEqual(first, second, prec, message, allow_inf, exact_dtype)
        else:
            super().assertEqual(x, y, message)


def _is_ordered(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Set | Mapping)


def _on_host(value: Any, like: object = None) -> torch.Tensor:
    """A list takes the dtype of a tensor with which it is compared."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, Sequence) and isinstance(like, torch.Tensor):
        return torch.tensor(value, dtype=like.dtype, device="cpu")
    return torch.from_numpy(np.array(value))


def _errors(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Zero where both are NaN, or the same infinity."""
    is_exact = not any(t.is_floating_point() or t.is_complex() for t in (a, b))
    wide = torch.int64 if is_exact else torch.complex128
    a, b = a.to(wide), b.to(wide)
    return (a - b).abs().masked_fill((a == b) | (a.isnan() & b.isnan()), 0)
