"""Measures how far two updates lie apart. Only a few numbers are kept of each, so memory does not grow with the run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ....cases.dtypes import UNIT_ROUNDOFF, Array
from ....cases.thresholds import PLANTED_IN_GRADIENTS, SMALLEST_GRADIENT, THRESHOLD
from ....implementations.training.record import Named, Rule
from ....implementations.training.trace import Update
from ...judging.training import CHANGES, GRADIENTS, STATISTICS, Gaps, judge
from .parts import RUNNING, Part

Rows = dict[str, tuple[Array, Array]]  # by part: the values of A and of B
_MEMORIES = (0.9, 0.999)  # of the averages that optimizers keep
_USUAL_EPSILON = 1e-7  # of an optimizer whose settings are not known
_CLIPPED_BY = 10  # where the gradients that reach the optimizer cannot be seen


@dataclass(frozen=True)
class Measured:
    gaps: Gaps
    gradient_sizes: dict[str, tuple[float, float]] = field(default_factory=dict)  # by part: A's and B's
    change_sizes: dict[str, tuple[float, float]] = field(default_factory=dict)
    factor: float | None = None  # by which B's gradients are a multiple of A's
    planted: dict[float, Gaps] = field(default_factory=dict)


class _History:
    """What an adaptive optimizer may make of gradients that differ by rounding.

    It divides each value by that value's usual size. So a value that is nearly zero takes a whole step, in a direction
    that rounding chooses; and there the optimizer's epsilon counts too.
    """

    def __init__(self) -> None:
        self._squares: list[Array | float] = [0.0 for _ in _MEMORIES]
        self._errors: list[Array | float] = [0.0 for _ in _MEMORIES]
        self._counts = [0.0 for _ in _MEMORIES]
        self._leeway: Array | float = 0.0

    def leeway(self, gradient: Array, error: Array, epsilon: float, step: float) -> Array:
        """Return how far each value's change may differ. `step` is the largest change of any."""
        square, squared_error = np.square(gradient), np.square(error)
        share: Array = np.zeros_like(gradient)
        for k, memory in enumerate(_MEMORIES):
            self._squares[k] = memory * self._squares[k] + square
            self._errors[k] = memory * self._errors[k] + squared_error
            self._counts[k] = memory * self._counts[k] + 1
            size = np.sqrt(self._squares[k])
            doubt = THRESHOLD * np.sqrt(self._errors[k]) + epsilon * math.sqrt(self._counts[k]) * (size > 0)
            share = np.maximum(share, doubt / (size + np.float32(1e-30)))
        # With momentum, what went into one step goes into the next ones too.
        self._leeway = np.maximum(step * np.minimum(share, 2), _MEMORIES[0] * self._leeway)
        return np.asarray(self._leeway)


class _Lag:
    """How far two optimizers with one momentum part for a while, after the rate has changed.

    Keras's momentum holds past steps, each made at its own rate. torch's holds past gradients, and gives them all the
    present rate. Neither can be set to do as the other does.
    """

    def __init__(self) -> None:
        self._size = self._last_step = 0.0
        self._last_rate: float | None = None

    def size(self, momentum: float, rate: float, step: float) -> float:
        """Return the largest size of the gap in this update. `step` is the size of the update itself."""
        jump = 0.0
        if self._last_rate:
            jump = abs(rate / self._last_rate - 1) * self._last_step
        elif self._last_rate == 0:  # a warm-up begins, and its first gradient has left no step to go by
            jump = step
        self._size = momentum * self._size + jump
        self._last_rate, self._last_step = rate, step
        return self._size


