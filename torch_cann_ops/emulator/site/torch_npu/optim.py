"""The fused optimiser that transformers offers as ``adamw_torch_npu_fused``."""

import torch


class NpuFusedAdamW(torch.optim.AdamW):
    """PyTorch's AdamW, which does the same arithmetic a tensor at a time."""
