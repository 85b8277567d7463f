"""`--assume [SCOPE:]KEY=VALUE`: what the user knows and the file does not record."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ...cases.case import CELLS, GATES
from ...cases.errors import UsageError, one_of
from ...cases.forms import FORMS
from ...cases.problem import Weights
from ..conventions import Conventions
from ..conventions.catalogue import in_use
from ..conventions.formula import ACTIVATIONS
from .layer import Layer

SIZES = ("input", "hidden", "layers", "directions", "proj")
_CHOICES = {
    "gate-activation": ("sigmoid", "hard_sigmoid", "hard_sigmoid_keras2", "hard_sigmoid_keras3"),
    "cell-activation": tuple(name for name in ACTIVATIONS if name != "hard_tanh"),
    "reset": ("after", "before"),
    "direction": ("forward", "reverse"),
    "merge": ("concat", "sum", "mean"),
    "cell": CELLS,
    "dtype": ("float32", "float64", "float16", "bfloat16"),
}
KEYS = (*_CHOICES, "gate-order", "forget-bias", "cell-clip", *SIZES)
# The names that the frameworks have for the same things.
_ALIASES = {
    "recurrent-activation": "gate-activation",
    "activation": "cell-activation",
    "nonlinearity": "cell-activation",
}
HARD_SIGMOID_SLOPES = {"keras3": 1 / 6}  # 0.2 everywhere else


class Assumptions:
    """Remembers which of them were asked for, so that none is ignored in silence."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._parsed = {text: _parse(text) for text in texts}
        self._unused = dict.fromkeys(self._parsed)

    def get(self, key: str, *scopes: str) -> str | None:
        """The value for a layer that goes by `scopes`. One with a scope beats one without."""
        paths = [Path(scope) for scope in scopes if scope]  # so that ./model.pt is model.pt
        fitting = [(t, s, v) for t, (s, k, v) in self._parsed.items() if k == key and (not s or Path(s) in paths)]
        if not fitting:
            return None
        for text, _, _ in fitting:
            self._unused.pop(text, None)
        return sorted(fitting, key=lambda found: bool(found[1]))[-1][2]

    def settle(self, layer: Layer, file: str) -> Layer:
        for key in layer.assumed:
            if (value := self.get(key, file, layer.name, layer.stack)) is not None:
                left = tuple(other for other in layer.assumed if other != key)
                layer = replace(_set(layer, key, value), assumed=left, given={**layer.given, key: value})
        return layer

    def check_used(self) -> None:
        for text in self._unused:
            scope, key, _ = self._parsed[text]
            where = f" of {scope!r}" if scope else ""
            raise UsageError(
                f"--assume {text} applies to nothing: no layer{where} leaves its {key} "
                "unrecorded. `rnnparity inspect` lists the layers and what is assumed of each."
            )


def _parse(text: str) -> tuple[str, str, str]:
    head, equals, value = text.rpartition("=")
    if not equals:
        raise UsageError(f"--assume {text!r} has no value. Write KEY=VALUE, as in gate-activation=hard_sigmoid.")
    scope, _, key = head.rpartition(":")
    key, value = key.strip().lower().replace("_", "-"), value.strip().lower()
    key = one_of("convention to assume", _ALIASES.get(key, key), KEYS)
    if key in _CHOICES:
        value = one_of(f"value for {key}", value if key == "cell" else value.replace("-", "_"), _CHOICES[key])
    elif key in SIZES and not (value.isdecimal() and 0 < int(value[:10]) <= (2 if key == "directions" else 10**6)):
        raise UsageError(f"--assume {text} needs {'1 or 2' if key == 'directions' else 'a whole number from 1'}.")
    elif key in ("forget-bias", "cell-clip") and not _is_number(value, 0 if key == "cell-clip" else -math.inf):
        raise UsageError(f"--assume {text} needs a number, as in {key}=1.")
    return scope.strip(), key, value


def _is_number(text: str, least: float) -> bool:
    try:
        return math.isfinite(float(text)) and float(text) >= least
    except ValueError:
        return False


def _set(layer: Layer, key: str, value: str) -> Layer:
    conventions = layer.declared
    match key:
        case "cell-activation":
            return layer.activated(value)
        case "direction":
            return replace(layer, backwards=value == "reverse")
        case "gate-order":
            return replace(layer, weights=tuple(_reordered(one, layer, value) for one in layer.weights))
        case "gate-activation":
            gate, _, version = value.partition("_keras")
            runtime = f"keras{version}" if version else layer.runtime
            layer = replace(layer, runtime=runtime) if layer.runtime.startswith("keras") else layer
            conventions = replace(
                conventions, gate=gate, slope=0.2 if gate == "sigmoid" else HARD_SIGMOID_SLOPES.get(runtime, 0.2)
            )
        case "reset":
            conventions = replace(conventions, reset_before=value == "before")
        case "merge":
            conventions = replace(conventions, merge="" if value == "concat" else value)
        case "forget-bias":
            conventions = replace(conventions, forget_bias=float(value))
        case "cell-clip":
            conventions = replace(conventions, cell_clip=float(value))
    return replace(layer, declared=conventions)


def _reordered(weights: Weights, layer: Layer, order: str) -> Weights:
    gates, read_as = GATES[layer.cell], FORMS[layer.form].gates(layer.cell)
    if sorted(order) != sorted(gates):
        raise UsageError(
            f"gate-order={order} does not fit {layer.name}, a {layer.cell}. Rearrange the letters {gates}."
        )
    blocks = tuple(gates.index(read_as[order.index(gate)]) for gate in gates)
    return in_use(weights, layer.cell, Conventions(order_ih=blocks, order_hh=blocks, order_bias=blocks))