class Measurer:
    def __init__(self, is_one_framework: bool) -> None:
        self._is_one_framework = is_one_framework
        self._histories: dict[str, _History] = {}
        self._lags: dict[str, _Lag] = {}
        self._count = 0

    def measure(self, parts: list[Part], a: Update, b: Update) -> Measured:
        self._count += 1
        precision = max(a.precision, b.precision, key=UNIT_ROUNDOFF.__getitem__)
        trained = [part for part in parts if part.kind not in RUNNING]
        changes = [_changes(update) for update in (a, b)]
        moves = {part.key: (part.values(0, changes[0]), part.values(1, changes[1])) for part in parts}
        gradients, gradient_gaps = _closest_gradients(trained, a, b, moves, precision)
        by_check = {GRADIENTS: gradient_gaps}
        if a.after and b.after:
            by_check[CHANGES] = {part.key: self._change_gap(part, a, b, moves, gradients) for part in trained}
            by_check[STATISTICS] = self._statistics(parts, a, b, moves)
        return Measured(
            Gaps(by_check, precision),
            {key: (_size(of_a), _size(of_b)) for key, (of_a, of_b) in gradients.items()},
            {key: (_size(of_a), _size(of_b)) for key, (of_a, of_b) in moves.items()},
            _factor(gradients),
            _planted(trained, gradients, moves, precision),
        )

    def _change_gap(
        self,
        part: Part,
        a: Update,
        b: Update,
        moves: Rows,
        gradients: Rows,
    ) -> float:
        of_a, of_b = moves[part.key]
        gradient, other = gradients[part.key]
        step = float(max(np.abs(of_a).max(initial=0), np.abs(of_b).max(initial=0)))
        rules = [update.rules.get(next(iter(part.names(side)), "")) for side, update in enumerate((a, b))]
        epsilon = self._epsilon(rules) * _shrinking(a, b)
        leeway = self._histories.setdefault(part.key, _History()).leeway(gradient, other - gradient, epsilon, step)
        leeway = leeway + _rounding(part, a, b)
        if a.borrowed or b.borrowed:  # its own weights decay, and not those that it was lent
            decay = max(sum(_decays(rule).values()) for rule in rules)
            offset = np.abs(part.values(0, a.before) - part.values(1, b.before))
            leeway = leeway + 2 * decay * (a.rate or b.rate or step) * offset
        size = max(_size(of_a), _size(of_b))
        gap = _share(np.maximum(np.abs(of_a - of_b) - leeway, 0), size)
        momentum = unlike_momentum(*rules)
        has_one_rate = a.rate is not None and b.rate is not None and math.isclose(a.rate, b.rate, rel_tol=1e-5)
        if momentum and has_one_rate:
            lag = self._lags.setdefault(part.key, _Lag()).size(momentum, a.rate or 0.0, size)
            return max(gap - lag / (size or 1), 0.0)
        return gap

    def _epsilon(self, rules: list[Rule | None]) -> float:
        """Return the size of a gradient below which the two optimizers' epsilons tell them apart."""
        settings = {rule and (rule.settings.get("epsilon"), rule.epsilon_under_root) for rule in rules}
        if self._is_one_framework and len(settings) == 1:
            return 0.0
        sizes = []
        for rule in rules:
            epsilon = rule.settings.get("epsilon", 0.0) if rule else _USUAL_EPSILON
            if rule and rule.epsilon_under_root:
                epsilon = math.sqrt(epsilon)
            # Keras adds it before it corrects the average of the squares for its start from zero.
            sizes.append(epsilon / math.sqrt(1 - _MEMORIES[1] ** self._count))
        return 2 * max(sizes)

    def _statistics(self, parts: list[Part], a: Update, b: Update, moves: Rows) -> dict[str, float]:
        """torch keeps the unbiased variance, and Keras the plain one.

        The first update is left out, since a script may have had a look at its model before it.
        """
        kinds = RUNNING if self._is_one_framework else RUNNING[:1]
        if self._count == 1 or len(a.passes) != len(b.passes) or a.borrowed or b.borrowed:
            return {}
        gaps = {}
        for part in parts:
            if part.kind in kinds:
                of_a, of_b = moves[part.key]
                size = max(_size(of_a), _size(of_b), SMALLEST_GRADIENT * _size(part.values(0, a.after)))
                gaps[part.key] = _share(np.maximum(np.abs(of_a - of_b) - _rounding(part, a, b), 0), size)
        return gaps


def unlike_momentum(a: Rule | None, b: Rule | None) -> float:
    """Return the momentum of two rules of which only one has its rate inside it, or else zero."""
    if a is None or b is None or a.rate_in_momentum == b.rate_in_momentum:
        return 0.0
    return min(rule.settings.get("momentum", 0.0) for rule in (a, b))


def _closest_gradients(
    parts: list[Part], a: Update, b: Update, moves: Rows, precision: str
) -> tuple[Rows, dict[str, float]]:
    """Return the gradients and their gaps, in a form in which they agree; or else as the backward passes gave them."""
    tried = []
    for of_a, of_b in _forms_of_gradients(a, b):
        both = {part.key: (part.values(0, of_a, False), part.values(1, of_b, False)) for part in parts}
        counted = {}
        for key, rows in both.items():
            # A gradient that only one side computes, for a tensor that neither moves, goes nowhere.
            if all(map(np.any, rows)) or (of_a and any(map(np.any, moves[key]))):
                counted[key] = rows
        gaps = _relative_gaps(counted)
        if not judge([Gaps({GRADIENTS: gaps}, precision)])[0].differing:
            return both, gaps
        tried.append((both, gaps))
    return tried[0]


