"""Graph rewrites, and the ``torch.compile`` back ends that apply them."""

from .backends import backend, compile_with_inductor
from .silu import fold_silu_div

__all__ = ["backend", "compile_with_inductor", "fold_silu_div"]
