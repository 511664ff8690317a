"""What the references of the attention ops share: NumPy in float64, one head at a time."""

import numpy as np


def array(tensor):
    return tensor.detach().double().numpy()


def head(x, layout, heads, b, n):
    """A view of one head's (tokens, size)."""
    if "H" in layout:
        size = x.shape[-1] // heads
        x = x[..., n * size : (n + 1) * size]
    return x[tuple({"B": b, "N": n}.get(letter, slice(None)) for letter in layout)]


def spans(ends):
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False) if end >= start]


def shown(mode, before, after, queries, keys):
    """Where a sparse mode lets a query see a key, as CANN's manual draws it."""
    i, j = np.indices((queries, keys))
    from_end = (keys - 1 - j) - (queries - 1 - i)
    return {
        0: (i - j <= before) & (j - i <= after),
        1: i >= 0,
        2: j <= i,
        3: from_end >= 0,
        4: (from_end <= before) & (-from_end <= after),
    }[mode].copy()


def softmax(scores, visible, sink=None):
    """The weights, and each row's largest logit and sum; all 0 for a row that has no logit."""
    logits = np.where(visible, scores, -np.inf)
    logits = np.column_stack([logits, np.full(len(logits), -np.inf if sink is None else sink)])
    largest = np.nan_to_num(logits.max(1), neginf=0)
    powers = np.exp(logits - largest[:, None])
    total = powers.sum(1)
    return powers[:, :-1] / np.where(total, total, 1)[:, None], largest, total
