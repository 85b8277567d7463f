"""Which cases a trial runs, and what the report says of those that it does not."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from ...cases.case import GIVEN, MODEL, Case
from ...cases.generator import MIN_CASES, edge_cases
from ...reports.result import Row, Section
from ..judging.ledger import COVERAGE, question
from ..judging.verdict import with_rows
from ..running.trial import Trial
from ..settings import Settings
from . import corpus


def cases_of(trial: Trial, settings: Settings, saved: Sequence[Case] = ()) -> Iterator[Case]:
    """The user's data runs first. `saved` cases come from a corpus or a baseline, and run before the generated ones."""
    if trial.cases:
        yield from trial.cases
    elif runs_only_data(trial, settings):
        yield from (case for case in trial.leading if case.regime == GIVEN)
    else:
        yield from trial.leading
        yield from dict.fromkeys(corpus.applicable(saved, trial.space, settings.strict))
        yield from edge_cases(trial.space, settings.seed) if settings.strict and trial.space.cell != MODEL else []
        yield from _generated(trial, settings)


def runs_only_data(trial: Trial, settings: Settings) -> bool:
    """The layers of two models never meet the data. They are compared only to explain a gap on it."""
    return settings.only_data and trial.space.cell == MODEL


def _usual(trial: Trial, settings: Settings) -> Iterator[Case]:
    return trial.generated(max(settings.cases, MIN_CASES), settings.seed)


def _generated(trial: Trial, settings: Settings) -> Iterator[Case]:
    usual = _usual(trial, settings)
    return iter(trial.affordable(list(usual))) if settings.spends_by_cost else usual


def with_what_was_left_out(section: Section, trial: Trial, settings: Settings) -> Section:
    if trial.cases:
        return section
    if runs_only_data(trial, settings):
        section = structs.replace(section, not_covered=["any input that is not in your data (--only-data)"])
        if not section.cases_run:
            return with_rows(section, question(f"Your data does not fit {trial.name}. Drop --only-data."))
        return with_rows(section, Row(check=COVERAGE, status="unjudged", reason="--only-data left out all other cases"))
    if not settings.spends_by_cost:
        return section
    usual = list(_usual(trial, settings))
    chosen = trial.affordable(usual)
    if chosen == usual:
        return section
    note = (
        f"Cases are costly here, so {len(chosen)} of the usual {len(usual)} were chosen for what they can show, "
        f"and some got fewer rows. --cases {len(usual)} runs them all in full."
    )
    rows = [Row(check=COVERAGE, status="unjudged", reason="left out for its cost", count=len(usual) - len(chosen))]
    return with_rows(structs.replace(section, notes=[*section.notes, note]), *(row for row in rows if row.count))
