"""Suspects for a quantised side that meets larger values than it was calibrated on: in its inputs, or in its state.

Each is named only if the original, clipped in the same way, comes much nearer to that side.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs

from ....cases.case import GIVEN, Case
from ....cases.dtypes import Array
from ....cases.models.problem import ModelProblem
from ....cases.thresholds import CLIPPING_THAT_MATTERS, LEFT_BY_CLIPPING, PAST_A_BOUND, SATURATED_STATE_IS_OFF_BY
from ....implementations.programs.calling import Bounds, Feed, Reading, Request
from ....implementations.programs.program import HiddenState, Tap
from ....implementations.programs.streaming import pieces
from ....reports.result import Cause
from ...binding.abilities import usual_problem
from ...binding.limits import on_data
from ...running.calls import judge
from ...running.models.trial import ModelTrial
from ...running.tally import Tally
from .gaps import outputs_of, row_gaps
from .suspect import Suspect, cause_of

_MOST_READ, _MOST_RUN = 512, 8  # batches of the data
_LEVELS = 256  # of a byte


def clipped_inputs(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    for side in (1, 0):
        cases = _spread(_on_data(trial), _MOST_READ) if trial.precision_of(side) == "int8" else []
        for feed in trial.callings[side].feeds if cases else ():
            bounds = _bounds_of_input(trial, side, feed)
            if bounds and (suspect := _clipped_input(trial, side, feed, bounds, cases)):
                yield suspect


def _clipped_input(trial: ModelTrial, side: int, feed: Feed, bounds: Bounds, cases: list[Case]) -> Suspect | None:
    excess, outside, count, low, high = {}, 0, 0, np.inf, -np.inf
    half_a_step = (bounds[1] - bounds[0]) / _LEVELS / 2
    for case in cases:
        values = np.nan_to_num(trial.recipe.build(case).values[feed.source])
        beyond = np.abs(values - np.clip(values, *bounds))
        outside, count = outside + int((beyond > half_a_step).sum()), count + values.size
        low, high, excess[case] = min(low, values.min()), max(high, values.max()), float(np.square(beyond).sum())
    granted = functools.partial(_with_bounds, 1 - side, feed.source, bounds)
    worst = sorted(cases, key=lambda case: -excess[case])[:_MOST_RUN]
    problems = [trial.recipe.build(case) for case in worst if outside]
    if not problems:
        return None
    if not (_reproduces(trial, granted(trial), problems) or _matters(trial, granted(trial), 1 - side, problems[0])):
        return None
    summary = (
        f"holds {feed.name} only from {bounds[0]:.3g} to {bounds[1]:.3g}. Your data runs from {low:.3g} to {high:.3g}, "
        f"and {100 * outside / count:.2g}% of its values are clipped. Allowing reduced-precision does not excuse that"
    )
    cause = cause_of(trial, side, "input-clipped", value={"input": feed.name, "bounds": list(bounds)}, summary=summary)
    return Suspect(cause, granted, shown=True)


def _bounds_of_input(trial: ModelTrial, side: int, feed: Feed) -> Bounds | None:
    """Return them as the file declares; or as code shows, which quantises the input in its first layer."""
    description = trial.sides[side].description
    if not any(one.name == feed.source and one.role == "values" for one in trial.recipe.inputs):
        return None
    if description.exported:
        return next((spec.bounds for spec in description.inputs if spec.name == feed.name), None)
    problem = usual_problem(trial)
    given = feed.placed(pieces(problem, trial.callings[side])[0].values[feed.source])
    for tap in _taps(trial, side, problem):
        if tap.origin and (bounds := tap.origin.bounds) and tap.values.shape == given.shape:
            step = (bounds[1] - bounds[0]) / (_LEVELS - 1)
            if np.abs(tap.values - np.clip(given, *bounds)).max() <= step:
                return bounds
    return None


def saturating_states(trial: ModelTrial, tally: Tally) -> Iterator[Suspect]:
    """Look at the states that are fed back, and at those inside fused layers."""
    fed_back = [_fed_back(trial, side) for side in (0, 1)]
    shared = [source for source in fed_back[0] if source in fed_back[1]]
    hiding = [side for side in (1, 0) if trial.sides[side].description.calibrated]
    if not (shared or hiding):
        return
    problems = [trial.recipe.build(case) for case in _long_cases(trial, tally)]
    for problem in problems if shared else ():
        states = [_states(trial, side, problem) for side in (0, 1)]
        for side in (1, 0):
            if suspect := _saturating_state(trial, side, problem, states, shared):
                yield suspect
                return
    for side in hiding:
        if trial.sides[side].description.holds_state:
            yield from filter(None, (_saturating_layer(trial, side, problem) for problem in problems))


def _long_cases(trial: ModelTrial, tally: Tally) -> list[Case]:
    """Generated values are not what a model was calibrated for, so they count only if int8 cannot explain their gap."""
    if cases := _on_data(trial):
        longest = sorted(cases, key=lambda case: -case.steps)[: _MOST_RUN // 2]
        if not any(map(trial.precision_of, (0, 1))):
            return longest[:1]  # a function may still hide a quantised model
        clearest = [case for _, case in tally.clearest if case.regime == GIVEN]
        return list(dict.fromkeys((*longest, *clearest, *_spread(cases, _MOST_RUN // 2))))
    if not any(map(trial.precision_of, (0, 1))):
        return []
    in_int8 = trial.judging(precision="int8")
    return [case for _, case in tally.clearest if judge(in_int8, case).status == "differed"]


def _fed_back(trial: ModelTrial, side: int) -> dict[str, tuple[str, Feed]]:
    """Return the output and the feed of each state, by the name of the problem's input."""
    calling = trial.callings[side]
    feeds = {feed.name: feed for feed in calling.feeds}
    return {feeds[given].source: (returned, feeds[given]) for returned, given in calling.state if calling.frame}


