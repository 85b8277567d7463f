"""What the search finds, as suspects for the judge to confirm."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....cases.case import GIVEN
from ....cases.errors import Unavailable, UsageError
from ....cases.models.problem import ModelProblem
from ....cases.problem import Gradient
from ....cases.thresholds import FINE_APPROXIMATION
from ....implementations.layers.tensors import Found
from ....implementations.loading.reading import read_model
from ....implementations.programs.calling import Request
from ....implementations.programs.departure import APPROXIMATE, Departure, Departures, approximation_of
from ....implementations.reference.approximate import Approximation
from ...judging.outcome import Outcome
from ...opening.detection import is_model
from ...opening.side import Side
from ...running.calls import judge
from ...running.models.properties import EXPERIMENTS
from ...running.models.trial import ModelTrial
from ...running.tally import Tally
from ..causes import plain_cause
from ..outputs.approximations import as_departure
from ..outputs.bench import Bench
from ..outputs.search import Search
from ..outputs.wording import cause_of_departure
from .suspect import Suspect, cause_of

_STEPS, _ROWS = 160, 6  # of the case that is searched on
_MOST_CONFIRMED = 4


def suspects_for(bench: Bench, departures: Departures) -> list[Suspect]:
    suspects = []
    for departure in departures:
        cause = cause_of_departure(departure, bench.sites, bench.trial, bench.side)
        suspects.append(Suspect(cause, functools.partial(_granted, bench.side, bench.sites.only_weights, departure)))
    return suspects


def _granted(side: int, only_weights: bool, departure: Departure, trial: ModelTrial) -> ModelTrial:
    variant = trial.callings[side].variant
    variant = replace(variant, departures=(*variant.departures, departure), only_weights=only_weights)
    trial = trial.calling(side, variant=variant).judging(gradients=False, wide=False)
    return trial.judging(noisy=side) if approximation_of((departure,)) else trial


def fine_approximation(trial: ModelTrial, side: int) -> Suspect:
    """An approximation of no known form. It is never named as a cause, but it can be allowed."""
    departure = as_departure(Approximation(noise=FINE_APPROXIMATION, outside=True))
    summary = "is as near as a fine table or a rational function for tanh and the sigmoid would be"
    cause = plain_cause(APPROXIMATE, trial.sides[1 - side].label, trial.name, summary=summary)
    return Suspect(cause, functools.partial(_granted, side, False, departure))


class Planting:
    """The search between two sides that can both be called."""

    def __init__(self) -> None:
        self.if_allowed: list[Suspect] = []  # what nothing has shown, and the user may yet know to be so

    def lost_state(self, trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
        if outcome := _telling_outcome(trial, tally):
            bench = Bench(trial, 0, outcome)
            for departures in Search(bench).resets()[:1] if bench.wanted else ():
                yield from suspects_for(bench, departures)

    def suspects(self, trial: ModelTrial, tally: Tally) -> Iterator[list[Suspect]]:
        """Where both sides show their layers, comparing those says more, and only the code around them is searched."""
        if (outcome := _telling_outcome(trial, tally)) is None:
            return
        benches = [Bench(trial, side, outcome) for side in (0, 1)]
        for bench in benches:
            if bench.wanted and not _shows_its_layers(trial.sides[1 - bench.side]):
                bench.find_sites()
            if bench.side == 0 or (bench.sites.layers and not benches[0].sites.layers):
                if (bench.sites.layers and not bench.sites.only_weights) or bench.sites.has_activations:
                    self.if_allowed = [fine_approximation(trial, bench.side)]
                for found in Search(bench).explanations():
                    yield from (suspects_for(bench, departures) for departures in found[:_MOST_CONFIRMED])


def _shows_its_layers(side: Side) -> bool:
    found = side.run(Request("layers")).found
    if isinstance(found, Found) and found.layers:
        return True
    with contextlib.suppress(UsageError, Unavailable):
        return is_model(side.argument) and bool(read_model(side.argument).layers)
    return False


def _telling_outcome(trial: ModelTrial, tally: Tally) -> Outcome | None:
    """A case with a gap in its outputs that is long, and has no padding, if the gap shows on such a one."""
    failed = [outcome.case for outcome in tally.differing]
    if not failed or trial.is_of_one_model or trial.judged.noisy is not None:
        return None
    steps = max(_STEPS, 2 * min(case.steps for case in failed))
    drawn = trial.space.fit(EXPERIMENTS[0], steps=steps, batch=_ROWS)
    on_data = [case for case in failed if case.regime == GIVEN][:1]
    for case in (drawn, *on_data, *(case for _, case in tally.clearest[:1])):
        outcome = judge(trial.forward().judging(wide=False), replace(case, twice=False))
        if any(not isinstance(name, Gradient) for name in outcome.differing):
            return outcome
    return None


def casts_its_input(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    """B gives just the same outputs when its input loses its fractions, and other ones for another input."""
    for outcome in tally.differing[:1]:
        problem = outcome.problem
        assert isinstance(problem, ModelProblem)
        main = problem.inputs[0]
        values = problem.values[main.name]
        if not main.is_drawn or values.dtype.kind != "f" or np.array_equal(values, np.trunc(values)):
            return
        heeds_fractions = [not _gives_the_same(trial, side, problem, np.trunc(values)) for side in (0, 1)]
        if heeds_fractions == [True, False] and not _gives_the_same(trial, 1, problem, -4 * np.trunc(values) - 50):
            summary = "casts its input to whole numbers: it gives just the same outputs for int(x) as for x"
            fix = "quantise the input as round(x / scale + zero_point); a cast alone is not enough"
            cause = cause_of(trial, 1, "input-scale", value={"cast": True}, summary=summary, fix=fix)
            yield Suspect(cause, lambda unchanged: unchanged, shown=True)


def _gives_the_same(trial: ModelTrial, side: int, problem: ModelProblem, values: object) -> bool:
    other = replace(problem, values=problem.values | {problem.inputs[0].name: np.asarray(values)})
    first, second = (trial.sides[side].run(Request("run", trial.callings[side], given)) for given in (problem, other))
    return all(np.array_equal(array, second.outputs.get(name, ())) for name, array in first.outputs.items())
