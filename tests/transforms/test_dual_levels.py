"""Telling whether forward mode is on, which every differentiable call has to do."""

import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.autograd import forward_ad

import torch_cann_ops as ops


def test_a_level_that_python_was_not_told_of():
    """As a compiled or exported graph opens it."""
    level = torch._C._enter_dual_level()
    try:
        x = torch._make_dual(torch.ones(2), torch.tensor([3.0, 4.0]), level)
        _, tangent = torch._unpack_dual(ops.div(x, torch.tensor([2.0])), level)
        assert tangent.tolist() == [1.5, 2]
    finally:
        torch._C._exit_dual_level(level=level)


def test_asking_does_not_disturb_another_threads_levels():
    x, interval = torch.ones(2), sys.getswitchinterval()

    def call_plainly():
        for _ in range(5000):
            ops.broadcast_to(x, [2])

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(1) as pool:
            plain = pool.submit(call_plainly)
            while not plain.done():
                with forward_ad.dual_level() as level:
                    assert level == 0
            plain.result()
    finally:
        sys.setswitchinterval(interval)
