"""Results that span many huge pages, in newly mapped memory."""

import torch

import torch_cann_ops as cann


def test_large_results(threads):
    # Past 32 MiB, where glibc always maps new pages. Rows start and end inside cache lines.
    x = torch.rand(2**12, 2**11 + 3) + 1
    with threads(3):
        assert torch.equal(cann.div(x, x[0]), x / x[0])
        assert torch.equal(cann.broadcast_to(x[:1400], [3, -1, -1]), x[:1400].expand(3, -1, -1))
        assert all(map(torch.equal, cann.split_v(x, [3, 2048], 1), x.split([3, 2048], 1)))
