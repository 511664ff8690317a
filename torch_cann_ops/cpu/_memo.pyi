from collections.abc import Callable, Sequence
from typing import Any

from torch.nn import Parameter

def memoize(
    function: Callable[..., Any],
    capacity: int,
    getters: Sequence[int],
    objects: tuple[object, ...],
    parameter: type[Parameter],
    /,
) -> Callable[..., Any]:
    """``function``, with up to ``capacity`` results remembered by their arguments' layouts.

    ``getters`` and ``objects`` make up ``Torch`` in csrc/common/layouts.h. Nothing is remembered
    of a call that raises, of another subclass of tensor, or of a tensor that outruns its storage.
    """
