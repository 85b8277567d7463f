"""The limits that B must keep on the user's data."""

import math
import numbers
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import cast

import numpy as np

from .....cases.errors import UsageError
from .....reports import words
from .....reports.impact.limits import Limit, LimitName, Worst
from .....reports.result import number
from ..metrics.closeness import Measure
from ..metrics.scorer import Scored
from ..metrics.shifts import MOVED

# One example in a hundred is a drop of 0.010000000000000009, which must meet a limit of 0.01.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Rule:
    lowest: float
    highest: float
    usage: str
    needs: str


_RULES = {
    "max-drop": _Rule(0, math.inf, "a number from 0, such as 0.005 for half a point of accuracy", "labels"),
    "max-flipped": _Rule(0, 1, "a share from 0 to 1, such as 0.01 for 1%", "predictions of classes"),
    "min-cosine": _Rule(-1, 1, "a cosine from -1 to 1, such as 0.99", "several values for each example, and no ids"),
    "min-snr": _Rule(-math.inf, math.inf, "a number of decibels, such as 30", "quantities, and no ids"),
}


@dataclass(frozen=True)
class Limits:
    max_drop: float | None = None
    max_flipped: float | None = None
    min_cosine: float | None = None
    min_snr: float | None = None

    def __post_init__(self) -> None:
        for name, limit in self.given().items():
            rule = _RULES[name]
            is_number = isinstance(limit, numbers.Real) and not isinstance(limit, bool) and math.isfinite(limit)
            if not (is_number and rule.lowest <= limit <= rule.highest):
                raise UsageError(f"--{name} {limit!r} is out of range: use {rule.usage}.")

    def given(self) -> dict[str, float]:
        """Return each limit that was set, under the name of its option."""
        return {name.replace("_", "-"): limit for name, limit in asdict(self).items() if limit is not None}


def hold(limits: Limits, scored: Scored, name_of: Callable[[int], str]) -> list[Limit]:
    """Hold B to each limit, on each output that it fits. `name_of` gives the file of an example."""
    results = []
    for name, limit in limits.given().items():
        measures = _measures_for(name, scored)
        _refuse_a_misfit(name, limit, measures, scored)
        for measure in measures:
            results.append(_held(name, float(limit), measure, name_of))
    return results


def _measures_for(name: str, scored: Scored) -> list[Measure]:
    return [measure for measure in scored.measures if name.endswith(measure.name)]


def _refuse_a_misfit(name: str, limit: float, measures: list[Measure], scored: Scored) -> None:
    if not measures:
        fitting = [f"--{other}" for other in _RULES if _measures_for(other, scored)]
        message = f"--{name} does not fit {words.output(scored.output)} on this data: it needs {_RULES[name].needs}."
        raise UsageError(f"{message} These limits do fit: {', '.join(fitting)}. {scored.reading}".strip())
    if name == "max-flipped" and len(measures) > 1:
        outputs = [measure.output for measure in measures]
        raise UsageError(
            f"--max-flipped could mean {' or '.join(outputs)}. Say which holds the predictions, "
            f"as in --output {outputs[0]}."
        )
    if name == "max-drop" and limit >= 1 and scored.runs[0].metric != "mse":
        raise UsageError(
            f"--max-drop {limit:g} can never be missed, since the metric runs from 0 to 1. "
            f"For {limit:g} points, write {limit / 100:g}."
        )


def _held(name: str, limit: float, measure: Measure, name_of: Callable[[int], str]) -> Limit:
    examples = np.flatnonzero(measure.counted)
    values = measure.by_example[examples]
    broken = np.isnan(values)
    if name.startswith("min"):  # it holds for each example
        harm, below = -values, values < limit
        to_blame, is_within = below, not below.any()
    else:
        harm, below = values, np.zeros(len(values), bool)
        to_blame, is_within = values > 0, measure.value <= limit * (1 + _ROUNDING)
    met = bool(is_within and examples.size and not broken.any())
    order = np.argsort(-np.where(broken, np.inf, harm), kind="stable")
    worst = []
    if not met:
        for example in examples[order[(to_blame | broken)[order]]][:MOVED].tolist():
            worst.append(Worst(example=example, name=name_of(example), value=number(measure.by_example[example])))
    return Limit(
        name=cast(LimitName, name),
        limit=limit,
        output=measure.output,
        value=number(measure.value if examples.size and not broken.any() else math.nan),
        met=met,
        examples=len(examples),
        below=int(below.sum()),
        broken=int(broken.sum()),
        worst=worst,
    )
