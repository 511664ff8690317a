"""Taking small results down the path of those that are larger than the cache."""

import contextlib

from torch_cann_ops.cli.checks import poisoned_results


@contextlib.contextmanager
def everything_streamed(kernels):
    before = kernels.swap_cache_bytes(0)
    try:
        with poisoned_results():  # which also touches them: fresh pages are never streamed to
            yield
    finally:
        kernels.swap_cache_bytes(before)
