"""Each trial in turn: run, judge, explain, shrink, and write down its section."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from ...cases.case import GIVEN, Case
from ...cases.generator import MIN_CASES
from ...implementations.conventions.behaviour import SATURATION
from ...implementations.conventions.catalogue import is_allowed
from ...reports.result import Beginning, Cause, Section
from ..explaining.causes import with_accepted
from ..explaining.models.layer_errors import narrow_error
from ..explaining.models.weights import compare_weights
from ..explaining.shrink import smallest_failure
from ..judging.ledger import check_of
from ..judging.outcome import Outcome
from ..judging.verdict import with_allowed, with_causes, with_rows
from ..opening.workers.allocator import return_freed_memory
from ..running.calls import outcomes
from ..running.cells.controls import resolution_of
from ..running.cells.trial import CellTrial
from ..running.models.controls import add_other_examples, changed_control, further_cases
from ..running.models.trial import ModelTrial
from ..running.tally import Tally
from ..running.trial import Diagnosis, Trace, Trial
from ..settings import Settings
from . import corpus, notes, showing
from .assurance import why_chance_decides, with_same_control, with_weights
from .beginning import beginning_in
from .selection import cases_of, runs_only_data, with_what_was_left_out
from .so_far import SoFar

# Told what is going on, how much of the work is done, and how much there is (0 if unknown).
Progress: TypeAlias = Callable[[str, int, int], None]
FRESH_CASES = 100
_ENOUGH = 10  # differing cases


def silent(doing: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class _Job:
    settings: Settings
    saved: list[Case]
    progress: Progress
    so_far: SoFar


def examine(
    trials: Sequence[Trial],
    settings: Settings,
    progress: Progress = silent,
    saved: Sequence[Case] = (),
    so_far: SoFar | None = None,
) -> list[Section]:
    """Generated cases run where the user has no inputs, and to find the cause where those show a difference."""
    first = [*saved, *(corpus.read_corpus(settings.corpus) if settings.corpus else ())]
    job = _Job(settings, first, progress, so_far or SoFar())
    with threadpool_limits(1), np.errstate(all="ignore"):
        sequels, trials = [one for one in trials if one.is_sequel], [one for one in trials if not one.is_sequel]
        sequels = [] if settings.only_data else sequels
        job.so_far.sequels += [trial.name for trial in sequels]
        sections = [_sections(trial.first, job, is_all=False) for trial in trials]
        needed = [k for k, trial in enumerate(trials) if trial.doubt or not _settled(sections[k])]
        for k, section in zip(needed, _sections([trials[k] for k in needed], job)):
            if section.allowed:
                sections[k] = _sections([with_accepted(one, section.allowed) for one in trials[k].first], job)
            sections[k].append(section)
        found = list(itertools.chain(*sections))
        return found + _sections(sequels if _settled(found) else (), job)


def _settled(sections: list[Section]) -> bool:
    return bool(sections) and not any(section.differed or section.faulted for section in sections)


def _sections(trials: Sequence[Trial], job: _Job, is_all: bool = True) -> list[Section]:
    tallies, sections = _run(trials, job, is_first_run=True), []
    for tally in tallies:
        _check_a(tally)
    if is_all and any(tally.verdict == "different" for tally in tallies):
        job.so_far.tell_if_different()
    for tally in tallies:
        sections.append(with_what_was_left_out(_conclude(tally, job), tally.trial, job.settings))
        job.so_far.concluded(sections[-1])
    return sections


def _check_a(tally: Tally) -> None:
    """Run the control `same` once, if the trial has it."""
    if isinstance(trial := tally.trial, ModelTrial) and trial.can_blame_b and not tally.is_a_checked:
        tally.chance = why_chance_decides(trial, tally)
        tally.is_a_checked = True


def _tell_at_once(tally: Tally, outcome: Outcome, job: _Job) -> None:
    """Two whole models are known to differ after the first such case, if A agrees with itself there."""
    if not (isinstance(tally.trial, ModelTrial) and tally.trial.can_blame_b):
        return
    if outcome.case.regime == GIVEN:
        job.so_far.data_judged(outcome, tally)
    if outcome.status == "differed" and tally.counts["differed"] == 1:
        _check_a(tally)
        job.so_far.tell_if_different()


def _run(trials: Sequence[Trial], job: _Job, is_first_run: bool = False) -> list[Tally]:
    """One stream of cases for all trials, so that the reference works on while a worker starts."""
    tallies = [Tally(trial, planned=_planned(trial, job)) for trial in trials]
    for tally in tallies:
        job.so_far.running(tally)
    stream = ((tally, case) for tally in tallies for case in _until_enough(tally, job))
    sent, mirror = itertools.tee(stream)
    done, total = 0, sum(_total_work(trial, job) for trial in trials)
    for outcome in outcomes((tally.trial, case) for tally, case in sent):
        tally, case = next(mirror)
        if not _has_enough(tally):  # how many more were already sent depends on timing
            tally.add(outcome)
            if is_first_run:
                _tell_at_once(tally, outcome, job)
        done += _work(case)
        job.progress(_state(tally), done, max(total, done))
    return tallies


def _planned(trial: Trial, job: _Job) -> Counter[str]:
    """Only a budget needs the generated cases to be counted, and there may be a million."""
    return Counter(map(check_of, cases_of(trial, job.settings, job.saved) if job.settings.budget else trial.leading))


def _has_enough(tally: Tally) -> bool:
    return (
        tally.trial.stops_early
        and tally.counts["differed"] + tally.counts["faulted"] >= _ENOUGH
        and tally.cases >= 2 * MIN_CASES
    )


def _until_enough(tally: Tally, job: _Job) -> Iterator[Case]:
    return itertools.takewhile(lambda case: not _has_enough(tally), cases_of(tally.trial, job.settings, job.saved))


def _work(case: Case) -> int:
    """Roughly in proportion to its time. One long case may take longer than all the others."""
    return 1000 + case.steps * (10 + case.batch) * max(case.hidden, 20) * case.layers * case.directions // 20


def _total_work(trial: Trial, job: _Job) -> int:
    first = [_work(case) for case in itertools.islice(cases_of(trial, job.settings, job.saved), 2 * FRESH_CASES)]
    later = max(0, job.settings.cases - len(first)) if len(first) == 2 * FRESH_CASES else 0
    return sum(first) + later * sum(first[FRESH_CASES:]) // FRESH_CASES


def _state(tally: Tally) -> str:
    """What is known so far."""
    differed = tally.counts["differed"]
    return f"{tally.trial.name}: {differed:,} of {tally.cases:,} cases differ" if differed else tally.trial.name


def _is_excused(cause: Cause, settings: Settings) -> bool:
    return is_allowed(cause.id, settings.allow) and cause.value != SATURATION


def _explained(tally: Tally, job: _Job) -> tuple[Tally, Diagnosis, list[Cause]]:
    """The tally that decides, the diagnosis without what is allowed, and the allowed causes."""
    trial, settings = tally.trial, job.settings
    if not trial.explains or not (tally.differing or tally.faulted):
        return tally, Diagnosis(), []
    job.progress(f"{_state(tally)}; looking for the cause", 0, 0)
    with_less_data = replace(trial, leading=trial.leading[: FRESH_CASES // 10])
    drawn = cases_of(with_less_data, replace(settings, only_data=False), job.saved)
    cases = [*itertools.islice(drawn, FRESH_CASES), *(outcome.case for outcome in tally.differing)]
    diagnosis = trial.explain(tally, list(dict.fromkeys(cases)))
    allowed = [cause for cause in diagnosis.fitted if _is_excused(cause, settings) and cause not in diagnosis.shared]
    if not (accepted := allowed + diagnosis.shared):
        return tally, diagnosis, []
    (again,) = _run([diagnosis.accept(trial, accepted)], job)
    again.chance, again.is_a_checked = tally.chance, tally.is_a_checked
    left = [cause for cause in diagnosis.causes if not _is_excused(cause, settings)]
    if again.verdict != "equivalent":
        allowed = [cause for cause in allowed if cause in diagnosis.causes]
    # What was confirmed on a few fresh cases may yet leave a gap in the whole run.
    confirmed_on = diagnosis.confirmed_on if left else 0
    return (
        again if again.differing or not left else tally,
        replace(diagnosis, causes=left, confirmed_on=confirmed_on),
        allowed,
    )


def _shrunk(tally: Tally, job: _Job, pins: dict[str, object]) -> Outcome:
    job.progress(f"{_state(tally)}; looking for the smallest", 0, 0)
    if runs_only_data(tally.trial, job.settings):
        pins = pins | {"regime": GIVEN}
    return smallest_failure(tally, pins)


def _conclude(tally: Tally, job: _Job) -> Section:
    """The section of a trial whose cases have run: explained, held to the controls, and with the weights compared."""
    if tally.differing and not job.settings.allow:  # what is allowed changes which cases differ
        tally.smallest = _shrunk(tally, job, {})
    tally, diagnosis, allowed = _explained(tally, job)
    section = _described(tally, diagnosis, allowed, job)
    trial = tally.trial
    if isinstance(trial, CellTrial) and section.verdict == "equivalent" and tally.closest:
        return structs.replace(section, resolution=resolution_of(trial, tally.closest))
    if not (isinstance(trial, ModelTrial) and trial.explains and trial.has_controls):
        return section
    job.progress(f"{trial.name}: the controls", 0, 0)
    weights = None
    if not trial.is_of_one_model:
        section = with_same_control(section, tally.chance)
        # Weights that differ beside a gap have already been tried as its cause.
        if not section.unexplained and all(cause.id == "reduced-precision" for cause in section.causes):
            weights = compare_weights(trial)
            return_freed_memory()
    if weights:
        section = with_weights(section, weights, job.settings.allow)
    if section.verdict != "equivalent":
        return section
    weights_match = trial.is_of_one_model or bool(weights and weights.are_equal)
    if job.settings.only_data:
        add_other_examples(trial, tally.sight)
    control = changed_control(trial, tally.agreeing, tally.sight, weights_match)
    may_look_further = not (tally.has_looked_further or job.settings.only_data)
    if may_look_further and (further := further_cases(trial, control, tally.agreeing, job.settings.seed)):
        _look_further(tally, further, job)
        again = _conclude(tally, job)
        return with_allowed(again, allowed)
    excuses = [f"{row.reason}." for row in control.rows if row.status == "excused"]
    section = structs.replace(section, resolution=control.resolution, notes=[*section.notes, *excuses])
    return with_rows(section, *control.rows)


def _look_further(tally: Tally, cases: list[Case], job: _Job) -> None:
    job.progress(f"{tally.trial.name}: a planted fault was not seen; trying other sizes and values", 0, 0)
    tally.has_looked_further = True
    for outcome in outcomes((tally.trial, case) for case in cases):
        tally.add(outcome)


def _beginning(tally: Tally) -> Beginning | None:
    """The user's data runs first, so the first case that differed holds its first gap."""
    if isinstance(tally.trial, ModelTrial) and tally.differing and not tally.trial.is_of_one_model:
        return beginning_in(tally.trial, tally.differing[0])
    return None


