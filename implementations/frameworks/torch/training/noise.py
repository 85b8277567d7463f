"""Dropout and other noise in a torch model: where it is, and how it is switched off."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from ....training import places
from ....training.listeners.torch_habits import DROPOUTS, DROPPING
from ....training.record import ATTENTION_DROPOUT, DROPOUT, OTHER_NOISE, Noise
from .recorder import tensors_in

_RANDOM = ("bernoulli", "bernoulli_", "rand", "rand_like", "randn", "randn_like", "normal", "normal_", "uniform_")


class WithRates(TorchFunctionMode):  # type: ignore[misc]
    """Gives the dropout on some lines of the script another rate."""

    def __init__(self, rates: Mapping[str, float]) -> None:
        super().__init__()
        self._rates = rates

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        options = kwargs or {}
        if getattr(function, "__name__", "") in DROPOUTS and "p" in options:
            options["p"] = self._rates.get(places.here(), options["p"])
        return function(*args, **options)


class _WithoutDropout(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        if getattr(function, "__name__", "") in DROPOUTS:
            return args[0].clone()
        return function(*args, **(kwargs or {}))


@contextlib.contextmanager
def without_dropout(model: Any) -> Iterator[None]:
    rates = {module: module.dropout for module in model.modules() if isinstance(module, DROPPING)}
    try:
        for module in rates:
            module.dropout = 0.0
        with _WithoutDropout():
            yield
    finally:
        for module, rate in rates.items():
            module.dropout = rate


class _Survey(TorchFunctionMode):  # type: ignore[misc]
    """Follows each tensor back to the weights that last acted on it."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.found: dict[Noise, None] = {}
        self._names = {id(tensor): name for name, tensor in model.named_parameters()}
        self._after: dict[int, tuple[Any, frozenset[str]]] = {}  # with the tensor, so that its id stays its own

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> object:
        options, name = kwargs or {}, getattr(function, "__name__", "")
        after = self._source_of(tensors_in((args, options)))
        if name in DROPOUTS:
            rate, is_on = (*args[1:], options.get("p"), options.get("training", options.get("train")))[:2]
            if rate and is_on:
                kind = DROPOUT if name == "dropout2d" and args[0].ndim == 2 else DROPOUTS[name]
                self.found[Noise(kind, float(rate), after, places.here())] = None
        elif name in _RANDOM:
            self.found[Noise(OTHER_NOISE, 0.0, after, places.here())] = None
        result = function(*args, **options)
        for tensor in tensors_in(result):
            self._after[id(tensor)] = tensor, after
        return result

    def _source_of(self, tensors: list[Any]) -> frozenset[str]:
        weights = [self._names[id(tensor)] for tensor in tensors if id(tensor) in self._names]
        if weights:
            return frozenset(weights[-1:])
        return frozenset().union(*(self._after[id(tensor)][1] for tensor in tensors if id(tensor) in self._after))


def noise_in(model: Any, forward: Callable[[], object]) -> list[Noise]:
    """That which is on, in the mode that the model is in."""
    with without_dropout(model), torch.no_grad(), _Survey(model) as survey:
        forward()
    found = list(survey.found)
    for name, module in model.named_modules():
        if isinstance(module, DROPPING) and module.dropout and module.training:
            found += _fused(module, f"{name}." if name else "")
    return found


def _fused(module: Any, prefix: str) -> list[Noise]:
    line = places.made_at(module)
    if isinstance(module, nn.MultiheadAttention):
        own = frozenset(prefix + name for name, _ in module.named_parameters())
        return [Noise(ATTENTION_DROPOUT, module.dropout, own, line)]
    between = range(module.num_layers - 1)
    return [Noise(DROPOUT, module.dropout, frozenset([f"{prefix}weight_hh_l{k}"]), line) for k in between]


def idle_dropout(model: Any) -> list[str]:
    notes = []
    for name, module in model.named_modules():
        if isinstance(module, nn.RNNBase) and module.dropout and module.num_layers == 1:
            notes.append(
                f"gives {name} dropout={module.dropout:g}, which does nothing: torch drops only between layers"
            )
    return notes
