"""Training in 8-bit formats: fake quantisation and delayed scaling."""

from .delayed import DelayedScaling, scaling_problems, update_scales
from .fake_quant import grouped_fake_quant

__all__ = ["DelayedScaling", "grouped_fake_quant", "scaling_problems", "update_scales"]