def _states(trial: ModelTrial, side: int, problem: ModelProblem) -> dict[str, Array]:
    """Return each state after each call, as [calls, batch, values]."""
    axes = {one.name: replace(one.axes, time=None) for one in problem.inputs}
    readings = []
    for source, (returned, feed) in _fed_back(trial, side).items():
        readings.append(Reading(returned, source, feed.own(axes[source])))
    return outputs_of(trial.calling(side, readings=tuple(readings)), side, problem)


def _saturating_state(
    trial: ModelTrial, side: int, problem: ModelProblem, states: list[dict[str, Array]], sources: list[str]
) -> Suspect | None:
    found: dict[str, Bounds] = {}
    for source in sources:
        narrow, wide = states[side].get(source), states[1 - side].get(source)
        if narrow is not None and wide is not None and (bounds := _bounds_of_state(trial, side, source, narrow, wide)):
            found[source] = bounds
    if not found:
        return None

    def granted(other: ModelTrial) -> ModelTrial:
        for source, bounds in found.items():
            other = _with_bounds(1 - side, source, bounds, other)
        return other

    followed = _states(granted(trial), 1 - side, problem)
    if not all(_follows(states[side][source], followed.get(source), found[source]) for source in found):
        return None
    if not _reproduces(trial, granted(trial), [problem]):
        return None
    calls = {source: _first_beyond(states[1 - side][source], bounds) for source, bounds in found.items()}
    source = min(calls, key=calls.__getitem__)
    step = calls[source] * trial.callings[side].frame
    name, reach = _fed_back(trial, side)[source][0], float(np.abs(states[1 - side][source]).max())
    cause = _cause(trial, side, f"its state {name}", found[source], step, reach)
    return Suspect(structs.replace(cause, value={"state": name, "step": step}), granted, shown=True)


