"""Runs a program with departures planted in its layers and in the code around it."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...cases.dtypes import Array
from ...cases.models.inputs import BATCH
from ...cases.models.problem import ModelProblem
from ...cases.problem import Outputs
from ...cases.thresholds import STAND_IN_GAP
from ..conventions.around import Around
from ..weights.record import RECURRENT, WeightedLayer
from .calling import CARRIED, Calling
from .departure import Departure, Departures, Sites, around_of
from .experiments import carried_out
from .program import Program
from .rewriting import rewritten, site_of
from .stand_in import StandIn
from .streaming import pieces

_VALUES_AT_ONCE = 1_000_000  # in the inputs of all the suspects that share a call
_WEIGHTS_AT_ONCE = 30_000_000  # bytes, in their copies of the weights
_TEST_SUSPECTS = [(), (Departure.of("bias-handling", bias_scale=(-1.0, 2.0)),), (Departure.of("", input_gain=0.5),)]


class Departing:
    def __init__(self, program: Program, only_weights: bool) -> None:
        self._program, self._only_weights = program, only_weights
        self._stand_in = StandIn()
        self._layers: list[WeightedLayer] | None = None

    @functools.cached_property
    def _replaced(self) -> Program | None:
        return None if self._only_weights else self._program.with_stand_in(self._stand_in)

    def sites(self, problem: ModelProblem, calling: Calling) -> Sites:
        """Where departures can be planted. The stand-in counts only if it gives the program's own outputs."""
        if self._only_weights:
            return Sites(tuple(map(site_of, self._recurrent(problem, calling))), only_weights=True)
        if self._replaced is None:
            return Sites()
        self._stand_in.suspects, self._stand_in.turns = [()], 0
        as_it_is = carried_out(self._program, problem, calling)
        if not _are_near(carried_out(self._replaced, problem, calling), as_it_is):
            return Sites()
        found = Sites(
            tuple(self._stand_in.sites.values()),
            has_activations=self._stand_in.has_activations,
            turns=self._stand_in.turns / problem.steps,
        )
        try:
            together = self._together(problem, calling, _TEST_SUSPECTS)
        except Exception:  # its batch size is fixed
            return found
        alone = [self.run(problem, calling, suspect) for suspect in _TEST_SUSPECTS]
        return replace(found, in_rows=all(map(_are_near, together, alone)))

    def run(self, problem: ModelProblem, calling: Calling, departures: Departures) -> Outputs:
        """A value that the departures say nothing about is masked."""
        return self._together(problem, calling, [departures])[0]

    def run_each(
        self, problem: ModelProblem, calling: Calling, suspects: Sequence[Departures], in_rows: bool
    ) -> Outputs:
        """Each output as [suspects, T, B, columns], with NaN where it is masked and infinity where it is no number."""
        loops: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        for place, suspect in enumerate(suspects):
            around = around_of(suspect)
            loops[around.reset_every, around.lost_state].append(place)
        at_once = self._at_once(problem) if in_rows else 1
        stacked: Outputs = {}
        for name, array in carried_out(self._program, problem, calling).items():
            stacked[name] = np.full((len(suspects), *array.shape), np.inf, np.result_type(array, np.float32))
        for places in loops.values():
            for start in range(0, len(places), at_once):
                chosen = places[start : start + at_once]
                try:
                    results = self._together(problem, calling, [suspects[place] for place in chosen])
                except Exception:  # the program rejects what these suspects make of the problem
                    continue
                for place, outputs in zip(chosen, results):
                    _enter(stacked, place, outputs)
        return stacked

    def _at_once(self, problem: ModelProblem) -> int:
        values = max(sum(array.size for array in problem.values.values()), 32 * problem.steps * len(problem.lengths))
        return max(1, min(_VALUES_AT_ONCE // values, _WEIGHTS_AT_ONCE // (1 + self._weight_bytes)))

    @functools.cached_property
    def _weight_bytes(self) -> int:
        return self._program.describe().weight_bytes

    def _together(self, problem: ModelProblem, calling: Calling, suspects: Sequence[Departures]) -> list[Outputs]:
        """The suspects must all run the same loop."""
        arounds, rows = [around_of(suspect) for suspect in suspects], len(problem.lengths)
        main = problem.inputs[0]
        given = {around: _given(problem, around) for around in set(arounds)}
        if len(suspects) == 1:
            values = given[arounds[0]]
        else:
            values = np.concatenate([given[around] for around in arounds], axis=main.shape.index(BATCH))
            problem = problem.part(rows=np.tile(np.arange(rows), len(suspects)))
        problem = replace(problem, values=problem.values | {main.name: values})
        outputs = _looped(self._planted(problem, calling, suspects), problem, calling, arounds[0])
        if len(suspects) == 1:
            return [_returned(outputs, arounds[0])]
        results = []
        for place, around in enumerate(arounds):
            share = {name: array[:, place * rows : (place + 1) * rows] for name, array in outputs.items()}
            results.append(_returned(share, around))
        return results

    def _planted(self, problem: ModelProblem, calling: Calling, suspects: Sequence[Departures]) -> Program:
        # Only the program with the stand-in is known to take a larger batch.
        if len(suspects) == 1 and all(departure.is_around for departure in suspects[0]):
            return self._program
        if self._replaced is None:
            layers = self._recurrent(problem, calling)
            return self._program.with_weights(rewritten(self._program.weights(), layers, suspects[0]))
        self._stand_in.suspects, self._stand_in.noisy = suspects, calling.seed != 0
        return self._replaced

    def _recurrent(self, problem: ModelProblem, calling: Calling) -> list[WeightedLayer]:
        if self._layers is None:
            with self._program.fresh():
                layers = self._program.weighted_layers(calling.fed(pieces(problem, calling)[0].values))
            self._layers = [layer for layer in layers if layer.kind == RECURRENT and layer.used]
        return self._layers


def _enter(stacked: Outputs, place: int, outputs: Outputs) -> None:
    for name, array in outputs.items():
        if name in stacked and array.shape == stacked[name].shape[1:]:
            stacked[name][place] = np.where(np.isnan(array), np.inf, array)
            if np.ma.isMaskedArray(array):
                stacked[name][place][np.ma.getmaskarray(array)] = np.nan


def _are_near(first: Outputs, second: Outputs) -> bool:
    for name, array in second.items():
        if name not in first or first[name].shape != array.shape:
            return False
        margin = STAND_IN_GAP * np.abs(array[np.isfinite(array)]).max(initial=0)
        if not np.allclose(first[name], array, 0, margin, equal_nan=True):
            return False
    return True


def _given(problem: ModelProblem, around: Around) -> Array:
    """The main input, as the model gets it."""
    main = problem.inputs[0]
    values = problem.values[main.name]
    if around.casts_input:
        values = np.trunc(values)
    if (around.input_gain, around.input_offset) != (1, 0):
        values = around.input_gain * values + around.input_offset
    if around.blank_context:
        values = values * (np.arange(values.shape[-1]) >= around.blank_context)
    if around.late_input:
        values = main.axes.from_front(np.ma.filled(_shifted(main.axes.to_front(values), around.late_by), 0))
    return values


def _looped(program: Program, problem: ModelProblem, calling: Calling, around: Around) -> Outputs:
    if around.lost_state:
        calling = replace(calling, state=tuple(pair for pair in calling.state if pair[1] != around.lost_state))
    if not around.reset_every:
        return carried_out(program, problem, calling)
    period, afresh = around.reset_every, replace(calling, carried=None if calling.carried is None else {})
    blocks = np.split(np.arange(problem.steps), range(period - calling.start % period, problem.steps, period))
    callings = [calling if calling.start % period else afresh, *[afresh] * (len(blocks) - 1)]
    results = [carried_out(program, problem.part(block), called) for block, called in zip(blocks, callings)]
    outputs = dict(results[-1])
    for reading in calling.readings:
        if not reading.last_only and (reading.axes.time is not None or calling.frame):
            parts = [result[reading.label] for result in results]
            outputs[reading.label] = np.concatenate(parts)
            if any(map(np.ma.isMaskedArray, parts)):
                mask = np.concatenate([np.ma.getmaskarray(part) for part in parts])
                outputs[reading.label] = np.ma.MaskedArray(outputs[reading.label], mask)
    return outputs


def _returned(outputs: Outputs, around: Around) -> Outputs:
    """The outputs, as the code around the model hands them on."""
    returned = dict(outputs)
    for name, array in outputs.items():
        if name.startswith(CARRIED):
            continue
        if (around.output_gain, around.output_offset) != (1, 0):
            array = around.output_gain * array + around.output_offset
        if around.late_by and not around.late_input:
            array = _shifted(array, around.late_by)
        returned[name] = array
    return returned


def _shifted(array: Array, steps: int) -> Array:
    """Later by so many steps along its first axis. The places that this leaves empty are masked."""
    sources = np.arange(len(array)) - steps
    is_empty = ((sources < 0) | (sources >= len(array))).reshape(-1, *[1] * (array.ndim - 1))
    moved = array[sources.clip(0, len(array) - 1)]
    return np.ma.MaskedArray(moved, is_empty | np.ma.getmaskarray(moved))
