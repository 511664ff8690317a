"""Taking small results down the path of those that are larger than the cache."""

import contextlib

from torch_cann_ops.cli.checks import poisoned_results

STREAMING_OPS = ("broadcast_to", "split_v", "div", "grouped_dequant")


@contextlib.contextmanager
def cache_of(kernels, cache_bytes):
    before = kernels.swap_cache_bytes(cache_bytes)
    try:
        with poisoned_results():  # which also touches them: fresh pages are never streamed to
            yield
    finally:
        kernels.swap_cache_bytes(before)


def everything_streamed(kernels):
    return cache_of(kernels, 0)
