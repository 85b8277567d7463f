"""An optimizer's epsilon. Frameworks put it in different places, so it is judged by its effect on A's own gradients."""

import numpy as np

from .....cases.dtypes import Array
from .....implementations.training.record import Rule
from ..findings import size_of
from ..pair import Pair

_MATERIAL = 0.05  # of the update, that another epsilon would win back
_USUAL = 1.001e-7  # the frameworks' defaults reach this far, and matter at most in the first few updates
_TRIED = np.logspace(-10, 0, 41)
_MOST_VALUES = 200_000


def difference(pair: Pair, rules: dict[str, tuple[Rule, Rule]]) -> tuple[str, str] | None:
    """A summary and a fix."""
    a, b = next(iter(rules.values()))
    if "epsilon" not in a.settings or "epsilon" not in b.settings:
        return None
    own = b.settings["epsilon"]
    if (a.epsilon_under_root, a.settings["epsilon"]) == (b.epsilon_under_root, own):
        return None
    if not (a.epsilon_under_root or b.epsilon_under_root) and max(own, a.settings["epsilon"]) <= _USUAL:
        return None
    sizes = _typical_sizes(pair)
    wanted = _steps(a, a.settings["epsilon"], sizes)

    def gap(epsilon: float) -> float:
        return size_of(_steps(b, epsilon, sizes) - wanted) / (size_of(wanted) or 1)

    best = min([a.settings["epsilon"], *_TRIED], key=gap)
    if gap(own) - gap(best) < _MATERIAL:
        return None
    name = "epsilon" if pair.b.setup.framework in ("Keras", "TensorFlow") else "eps"
    place = ""
    if a.epsilon_under_root != b.epsilon_under_root:
        place = " under the root" if a.epsilon_under_root else " outside the root"
    summary = f"has {name}={own:g}, and A {a.settings['epsilon']:g}{place}"
    return f"{summary}: on your gradients the updates differ by {gap(own):.0%}", f"set {name}={best:.2g}"


def _typical_sizes(pair: Pair) -> Array:
    """Of each value of the gradients, over the first updates."""
    history = pair.traced.followed.traces[0].first_gradients if pair.traced else pair.first_updates.gradients
    flat = [
        np.concatenate([gradients.get(name, 0 * first).ravel() for name, first in history[0].items()])
        for gradients in history
    ]
    sizes = np.sqrt(np.mean(np.square(flat, dtype=float), axis=0))
    return np.asarray(sizes[:: max(1, len(sizes) // _MOST_VALUES)])


def _steps(rule: Rule, epsilon: float, sizes: Array) -> Array:
    """Once the optimizer's averages have settled, and in units of its rate."""
    squares = np.square(sizes) + rule.settings.get("initial_accumulator_value", 0.0)
    below = np.sqrt(squares + epsilon) if rule.epsilon_under_root else np.sqrt(squares) + epsilon
    return np.asarray(sizes / below.clip(1e-300))