def _bounds_of_state(trial: ModelTrial, side: int, source: str, narrow: Array, wide: Array) -> Bounds | None:
    """Return the range that a quantised state keeps to, if the original's goes well beyond it."""
    if not (np.isfinite(narrow).all() and np.isfinite(wide).all() and narrow.size):
        return None
    is_on_a_grid = len(np.unique(narrow)) <= min(_LEVELS, narrow.size // 4)
    if trial.precision_of(side) != "int8" and not is_on_a_grid:
        return None
    name = _fed_back(trial, side)[source][1].name
    declared = next((spec.bounds for spec in trial.sides[side].description.inputs if spec.name == name), None)
    low, high = declared or (-np.inf, np.inf)
    # A state that merely comes near its largest value does so once. One that is held there stays.
    if (narrow == narrow.min()).sum() > 2:
        low = max(low, float(narrow.min()))
    if (narrow == narrow.max()).sum() > 2:
        high = min(high, float(narrow.max()))
    reach = max(abs(float(np.clip(extreme, low, high))) for extreme in (wide.min(), wide.max()))
    if max(low - wide.min(), wide.max() - high) <= (PAST_A_BOUND - 1) * reach:
        return None
    return low, high


def _follows(narrow: Array, clipped: Array | None, bounds: Bounds) -> bool:
    """Any small state is nearer to a clipped one. So it must also move as the clipped one does."""
    if clipped is None or clipped.size != narrow.size:
        return False
    # Two formats may lay one state out in two ways.
    own, other = (np.sort(np.clip(state, *bounds).reshape(len(state), -1)) for state in (narrow, clipped))
    return bool(np.linalg.norm(own - other) <= SATURATED_STATE_IS_OFF_BY * np.linalg.norm(other))


def _saturating_layer(trial: ModelTrial, side: int, problem: ModelProblem) -> Suspect | None:
    layers: dict[str, list[HiddenState]] = {}
    for tap in _taps(trial, side, problem):
        if isinstance(tap, HiddenState):
            layers.setdefault(tap.layer.layer, []).append(tap)
    for name, calls in layers.items():
        cells, bounds = np.concatenate([call.values for call in calls]), (-calls[0].bound, calls[0].bound)
        free, bounded = np.sqrt(np.sum([call.gaps for call in calls], axis=0))
        if np.abs(cells).max() > PAST_A_BOUND * bounds[1] and bounded < LEFT_BY_CLIPPING * free:
            step = _first_beyond(cells, bounds)
            cause = _cause(trial, side, f"the cell state of {name}", bounds, step, float(np.abs(cells).max()))
            fix = f"{cause.fix}; or {calls[0].layer.keep_wider}"
            cause = structs.replace(cause, value={"state": name, "step": step}, fix=fix)
            return Suspect(cause, lambda other: other.limited(drawn_only=True), shown=True)
    return None


def _cause(trial: ModelTrial, side: int, what: str, bounds: Bounds, step: int, reach: float) -> Cause:
    ends = [f"{end:.3g}" for end in bounds if np.isfinite(end)]
    summary = (
        f"stops {what} at {' and '.join(ends)}. It saturates from step {step:,}, and would reach a size of "
        f"{reach:.3g}. Allowing reduced-precision does not excuse that"
    )
    return cause_of(trial, side, "state-saturates", summary=summary)


def _first_beyond(states: Array, bounds: Bounds) -> int:
    return int(((states < bounds[0]) | (states > bounds[1])).reshape(len(states), -1).any(axis=1).argmax())


def _with_bounds(side: int, source: str, bounds: Bounds, trial: ModelTrial) -> ModelTrial:
    """Clip what that side is given for an input. If it is a state, also clip what the side returns for it."""
    calling, returned = trial.callings[side], _fed_back(trial, side).get(source, ("",))[0]
    feeds = [replace(feed, bounds=bounds) if feed.source == source else feed for feed in calling.feeds]
    readings = [replace(one, bounds=bounds) if one.name == returned else one for one in calling.readings]
    return trial.calling(side, feeds=tuple(feeds), readings=tuple(readings))


def _reproduces(trial: ModelTrial, clipped: ModelTrial, problems: list[ModelProblem]) -> bool:
    """Tell whether clipping closes most of some sequence's gap, and that gap stood out from the usual rounding."""
    before, after = (np.concatenate([row_gaps(one, problem) for problem in problems]) for one in (trial, clipped))
    left = np.fmax(after, np.sqrt(np.mean(after**2)))
    return bool((left < LEFT_BY_CLIPPING * before).any())


def _matters(trial: ModelTrial, clipped: ModelTrial, side: int, problem: ModelProblem) -> bool:
    """Tell whether clipping moves that side far, and towards the other. A second fault may keep them apart."""
    alone = replace(trial, sides=(trial.sides[side],) * 2, callings=(clipped.callings[side], trial.callings[side]))
    is_nearer = row_gaps(clipped, problem) < row_gaps(trial, problem)
    return bool((is_nearer & (row_gaps(alone, problem) > CLIPPING_THAT_MATTERS)).any())


def _on_data(trial: ModelTrial) -> list[Case]:
    """Return every batch, though the trial may run only a few of them."""
    return list(on_data(trial)) if any(case.regime == GIVEN for case in trial.leading) else []


def _spread(cases: list[Case], count: int) -> list[Case]:
    return cases[:: 1 + max(len(cases) - 1, 0) // count]


def _taps(trial: ModelTrial, side: int, problem: ModelProblem) -> list[Tap]:
    found = trial.sides[side].run(Request("tap", trial.callings[side], problem)).found
    return found if isinstance(found, list) else []
