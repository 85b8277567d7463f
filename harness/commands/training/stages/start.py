"""Start: the distribution that each tensor's initial values come from. Each side gives one sample of it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .....cases.dtypes import Array
from .....implementations.training.record import Mending, Named
from .....implementations.weights.record import WeightedLayer
from ..findings import Finding, Outcome, listed
from ..pair import Pair

_SIGMAS = 5.5
_MATERIAL = 1.15  # a smaller ratio of two spreads is left alone
_FEWEST = 8  # values from which a spread can be told
_SPELLINGS = {
    "torch": {
        "constant": "nn.init.constant_({name}, {value:.3g})",
        "orthogonal": "nn.init.orthogonal_({name}, gain={value:.3g})",
        "glorot": "nn.init.xavier_uniform_({name})",
        "uniform": "nn.init.uniform_({name}, -{value:.3g}, {value:.3g})",
        "normal": "nn.init.normal_({name}, std={value:.3g})",
        "forget": "nn.init.zeros_({name}) and then {name}.data[H:2*H] = {value:.3g}",
    },
    "Keras": {
        "constant": "Constant({value:.3g}) for {name}",
        "orthogonal": "Orthogonal({value:.3g}) for {name}",
        "glorot": "GlorotUniform() for {name}",
        "uniform": "RandomUniform(-{value:.3g}, {value:.3g}) for {name}",
        "normal": "RandomNormal(stddev={value:.3g}) for {name}",
        "forget": "unit_forget_bias=True for {name}",
    },
    "TensorFlow": {
        "constant": "tf.constant_initializer({value:.3g}) for {name}",
        "orthogonal": "tf.orthogonal_initializer({value:.3g}) for {name}",
        "glorot": "tf.glorot_uniform_initializer() for {name}",
        "uniform": "tf.random_uniform_initializer(-{value:.3g}, {value:.3g}) for {name}",
        "normal": "tf.random_normal_initializer(stddev={value:.3g}) for {name}",
        "forget": "zeros for {name}, and forget_bias={value:.3g} for its cell",
    },
    "Flax": {
        "constant": "initializers.constant({value:.3g}) for {name}",
        "orthogonal": "initializers.orthogonal({value:.3g}) for {name}",
        "glorot": "initializers.glorot_uniform() for {name}",
        "uniform": "uniform values within ±{value:.3g} for {name}",
        "normal": "initializers.normal({value:.3g}) for {name}",
        "forget": "zeros, and {value:.3g} for the forget gate, for {name}",
    },
}


@dataclass(frozen=True)
class Sample:
    """The values of one part of a layer, such as its kernel, with all gates side by side."""

    names: tuple[str, ...]
    gates: dict[str, Array]

    @property
    def values(self) -> Array:
        return np.concatenate([np.atleast_1d(block) for block in self.gates.values()], axis=-1)

    @property
    def is_set(self) -> bool:
        """Whether its values were set, and not drawn."""
        blocks = self.gates.values()
        return all(np.ptp(block) == 0 and (block.size > 1 or (1000 * block % 1 == 0).all()) for block in blocks)

    @property
    def drawn(self) -> Array:
        """Without a row of zeros for the padding."""
        values = self.values
        return values[values.any(axis=-1)].ravel() if values.ndim == 2 and values.any() else values.ravel()

    @property
    def spread(self) -> float:
        return float(np.sqrt(np.mean(np.square(self.drawn))))

    @property
    def kurtosis(self) -> float:
        """1.8 for uniform values, and 3 for normal ones."""
        return float(np.mean((self.drawn / self.spread) ** 4))

    @property
    def gain(self) -> float:
        """Of an orthogonal matrix; or else 0."""
        matrix = self.values.reshape(-1, self.values.shape[-1])
        if matrix.shape[0] > matrix.shape[1]:
            matrix = matrix.T
        if len(matrix) < 2:
            return 0.0
        products = matrix[:64] @ matrix[:64].T
        return math.sqrt(products[0, 0]) * np.allclose(
            products, products[0, 0] * np.eye(len(products)), atol=1e-4 * products[0, 0]
        )

    def in_words(self) -> str:
        if not self.is_set:
            return f"{'orthogonal, with ' if self.gain else ''}spread {self.spread:.2g}"
        levels = {gate: float(block.flat[0]) for gate, block in self.gates.items()}
        if len(set(levels.values())) == 1:
            return f"all {self.values.flat[0]:.3g}"
        return ", ".join(f"{level:.3g} for gate {gate}" for gate, level in levels.items() if level)

    def recipe(self) -> tuple[str, float]:
        if self.is_set and np.ptp(self.values) and "f" in self.gates:
            return "forget", float(self.gates["f"].flat[0])
        if self.is_set:
            return "constant", float(self.values.flat[0])
        if self.gain:
            return "orthogonal", self.gain
        *window, inputs, outputs = (1, *self.values.shape)
        glorot, largest = math.sqrt(6 / (math.prod(window) * (inputs + outputs))), np.abs(self.drawn).max()
        if glorot * (1 - 5 / self.drawn.size) <= largest <= glorot * 1.0001 and self.values.ndim > 1:
            return "glorot", glorot
        return (
            ("uniform", float(f"{largest * (1 + 3 / self.drawn.size):.2g}"))
            if self.kurtosis < 2.3
            else ("normal", self.spread)
        )


def compare(pair: Pair, outcome: Outcome) -> None:
    differences, fixes, count = [], [], 0
    names: list[str] = []
    spellings = _SPELLINGS[pair.b.setup.framework]
    for a, b in samples(pair):
        count += 1
        if not _differ(a, b):
            continue
        kind, value = a.recipe()
        names += b.names
        differences.append(f"{' + '.join(b.names)} ({b.in_words()}; A: {a.in_words()})")
        fixes.append(spellings[kind].format(name=b.names[0], value=value))
        if pair.b.setup.framework == "torch" and len(b.names) == 2:
            fixes.append(spellings["constant"].format(name=b.names[1], value=0))
    outcome.evidence = f"{count - len(differences)} of {count} tensors start alike"
    if differences:
        summary = f"starts otherwise: {listed(differences, 6)}"
        fix = f"{'; '.join(fixes)}{pair.b.line(names[0])}"
        of_b = pair.mapping.weights(pair.a.setup.start)
        mending = Mending(start={name: of_b[name] for name in names if name in of_b})
        outcome.findings.append(Finding("initial-values", summary, fix, tuple(dict.fromkeys(names)), False, mending))
    pair.need_mapping()


def samples(pair: Pair, values: tuple[Named, Named] | None = None) -> Iterator[tuple[Sample, Sample]]:
    """Of the start; or of other `values` by tensor, such as changes."""
    of_a, of_b = values or (pair.a.setup.start, pair.b.setup.start)
    for layers in pair.mapping.pairs:
        parts: dict[str, list[str]] = {}
        for role in layers.a.roles:
            if role in layers.b.roles and role not in ("mean", "variance"):
                parts.setdefault(re.sub(r" \w$", "", role), []).append(role)
        for roles in parts.values():
            yield _sample(layers.a, roles, of_a, not values), _sample(layers.b, roles, of_b, not values)


def _sample(layer: WeightedLayer, roles: list[str], values: Named, with_offset: bool) -> Sample:
    gates = {}
    names: dict[str, None] = {}
    for name in roles:
        role = layer.roles[name]
        terms = [piece.sign * piece.view(values[piece.tensor.name]).astype(float) for piece in role.pieces]
        gates[name.rpartition(" ")[2]] = np.sum(terms, axis=0) + role.offset * with_offset
        names |= {piece.tensor.name: None for piece in role.pieces}
    return Sample(tuple(names), gates)


def _differ(a: Sample, b: Sample) -> bool:
    if a.values.size == b.values.size and np.allclose(a.values.ravel(), b.values.ravel(), rtol=1e-5, atol=1e-8):
        return False
    if a.is_set or b.is_set or bool(a.gain) != bool(b.gain):
        return True
    count = min(a.drawn.size, b.drawn.size)
    ratio = abs(math.log(a.spread / b.spread))
    if count < _FEWEST:
        return False
    # A small sample hides its tails, so it is taken to have more of them than it shows.
    kurtosis = max(a.kurtosis, b.kurtosis, 1.8) + 20 / count
    spread_error = math.sqrt((kurtosis - 1) / (2 * count)) * (not a.gain)
    if ratio > max(_SIGMAS * spread_error, math.log(_MATERIAL)):
        return True
    spread = max(a.spread, b.spread)
    for one, other in zip(a.gates.values(), b.gates.values()):
        if abs(one.mean() - other.mean()) > spread * max(_SIGMAS * math.sqrt(2 / one.size), _MATERIAL - 1):
            return True
        if one.size > 1 and (np.ptp(one) == 0) != (np.ptp(other) == 0):
            return True
    return False
