"""Climbing the ladder of probes with one side, and fitting an allowance to what it returns."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from ....cases.case import Case
from ....implementations.conventions.catalogue import SEARCHES
from ....implementations.conventions.record import Probe
from ....implementations.conventions.switches import Allowance, Switches
from ...running.cells.trial import CellTrial
from . import approximation, behaviour, ladder, places
from .observations import Observation, matches, observe
from .rounded_state import state_roundoff
from .search import determined, pruned, search, tidied

_LONGEST_SEARCH = 16  # steps × layers × directions of a probe on which every switch is tried


@dataclass
class Interrogation:
    trial: CellTrial

    @functools.cached_property
    def approximations(self) -> Switches:
        return approximation.measured(self.trial)

    def fitted(self, witnesses: list[Case]) -> Allowance:
        """`witnesses` are cases that differed. They may reach further than the longest probe does."""
        self.trial = self.trial.only(0, behaviour.repeatability(self.trial))
        self.trial = trial = self.trial.only(0, behaviour.rows_apart(self.trial))
        (start,) = trial.allowances
        if start.single_row and "batch" in trial.space.pins:
            return start.switched(forward_only=False)
        allowance, everything = start, list[Observation]()
        for probe, rung in (*ladder.LADDER.items(), *((Probe.LONG, ladder.Rung(case)) for case in witnesses[:3])):
            if not (seen := _observed(trial, rung)):
                continue
            before = allowance
            if rung is ladder.LADDER[probe] or not matches(seen, allowance):
                allowance = search(seen, allowance, ladder.exposed_by(probe), trial.sides[0].form, expansions=10)
            if not matches(seen, allowance):
                fitting = (one for one in self._further(probe, seen, before, allowance) if matches(seen, one))
                # A place must hold for the shallower probes too.
                found = next((one for one in fitting if not one.conventions.only_for or matches(everything, one)), None)
                if found is None:
                    allowance = before
                    break
                allowance = pruned(seen, found, before.switched(roundoff=found.roundoff))
            everything += seen
        if everything and allowance != start:
            allowance = tidied(everything, pruned(everything, allowance, start, needed=True))
            allowance = allowance if determined(everything, allowance) else start
        if everything and allowance.scatter and not allowance.roundoff:
            allowance = allowance.switched(roundoff=state_roundoff(trial, allowance))
        return allowance.switched(forward_only=False)

    def _further(
        self, probe: Probe, seen: list[Observation], before: Allowance, best: Allowance
    ) -> Iterator[Allowance]:
        """What else to try where the switches that a probe exposes do not fit: the surest and cheapest first."""
        trial, problem = self.trial, seen[0].problem
        form, (start,) = trial.sides[0].form, trial.allowances
        long = problem.steps * len(problem.weights) > _LONGEST_SEARCH
        # Pins and trained weights can expose more on a probe than it was made for.
        expansions = 8 if trial.space.pins else 0 if long else 2
        yield from places.chunked(seen, before)
        yield from places.moved(seen, before, start)
        if not before.activation_error and self.approximations:
            exposed = search(seen, before.switched(**self.approximations), ladder.exposed_by(probe), form, 10)
            yield exposed
            yield search(seen, exposed, SEARCHES, form, expansions)
        if coarse := behaviour.coarser_rounding(trial, seen, best):
            yield coarse
        yield (wider := search(seen, best, SEARCHES, form, expansions))
        if coarse := behaviour.coarser_rounding(trial, seen, wider):
            yield coarse
        yield from places.moved(seen, wider, start) if wider != best else ()
        for fitted in dict.fromkeys((before, best)):
            yield from places.elsewhere(seen, fitted, form)


def _observed(trial: CellTrial, rung: ladder.Rung) -> list[Observation]:
    for square in (False, True):
        seen = [found for problem in ladder.problems(rung, trial, square) if (found := observe(trial, problem))]
        if seen:
            return seen
    return []
