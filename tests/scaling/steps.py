"""Driving a DelayedScaling with chosen amax values."""

import torch

E4M3FN = torch.float8_e4m3fn


def batch(amaxes, dtype=torch.float32):
    """`x` and its end rows: one row for each amax, and none where it is None."""
    rows = [[amax / 2, -amax] for amax in amaxes if amax is not None]
    ends = torch.tensor([amax is not None for amax in amaxes]).cumsum(0)
    return torch.tensor(rows, dtype=dtype).view(-1, 2), ends


def step(scaling, *amaxes, dtype=torch.float32):
    """Run one batch and an update, and return the new scales."""
    scaling(*batch(amaxes, dtype))
    scaling.update()
    return scaling.scale.tolist()


def state(module):
    return [tensor.clone() for tensor in module.state_dict().values()]
