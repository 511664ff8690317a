from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, dtype
from torch.nn import Parameter

def memoize(
    function: Callable[..., Any],
    capacity: int,
    getters: Sequence[int],
    tensor: type[Tensor],
    parameter: type[Parameter],
    dtype: type[dtype],
    impl_attribute: str,
    /,
) -> Callable[..., Any]:
    """``function``, with up to ``capacity`` results remembered by their arguments' layouts.

    ``getters`` are the addresses of the functions in csrc/common/layouts.h. Nothing is remembered
    of a call that raises, of another subclass of tensor, or of a tensor that outruns its storage.
    """
