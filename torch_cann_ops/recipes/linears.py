import contextlib
import math
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from .._torch_private import current_backward_pass
from ..nested import tensors_in
from ..scaling.arguments import refusal
from .recipe import Granularity, Recipe
from .round_trip import round_trip

_NAME = "fake_quant_linears"

Choice = (
    tuple[int | torch.dtype, Granularity]
    | tuple[int | torch.dtype, Granularity, float | None]
    | None
)


@contextlib.contextmanager
def fake_quant_linears(
    model: nn.Module, weights: Choice = None, activations: Choice = None
) -> Iterator[Mapping[str, float]]:
    """Apply :func:`fake_quant` to the operands of every ``nn.Linear``, within a ``with`` block.

    No parameter is changed: each call quantises its operands, and gradients go straight through.
    Activation checkpointing calls the layers again, so run its backward pass within the block.

    Args:
        model: a module, which may be compiled.
        weights: None to leave them as they are, ``(dst_type, granularity)``, or
            ``(dst_type, granularity, amax_target)``.
        activations: the same, for each layer's input.

    Yields:
        For each layer that has run in the block, by name, ``norm(y_hat - y) / norm(y)`` over all
        its calls. ``y`` is what the layer gives for the same input without quantisation, so the
        figure leaves out the errors of earlier layers. It can be read after the block too.

    Example:
        >>> model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 8))
        >>> with fake_quant_linears(model, weights=(torch.int8, "row")) as errors:
        ...     _ = model(torch.randn(4, 64))
        >>> [(name, error < 0.01) for name, error in errors.items()]
        [('0', True), ('2', True)]
    """
    if not isinstance(model, nn.Module):
        raise TypeError(refusal("model", model, "a torch.nn.Module", _NAME))
    recipes = _recipe("weights", weights), _recipe("activations", activations)
    checkpoints = _Checkpoints()
    layers = {
        name: _QuantizedForward(name, layer, *recipes, checkpoints)
        for name, layer in _linears(model)
    }
    with contextlib.ExitStack() as undo:
        for quantized in layers.values():
            undo.enter_context(quantized.installed())
        yield _Errors(layers)
    # A checkpoint around the whole block enters it again.
    if checkpoints.await_backward and not _in_checkpoint():
        warnings.warn(
            f"{_NAME}: the block ended between a checkpointed forward pass and its backward pass, "
            "which would recompute it without quantisation and give wrong gradients. Call "
            "backward() within the block",
            stacklevel=3,
        )


def _recipe(name: str, choice: object) -> Recipe | None:
    if choice is None:
        return None
    if not isinstance(choice, tuple | list) or len(choice) not in (2, 3):
        rule = "None, (dst_type, granularity) or (dst_type, granularity, amax_target)"
        raise TypeError(refusal(name, choice, rule, _NAME))
    return Recipe.checked(f"{_NAME}: {name}", *choice)


def _linears(model: nn.Module) -> list[tuple[str, nn.Linear]]:
    modules = [*model.named_modules()]
    if bypassing := [name for name, each in modules if isinstance(each, nn.MultiheadAttention)]:
        warnings.warn(
            f"{_NAME}: nn.MultiheadAttention, as at {bypassing[0]!r}, reads its projections' "
            "weights without calling a layer, so they are not quantised",
            stacklevel=4,
        )
    linears = [(name, each) for name, each in modules if isinstance(each, nn.Linear)]
    if not linears:
        warnings.warn(f"{_NAME}: model holds no nn.Linear, so nothing is quantised", stacklevel=4)
    return linears


class _Checkpoints:
    """Tells whether the latest calls in training are still to be recomputed."""

    def __init__(self) -> None:
        self.await_backward = False

    def note_call(self, layer: nn.Module) -> None:
        if current_backward_pass() is not None:
            self.await_backward = False
        elif layer.training or torch.is_grad_enabled():  # a reentrant checkpoint has no grad
            self.await_backward = self.await_backward or _in_checkpoint()


def _in_checkpoint() -> bool:
    """PyTorch has no flag for it."""
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "torch.utils.checkpoint" in callers


class _QuantizedForward:
    """Takes the place of one layer's ``forward``, and totals its errors."""

    def __init__(
        self,
        name: str,
        layer: nn.Linear,
        weights: Recipe | None,
        activations: Recipe | None,
        checkpoints: _Checkpoints,
    ) -> None:
        self.layer, self.weights, self.activations = layer, weights, activations
        self.checkpoints = checkpoints
        self.original = _OriginalForward(layer)
        self.is_stock = getattr(layer.forward, "__func__", None) is nn.Linear.forward
        if weights and not self.is_stock and parametrize.is_parametrized(layer, "weight"):
            raise NotImplementedError(
                f"{_NAME}: layer {name!r} has both a forward of its own and a parametrized weight, "
                "but may have only one of them"
            )
        # The calls, and the squared norms of their errors and exact outputs. They stay on the
        # device, so that a call neither waits nor breaks a graph.
        with torch.inference_mode(False):
            self.totals = torch.zeros(3, dtype=torch.float32, device=layer.weight.device)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        # Compiled code notices a new `forward`, but not a new hook. nn.TransformerEncoderLayer
        # notices only a hook, and without one it would bypass its layers.
        attributes = vars(self.layer)
        earlier = attributes.get("forward")
        attributes["forward"] = self.forward
        try:
            with self.layer.register_forward_pre_hook(_do_nothing):
                yield
        finally:
            del attributes["forward"]
            if earlier is not None:
                attributes["forward"] = earlier

    def forward(self, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling():
            self.checkpoints.note_call(self.layer)
        x = _round_trip_rows(input, self.activations) if self.activations else input
        weight = round_trip(self.layer.weight, self.weights) if self.weights else self.layer.weight
        if self.is_stock:
            result = nn.functional.linear(x, weight, self.layer.bias, *args, **kwargs)
        else:
            replaced = {"layer.weight": weight} if self.weights else {}
            result = torch.func.functional_call(self.original, replaced, (x, *args), kwargs)
        with torch.no_grad():
            exact = self.original.forward(input, *args, **kwargs)
            y, y_hat = (tensors_in([each])[0].float() for each in (exact, result))
            norms = (y_hat - y).square().sum(), y.square().sum()
            self.totals.add_(torch.stack([y.new_ones(()), *norms]).to(self.totals.device))
        return result


class _OriginalForward(nn.Module):
    """Lets ``functional_call`` run a layer's own ``forward``, without its hooks."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.function: Callable[..., Any] = layer.forward

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def _round_trip_rows(x: Tensor, recipe: Recipe) -> Tensor:
    """A layer takes a vector as one row, which blocks need a dim for."""
    return round_trip(x[None], recipe)[0] if x.dim() == 1 else round_trip(x, recipe)


def _do_nothing(*_: object) -> None:
    pass


class _Errors(Mapping[str, float]):
    """Reads the totals when it is asked."""

    def __init__(self, layers: Mapping[str, _QuantizedForward]) -> None:
        self._totals = {name: layer.totals for name, layer in layers.items()}

    def __getitem__(self, name: str) -> float:
        calls, error, exact = self._totals[name].tolist()
        if not calls:
            raise KeyError(name)
        return math.sqrt(error / exact) if exact else math.inf if error else 0.0

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._totals if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))
