"""What a command knows before it ends: for early news, and for a report after Ctrl-C or at the end of a budget."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from ...reports.matrix import Matrix
from ...reports.result import Comparison, Row, Section, worst
from ...reports.words import counted, output
from ..judging.ledger import DATA, OUTPUTS, UNJUDGED, question
from ..judging.outcome import Outcome
from ..judging.verdict import reclassified, with_ledger, with_open_row, with_sections
from ..running.models.trial import ModelTrial
from ..running.tally import Tally
from . import showing

INTERRUPTED = "The run was interrupted, so cases and causes may be missing."
_INTERRUPTION = question(INTERRUPTED)
_NOT_ENDED = "the search for causes has not ended"


@dataclass
class SoFar:
    on_difference: Callable[[Any], None] = lambda record: None  # called once, before the search for causes
    may_be_allowed: bool = False  # a cause that is yet to be found may excuse a difference
    # Both may be called after the sides have been closed.
    sum_up: Callable[[list[Section]], Comparison | Matrix | None] = lambda sections: None
    within: Callable[[Any], Any] = lambda summed_up: summed_up  # the command's own record, if that holds more
    on_news: Callable[[str], None] | None = None  # is told in a sentence how the user's data fares
    sequels: list[str] = field(default_factory=list)  # the names of trials that run once all others agree
    _latest: dict[str, Tally | Section] = field(default_factory=dict)  # by the name of the trial
    _is_told: bool = False
    _news: str = ""  # the latest: "agreed", or the status of the case that did not

    def running(self, tally: Tally) -> None:
        self._latest[tally.trial.name] = tally

    def concluded(self, section: Section) -> None:
        self._latest[section.name] = section

    def first_look(self, gap: float) -> None:
        closeness = f"B is within {gap:.1g} of A" if gap else "B returns exactly what A does"
        self._tell("agreed", f"At first look, your example agrees: {closeness}. Looking closer.")

    def data_judged(self, outcome: Outcome, tally: Tally) -> None:
        """There is news of the first batch, and then only of the first one that does not agree."""
        what = "your data" if tally.cases == 1 and not tally.planned[DATA] else f"batch {tally.cases:,} of your data"
        if outcome.status == "agreed":
            news = "A and B agree up to rounding"
        elif outcome.differing:
            name = outcome.differing[0]
            news = f"{output(name)} differs by up to {outcome.size(name):.2g}"
        elif outcome.failures:
            side, failure = next(iter(outcome.failures.items()))
            news = f"{'AB'[side]} {failure.text.rstrip('.')}"
        else:
            news = f"nothing can be judged, since {UNJUDGED[outcome.status]}"
        self._tell(outcome.status, f"On {what}, {news}. Looking closer.")

    def _tell(self, status: str, sentence: str) -> None:
        if self.on_news and self._news in ("", "agreed") and status != self._news:
            self._news = status
            self.on_news(sentence)

    def knows(self, record: Comparison | Matrix) -> None:
        """In place of a sum of the trials."""
        self.sum_up = lambda sections: record

    def tell_if_different(self) -> None:
        record = None if self._is_told else self._summed_up()
        if record is not None and record.verdict == "different":
            self._is_told = True
            self.on_difference(self.within(record))

    def record(self) -> Any:
        """Its verdict is never `equivalent`. Nothing if nothing is known."""
        if (record := self._summed_up()) is None:
            return None
        if isinstance(record, Comparison):
            return self.within(with_open_row(record, question(INTERRUPTED)))
        verdict = worst([record.verdict, "inconclusive"])
        return self.within(structs.replace(record, verdict=verdict, notes=[*record.notes, INTERRUPTED]))

    def out_of_time(self, budget: float, without_a_run: Comparison) -> Comparison:
        """Its verdict is never `equivalent`, and it says what was left out."""
        left_out = [f"of {name}, {what}" for name, known in self._latest.items() if (what := _left_out(known))]
        left_out += [f"all of {name}" for name in self.sequels if name not in self._latest]
        listed = "; ".join(left_out) or "the checks that follow the cases, such as that of the layers"
        row = _budget_row(budget, listed)
        record = self._summed_up(row)
        if not isinstance(record, Comparison):
            return with_open_row(without_a_run, _budget_row(budget, "all cases, and the controls"))
        if self.may_be_allowed:  # what was still to come might have excused a difference
            sections = [reclassified(section, "unjudged", _NOT_ENDED) for section in record.sections]
            record = with_sections(record, sections)
        summed_up: Comparison = self.within(with_open_row(record, row))
        return summed_up

    def _summed_up(self, why_open: Row = _INTERRUPTION) -> Comparison | Matrix | None:
        sections = [
            one if isinstance(one, Section) else self._unfinished(one, why_open) for one in self._latest.values()
        ]
        if sections and not any(section.cases_run or section.causes for section in sections):
            return None
        return self.sum_up(sections)

    def _unfinished(self, tally: Tally, why_open: Row) -> Section:
        # Two sides that both depart from the reference may share a convention.
        is_sure = tally.verdict == "different" and not self.may_be_allowed and len(tally.departs) < 2
        if isinstance(tally.trial, ModelTrial) and tally.trial.can_blame_b:
            is_sure = is_sure and tally.is_a_checked and not tally.chance
        smallest = tally.smallest or min(tally.differing, key=lambda outcome: outcome.case.activations, default=None)
        example = showing.example(tally.trial, smallest) if smallest else None
        section = structs.replace(showing.counted(tally), smallest_case=example)
        if is_sure:
            return section
        section = reclassified(section, "unjudged", _NOT_ENDED)
        return with_ledger(section, [*section.ledger, why_open])


def _budget_row(budget: float, left_out: str) -> Row:
    return question(f"The budget of {budget:g} s ran out. Left out: {left_out}. Give a larger --budget, or none.")


def _left_out(known: Tally | Section) -> str:
    if isinstance(known, Section):
        return ""
    batches, cases = known.planned[DATA], known.planned[OUTPUTS]
    parts = [f"{batches:,} {'batch' if batches == 1 else 'batches'} of your data"] if batches > 0 else []
    parts += [counted(cases, "generated case")] if cases > 0 else []
    last = "the search for a cause" if known.differing or known.faulted else "the controls"
    return f"{', '.join(parts)} and {last}" if parts else last
