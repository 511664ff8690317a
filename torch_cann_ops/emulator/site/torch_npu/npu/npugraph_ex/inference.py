from collections.abc import Callable
from typing import Any

import torch


def cache_compile(
    func: Callable[..., Any], *, dynamic: bool = True, **settings: Any
) -> Callable[..., Any]:
    """Compiles ``func`` as one graph. There is no device code to keep, so no cache is written."""
    return torch.compile(func, backend="npugraph_ex", dynamic=dynamic, fullgraph=True)