def _described(tally: Tally, diagnosis: Diagnosis, allowed: list[Cause], job: _Job) -> Section:
    trial, settings, causes = tally.trial, job.settings, [diagnosis.worded(cause) for cause in diagnosis.causes]
    smallest = unexplained = None
    if tally.differing or tally.faulted:
        # Leftover state from an earlier case can make any case fail; only a repeated call does so on its own.
        leaks = any(cause.id == "state-leaks-between-calls" for cause in causes)
        smallest = _shrunk(tally, job, {"twice": True}) if leaks else tally.smallest or _shrunk(tally, job, {})
        settled = diagnosis.confirmed_on or diagnosis.complete
        if tally.differing and trial.explains and not (causes and settled):
            unexplained = showing.unexplained(smallest, tally, bool(causes))
        if tally.differing and settings.corpus and trial.explains and smallest.case.regime != GIVEN:
            corpus.save(settings.corpus, smallest.case, " vs ".join(side.label for side in trial.sides))
    shown, edges = showing.illustration(tally), notes.edges(tally, settings)
    traced = diagnosis.trace(shown) if shown and shown.differing else Trace()
    section = structs.replace(
        showing.counted(tally),
        departs=trial.departing(tally.departs),
        confirmed_on=diagnosis.confirmed_on if causes else 0,
        unexplained=unexplained,
        smallest_case=showing.example(trial, smallest) if smallest else None,
        picture=showing.picture(shown) if shown else None,
        notes=[*notes.notes(tally, diagnosis.shared, edges), *trial.notes],
        not_covered=trial.not_covered(tally.reached) if trial.explains else [],
        location=traced.location,
        stages=traced.stages,
        stages_of=traced.side,
        declared=[cause.id for cause in notes.declared(trial)],
        edges=edges,
        beginning=_beginning(tally),
        narrow_error=narrow_error(trial),
    )
    section = with_allowed(with_causes(section, causes), [*allowed, *trial.allowed])
    if trial.doubt and unexplained:
        return structs.replace(section, notes=[f"{trial.doubt}.", *section.notes])
    if section.verdict in ("different", "error"):
        return section
    return with_rows(section, *notes.reservations(tally, settings))