def _forms_of_gradients(a: Update, b: Update) -> Iterator[tuple[Named, Named]]:
    """A script may leave a penalty to its optimizer, and may scale its gradients after the backward pass."""
    if not a.gradients or not b.gradients:  # an old Keras does not show them
        yield {}, {}
        return
    yield a.gradients, b.gradients
    if _has_l2(a) or _has_l2(b):
        yield _with_l2(a, a.gradients), _with_l2(b, b.gradients)
    if a.applied or b.applied:
        yield a.applied or a.gradients, b.applied or b.gradients


def _changes(update: Update) -> Named:
    return {name: after - update.before[name] for name, after in update.after.items() if name in update.before}


def _rounding(part: Part, a: Update, b: Update) -> Array:
    """Each side rounds each new weight."""
    total: Array = np.zeros((), np.float32)
    for side, update in enumerate((a, b)):
        sizes = {name: np.abs(update.after[name]) for name in part.names(side) if name in update.after}
        total = total + np.abs(part.values(side, sizes))
    return 4 * UNIT_ROUNDOFF["float32"] * total


def _decays(rule: Rule | None) -> dict[str, float]:
    """Under plain SGD, a decay of the weights is the same as a penalty."""
    settings = rule.settings if rule else {}
    l2, decay = settings.get("l2", 0.0), settings.get("weight_decay", 0.0)
    if rule and rule.kind == "SGD" and not settings.get("momentum"):
        return {"l2": l2 + decay, "weight_decay": 0.0}
    return {"l2": l2, "weight_decay": decay}


def _has_l2(update: Update) -> bool:
    return any(_decays(rule)["l2"] for rule in update.rules.values())


def _with_l2(update: Update, gradients: Named) -> Named:
    return {
        name: values + _decays(update.rules.get(name))["l2"] * update.before[name] for name, values in gradients.items()
    }


def _shrinking(a: Update, b: Update) -> float:
    """Return the factor by which clipping has made the gradients smaller."""
    for update in (a, b):
        if update.applied:
            sizes = [math.hypot(*map(_size, named.values())) for named in (update.gradients, update.applied)]
            return max(1.0, sizes[0] / (sizes[1] or math.inf))
    return _CLIPPED_BY


def _size(values: Array) -> float:
    size = float(np.linalg.norm(values))
    return size if 1e-15 < size < 1e15 else float(np.linalg.norm(values.astype(float)))


def _share(gap: Array, size: float) -> float:
    """Return infinity for a gap that holds NaN."""
    share = _size(gap) / size if size else 0.0
    return share if math.isfinite(share) else math.inf


def _relative_gaps(both: Rows) -> dict[str, float]:
    sizes = {key: _size(of_a) for key, (of_a, _) in both.items()}
    floor = SMALLEST_GRADIENT * max(sizes.values(), default=0.0)
    return {key: _share(of_b - of_a, max(sizes[key], floor) or _size(of_b)) for key, (of_a, of_b) in both.items()}


def _factor(gradients: Rows) -> float | None:
    """Return the factor by which B's gradients are a multiple of A's, if they are one."""
    of_a = sum(float(a @ a) for a, _ in gradients.values())
    of_b = sum(float(b @ b) for _, b in gradients.values())
    of_both = sum(float(a @ b) for a, b in gradients.values())
    is_a_multiple = of_both**2 > (1 - 1e-5) * of_a * of_b > 0
    return of_both / of_a if is_a_multiple else None


def _planted(parts: list[Part], gradients: Rows, moves: Rows, precision: str) -> dict[float, Gaps]:
    """Return the gaps that a change of A's recurrent gradients would leave, by the share that is changed."""
    chosen = [part.key for part in parts if part.is_recurrent] or [part.key for part in parts]
    check, rows = GRADIENTS, gradients
    if not any(of_a.any() for of_a, _ in gradients.values()):
        check, rows = CHANGES, moves
    sizes = {key: _size(of_a) for key, (of_a, _) in rows.items()}
    floor = SMALLEST_GRADIENT * max(sizes.values(), default=0.0)
    planted = {}
    for share in PLANTED_IN_GRADIENTS:
        gaps = {key: share * sizes[key] / max(sizes[key], floor) for key in chosen if sizes[key] > 0}
        planted[share] = Gaps({check: gaps}, precision)
    return planted
