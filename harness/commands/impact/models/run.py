"""`impact` for two whole models: compare them, mend B if that can be done, and score them all on the user's data."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from .....cases.case import GIVEN, MODEL
from .....cases.errors import UsageError
from .....implementations.programs.program import Unloadable
from .....reports.impact.models import Cost
from .....reports.impact.summary import FORMAT
from .....reports.result import Comparison
from .....reports.words import counted
from ....binding.binding import Binding, bind
from ....binding.data import Sample
from ....binding.fitting import notes_on
from ....binding.probe import Obstacle
from ....examining.examination import Progress, silent
from ....examining.so_far import INTERRUPTED, SoFar
from ....judging.ledger import DATA, question
from ....judging.verdict import summarise, with_open_row
from ....opening.kinds import Opened, can_run_whole
from ....opening.naming import is_function
from ....opening.programs import open_program
from ....opening.recording import split_recording
from ....opening.side import Side, told_apart
from ....opening.workers.child import started_early
from ....settings import Settings
from ...compare.file_fixes import naming_repair
from ...compare.models import plan_bound
from ...compare.plan import WholeModels
from ...compare.recorded import open_recordings, with_recording
from ...compare.run import carry_out_and_mend
from ..metrics.task import Asked
from .examples import examples_of
from .limits import Limits, hold
from .scoring import Model, Screening, score_all

_DIAGNOSIS_CASES = 30
_WORKERS_FOR_MENDING = 3  # for the layers of each side, and for the mended B


def price(
    a: Any,
    b: Any,
    asked: Asked,
    settings: Settings,
    progress: Progress = silent,
    so_far: SoFar | None = None,
    limits: Limits | None = None,
) -> Cost | None:
    """Nothing if the sides are not two whole models."""
    if not all(split_recording(spec) or can_run_whole(spec, False) for spec in (a, b)):
        return None
    with ExitStack() as opened, np.errstate(all="ignore"), threadpool_limits(1):
        progress("reading", 0, 0)
        recorded = None
        if any(recordings := open_recordings((a, b), opened)) and settings.data is not None:
            recorded = with_recording((a, b), recordings, settings, opened)
            recorded.check_the_data()
        elif any(recordings):
            raise UsageError("Two models are scored on your own examples. Add the --data that was recorded.")
        try:
            started = (opened.enter_context(open_program(spec, settings)) for spec in (a, b))
            sides = list(recorded.binding.trial.sides) if recorded else told_apart(list(started))
            infos = [side.info() for side in sides]
        except Unloadable as reason:
            if is_function(a) or is_function(b):
                return None  # a cell, as only importing it could tell
            raise UsageError(str(reason)) from None
        binding, sample = _bound(sides, settings, recorded.binding if recorded else None)
        infos = [side.info() for side in binding.trial.sides]  # their first calls have shown where they run
        examples = examples_of(binding, settings.padding)
        models = [Model(side.label, side, calling) for side, calling in zip(sides, binding.trial.callings)]
        screening = Screening(binding.trial)
        scored = score_all(examples, binding, models, asked, settings.seed, progress, screening)
        if not scored.runs[0].metric:  # the names of folders may not have fitted
            examples = replace(examples, labels="")

        cost = Cost(
            format=FORMAT,
            sides=infos,
            seed=settings.seed,
            data=sample.data.name,
            examples=examples.rows.count,
            batch=max(case.batch for case in binding.trial.leading if case.regime == GIVEN),
            output=scored.output,
            flip_rule=scored.task.flip_rule() if scored.task else "any token of its sequence changes",
            runs=scored.runs,
            moved=[structs.replace(one, name=examples.rows.name_of(one.example)) for one in scored.moved],
            repaired=[],
            notes=[sample.data.use(examples.used), *notes_on(sample, []), *scored.notes],
            comparison=summarise(infos, [], settings.seed, []),
            reading=scored.reading,
            shifts=scored.shifts,
            decoding=scored.decoding,
            limits=hold(limits or Limits(), scored, examples.rows.name_of),
        )
        so_far = so_far or SoFar()
        so_far.knows(cost.comparison)
        so_far.within = lambda known: structs.replace(cost, comparison=known, notes=[*cost.notes, INTERRUPTED])
        if recorded:
            comparison, mended = recorded.compared(settings, progress), None
        else:
            may_be_mended = screening.failing and isinstance(b, str) and not is_function(b)
            with started_early(_WORKERS_FOR_MENDING if may_be_mended else 0):
                comparison, mended = _compared((a, b), binding, screening, settings, opened, progress, so_far)
        so_far.knows(comparison)
        whole = structs.replace(cost, comparison=comparison, notes=[*cost.notes, *_caveats(comparison, screening)])
        if mended:
            pair = [
                replace(models[0], known=screening.outputs_of_a),
                Model(f"{models[1].name}, repaired", mended, models[1].calling),
            ]
            again = score_all(examples, binding, pair, replace(asked, output=scored.output), settings.seed, progress)
            repaired = list(dict.fromkeys(cause.id for cause in comparison.causes))
            return structs.replace(whole, runs=[*scored.runs, again.runs[1]], repaired=repaired)
    if comparison.verdict == "different" and not (is_function(b) or recorded):
        note = f"rnnparity repair cannot make {sides[1].label} match {sides[0].label}, so no gain from that is shown."
        return structs.replace(whole, notes=[*whole.notes, note])
    return whole


def _bound(sides: Sequence[Side], settings: Settings, known: Binding | None) -> tuple[Binding, Sample]:
    if settings.data is None:
        raise UsageError("Two models are scored on your own examples. Add --data FILE, with inputs and `labels`.")
    binding = known or bind(sides, settings)
    if isinstance(binding, Obstacle):
        raise UsageError(binding.reason)
    assert binding.sample
    return binding, binding.sample


def _compared(
    specs: Sequence[str],
    binding: Binding,
    screening: Screening,
    settings: Settings,
    opened: ExitStack,
    progress: Progress,
    so_far: SoFar,
) -> tuple[Comparison, Side | None]:
    """On generated cases, and the batches that differ. Where undoing the causes makes B match, also that B."""
    assert binding.sample
    on_data = [case for case in binding.trial.leading if case.regime == GIVEN]
    others = [case for case in binding.trial.leading if case.regime != GIVEN]
    trial = replace(binding.trial, leading=(*(screening.failing or on_data[:1]), *others), notes=_notes(binding))
    settings = replace(settings, cases=_DIAGNOSIS_CASES, spends_by_cost=True, padding=None)
    started = [Opened(spec, "program", side) for spec, side in zip(specs, trial.sides)]
    plan = plan_bound(replace(binding, trial=trial), settings)
    plan = replace(plan, whole=WholeModels(started, replace(settings, data=binding.sample.arrays), opened))
    comparison, mended = carry_out_and_mend(plan, settings, progress, so_far)
    comparison = _resting_on(comparison, screening)
    whole = [section for section in comparison.sections if section.cell == MODEL]
    if mended and all(section.confirmed_on and not section.causes and not section.unexplained for section in whole):
        return naming_repair(comparison, plan, settings), mended
    return comparison, None


def _notes(binding: Binding) -> tuple[str, ...]:
    """Without those on the data, whose labels and masks are not ignored here."""
    assert binding.sample
    on_data = notes_on(binding.sample, binding.unused)
    return tuple(note for note in binding.trial.notes if note not in on_data)


def _resting_on(comparison: Comparison, screening: Screening) -> Comparison:
    """Generated cases that agree do not make up for data that could not be judged."""
    if comparison.equivalent and (screening.failing or screening.unjudged > screening.agreed):
        return with_open_row(comparison, question("Too little of your data could be judged.", DATA))
    return comparison


def _caveats(comparison: Comparison, screening: Screening) -> list[str]:
    notes = []
    if not screening.failing and not screening.unjudged:
        notes.append("On all of the data, A and B agree up to rounding.")
    if screening.unjudged:
        notes.append(
            f"{counted(screening.unjudged, 'case')} of the data had no verdict: rounding or NaN decides there."
        )
    if any(cause.id in ("axes-swapped", "batch-leak") for cause in comparison.causes):
        notes.append("Examples affect each other, so the figures depend on their order and on --pin batch.")
    return notes
