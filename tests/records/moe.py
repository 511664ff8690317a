"""What the records of the mixture-of-experts ops share."""

import numpy as np
import torch


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


def stacked(tensor, rows):
    """Those rows, copied one by one."""
    result = tensor.new_empty(len(rows), *tensor.shape[1:])
    for position, row in enumerate(rows):
        result[position] = tensor[row]
    return result


def best(scores, k, among=None):
    """The indices of the k best as float32, the lowest first among equals."""
    among = range(len(scores)) if among is None else among
    return sorted(among, key=lambda index: (-np.float32(scores[index]), index))[:k]


def softmax(row):
    powers = np.exp(row - row.max())
    return powers / powers.sum()
