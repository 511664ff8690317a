from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule

from .._torch_private import find_backend
from .silu import fold_silu_div


def backend(inner: str | Callable[..., Any] = "inductor") -> Callable[..., Any]:
    """A ``torch.compile`` back end that applies :func:`fold_silu_div` and then runs ``inner``.

    Args:
        inner: a back end or its name. It is given ``torch.compile``'s ``mode`` and ``options``.

    Example:
        >>> import torch
        >>> ratio = torch.compile(lambda x: x * x.sigmoid() / x, backend=backend("eager"))
        >>> ratio(torch.zeros(1))
        tensor([0.5000])
    """

    def cann_backend(
        graph_module: GraphModule,
        example_inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> Any:
        return find_backend(inner, mode, options)(fold_silu_div(graph_module), example_inputs)

    return cann_backend


#: The entry point behind ``torch.compile(backend="cann")``.
compile_with_inductor = backend("inductor")
