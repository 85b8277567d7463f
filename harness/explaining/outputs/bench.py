"""Runs suspects on a part of one problem, and measures how far each is from the other side's outputs."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....cases.dtypes import Array
from ....cases.models.problem import ModelProblem
from ....cases.problem import Gradient, Outputs
from ....cases.thresholds import MOST_SEARCH_COST, SEARCH_MARGIN, THRESHOLD
from ....implementations.programs.calling import Request
from ....implementations.programs.departure import Departures, Sites, around_of
from ...judging.models.columns import column_sizes
from ...judging.outcome import Outcome
from ...running.models.trial import ModelTrial

_MOST_COLUMNS = 32  # of each output; those with the largest gaps are kept
_MOST_ROWS = 64
_VALUES_AT_ONCE = 4_000_000  # in one reply
_MOST_AT_ONCE = 1024  # suspects
_MOST_ALONE = 16  # suspects in a request, if each needs a call of its own
_USUAL_STEPS, _COST_ALONE = 32, 8
# What a suspect costs for each step, in about the time of one product of the reference.
_TURN_ALONE, _TURN_IN_ROWS = 40_000, 2_000  # of a loop in Python
_FRAME_ALONE = 300_000  # a call of a model that takes one frame
_RUNTIMES_ARE_QUICKER = 4  # than the reference, by this factor
_MOST_BLOCKS = 4000  # calls, for the suspects that lose their state and so run a block of steps at a time
_LOOKING_AHEAD = 16  # at least so many further steps are run where later steps change earlier outputs


@dataclass(frozen=True)
class Window:
    """The first steps of some rows. Its arrays have an entry for each value that the other side gave there."""

    problem: ModelProblem
    places: dict[str, tuple[Array, Array, Array]]  # of those values in each output: steps, rows and columns
    wanted: Array
    margins: Array
    printed: Array  # the part of each margin that comes from printing the value
    steps: Array  # of the input
    is_exact: bool  # if not, the steps that were cut off would have changed the outputs a little

    def gaps(self, values: Array) -> Array:
        """In margins, so that a value fits if its gap is at most 1. It is 0 where a suspect says nothing."""
        return np.asarray(np.nan_to_num(np.abs(values - self.wanted) / self.margins, nan=0.0, posinf=1e15))

    def scores(self, values: Array) -> Array:
        """For each suspect, about the logarithm of its gaps. Early values count most, as fewer faults move them."""
        is_known = ~np.isnan(values)
        weights = is_known / (8 + self.steps - self.steps.min(initial=0))
        weights = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-30)
        gaps = self.gaps(values)
        scores = (np.log1p(gaps) * weights).sum(axis=-1) + np.log1p(np.sqrt((gaps**2 * weights).sum(axis=-1)))
        return np.where(is_known.any(axis=-1), scores / 2, np.inf)

    def onsets(self, values: Array) -> Array:
        """For each suspect, the first step that it gets wrong; or infinity."""
        return np.asarray(np.where(self.gaps(values) > 1, self.steps, np.inf).min(axis=-1, initial=np.inf))


class Bench:
    def __init__(self, trial: ModelTrial, side: int, outcome: Outcome, printed: Outputs | None = None) -> None:
        """Suspects are planted in that side. `outcome` is a case on which the two differ.

        `printed` has the last digit's step for each value of the other side, if those come from a file.
        """
        assert isinstance(outcome.problem, ModelProblem) and outcome.expectation is not None
        self.trial, self.side, self.problem = trial, side, outcome.problem
        self.calling, self.sites = trial.callings_for(outcome.case)[side], Sites()
        self.work = 0.0  # about how many suspects could have run on a few steps in the time so far
        self._cost = 0.0  # of those, by the size of the model
        self._blocks = 0
        planted, other = (outcome.got, outcome.wanted)[:: -1 if side else 1]
        rows = len(self.problem.lengths)
        names = [name for name in outcome.gaps if not isinstance(name, Gradient) and other[name].shape[1] == rows]
        self.as_it_is = {name: planted[name] for name in names}
        self.wanted = {name: np.ma.filled(other[name].astype(np.float64), np.nan) for name in names}
        self._margins: Outputs = {}
        self._printed = {name: np.broadcast_to((printed or {}).get(name, 0.0), other[name].shape) for name in names}
        self._columns: Outputs = {}
        first_gaps = np.full(rows, np.inf)
        for name, wanted in self.wanted.items():
            margin = THRESHOLD * outcome.expectation.envelopes[name] + SEARCH_MARGIN * column_sizes(wanted)
            self._margins[name] = np.broadcast_to(margin, wanted.shape)
            gaps = np.nan_to_num(np.abs(wanted - planted[name]) / margin)
            self._columns[name] = np.sort(np.argsort(-gaps.max(axis=(0, 1), initial=0), kind="stable")[:_MOST_COLUMNS])
            is_wrong = (gaps > 1).any(axis=-1)
            first_gaps = np.fmin(first_gaps, np.where(is_wrong.any(axis=0), is_wrong.argmax(axis=0), np.inf))
        self._rows = np.argsort(first_gaps, kind="stable")[:_MOST_ROWS]
        self._windows: dict[tuple[int, int], Window] = {}

    @property
    def is_spent(self) -> bool:
        """Whether no further large batch of suspects may be started."""
        return self._cost > MOST_SEARCH_COST

    @property
    def is_spent_on_resets(self) -> bool:
        """Whether the suspects that lose their state have had their share. Each costs a call for every block."""
        return self._blocks > _MOST_BLOCKS

    def _blocks_of(self, suspects: Sequence[Departures], problem: ModelProblem) -> int:
        periods = [around_of(suspect).reset_every for suspect in suspects]
        calls = set(periods) if self.sites.in_rows else periods
        return sum(problem.steps // period for period in calls if period)

    def _cost_of(self, suspect: Departures, problem: ModelProblem) -> float:
        products = self.trial.sides[self.side].description.weight_count * len(problem.lengths)
        turn = _TURN_IN_ROWS if self.sites.in_rows else _TURN_ALONE
        if self.calling.frame and not self.sites.in_rows:
            turn = max(turn, _FRAME_ALONE // self.calling.frame)
        if not self.sites.in_rows and all(departure.is_around for departure in suspect):
            return problem.steps * (products / _RUNTIMES_ARE_QUICKER + turn)
        return problem.steps * (products + turn * (1 + self.sites.turns))

    def find_sites(self) -> None:
        """Through a stand-in if there can be one, and else through the weights."""
        problem = self._batches(self.window(8, 16).problem)[0]
        for only_weights in (False, True):
            calling = replace(self.calling, variant=replace(self.calling.variant, only_weights=only_weights))
            found = self.trial.sides[self.side].run(Request("sites", calling, problem)).found
            if isinstance(found, Sites) and (found.layers or (found.has_activations and not self.sites.layers)):
                self.calling, self.sites = calling, found
            if self.sites.layers:
                return

    def window(self, steps: float, values: int) -> Window:
        """With at least so many steps, and with enough rows for so many values, as far as the problem has them."""
        frame = self.trial.recipe.frame
        kept = int(min(steps, self.problem.steps)) if self._timed else self.problem.steps
        run = kept if self._is_causal else kept + max(_LOOKING_AHEAD, min(kept, 64))
        run = min(self.trial.limits.size("steps", math.ceil(run / frame)) * frame, self.problem.steps)
        if "steps" in self.trial.space.pins or (run == self.problem.steps and not self._is_causal):
            run = kept = self.problem.steps
        in_a_row = sum(self._kept(name, kept, run) * len(columns) for name, columns in self._columns.items())
        rows = min(math.ceil(values / max(in_a_row, 1)), len(self._rows))
        if (kept, rows) not in self._windows:
            self._windows[kept, rows] = self._window(kept, run, rows)
        return self._windows[kept, rows]

    def _window(self, kept: int, run: int, count: int) -> Window:
        rows = self._rows[:count]
        fixed = self.trial.space.pins.get("batch")
        size = math.ceil(count / fixed) * fixed if fixed else self.trial.limits.size("batch", count)
        problem = self.problem.part(np.arange(run) if run < self.problem.steps else None, np.resize(rows, size))
        places, parts = {}, [np.zeros((4, 0))]
        for name, columns in self._columns.items():
            is_given = np.isfinite(self.wanted[name][: self._kept(name, kept, run), rows][..., columns])
            step, row, column = np.nonzero(is_given)
            if step.size:
                places[name] = step, row, columns[column]
                at = step, rows[row], columns[column]
                in_the_input = step * self.problem.steps // len(self.wanted[name])
                parts.append(
                    np.array([self.wanted[name][at], self._margins[name][at], self._printed[name][at], in_the_input])
                )
        wanted, margins, printed, steps = np.concatenate(parts, axis=1)
        return Window(problem, places, wanted, margins, printed, steps, self._is_causal or run == self.problem.steps)

    def _batches(self, problem: ModelProblem) -> list[ModelProblem]:
        """The problem in parts, if the side takes a fixed number of rows."""
        rows, fixed = np.arange(len(problem.lengths)), self.trial.space.pins.get("batch")
        if not fixed or len(rows) <= fixed:
            return [problem]
        return [problem.part(rows=rows[start : start + fixed]) for start in range(0, len(rows), fixed)]

    def _kept(self, name: str, kept: int, run: int) -> int:
        """How many steps of an output belong to the first `kept` of the input."""
        if name not in self._timed:
            return len(self.wanted[name]) if run == self.problem.steps else 0
        return kept * len(self.wanted[name]) // self.problem.steps

    @functools.cached_property
    def _timed(self) -> list[str]:
        readings = [reading for reading in self.calling.readings if reading.axes.time is not None or self.calling.frame]
        names = [reading.label for reading in readings if not reading.last_only]
        return [name for name in names if len(self.wanted.get(name, ())) > 1]

    @functools.cached_property
    def _is_causal(self) -> bool:
        """Whether the first steps alone give the first outputs."""
        if self.calling.frame:
            return True
        steps = self.trial.limits.size("steps", min(16, self.problem.steps // 2 + 1))
        if "steps" in self.trial.space.pins or steps >= self.problem.steps:
            return False
        problem = self._batches(self.problem)[0].part(np.arange(steps))
        early = self.trial.sides[self.side].run(Request("run", self.calling, problem)).outputs
        for name in self._timed:
            if name not in early or not self._kept(name, steps, steps) <= len(early[name]) <= len(self.wanted[name]):
                return False
            first = slice(early[name].shape[0]), slice(early[name].shape[1])
            if (np.abs(early[name] - self.as_it_is[name][first]) > self._margins[name][first]).any():
                return False
        return True

    def _outputs(self, suspects: tuple[Departures, ...], problem: ModelProblem) -> Outputs:
        """Each as [suspects, T, B, columns]."""
        replies = []
        for batch in self._batches(problem):
            request = Request("suspects", self.calling, batch, suspects=suspects, in_rows=self.sites.in_rows)
            replies.append(self.trial.sides[self.side].run(request).outputs)
        names = [name for name in replies[0] if name in self.wanted and all(name in reply for reply in replies)]
        # A decoder ends each sequence where it likes.
        names = [name for name in names if len({reply[name].shape[1] for reply in replies}) == 1]
        return {name: np.concatenate([reply[name] for reply in replies], axis=2) for name in names}

    def values(self, suspects: Sequence[Departures], window: Window) -> Array:
        """[suspects, values of the window], with NaN where a suspect says nothing."""
        self.work += (
            len(suspects) * max(window.problem.steps / _USUAL_STEPS, 1) * (1 if self.sites.in_rows else _COST_ALONE)
        )
        in_one = len(window.problem.lengths) * sum(array[:, 0].size for array in self.wanted.values())
        in_one = in_one * window.problem.steps // self.problem.steps + 1
        at_once = int(np.clip(_VALUES_AT_ONCE // in_one, 1, _MOST_AT_ONCE if self.sites.in_rows else _MOST_ALONE))
        values = np.full((len(suspects), len(window.wanted)), np.inf)
        for start in range(0, len(suspects) if window.places else 0, at_once):
            if start and self.is_spent:
                break
            chosen = tuple(suspects[start : start + at_once])
            self._cost += sum(self._cost_of(suspect, window.problem) for suspect in chosen)
            self._blocks += self._blocks_of(chosen, window.problem)
            outputs = self._outputs(chosen, window.problem)
            if all(name in outputs and outputs[name].shape[1] > at[0].max() for name, at in window.places.items()):
                parts = [outputs[name][(slice(None), *at)] for name, at in window.places.items()]
                values[start : start + at_once] = np.concatenate(parts, axis=1)
        return values
