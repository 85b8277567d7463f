"""What a command knows before it ends: enough for an early verdict, and for a report after Ctrl-C."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from ...reports.matrix import Matrix
from ...reports.result import Comparison, Section, worst
from ..judging.ledger import question
from ..judging.verdict import reclassified, with_ledger, with_open_row
from ..running.tally import Tally
from . import showing

INTERRUPTED = "The run was interrupted, so cases and causes may be missing."


@dataclass
class SoFar:
    on_difference: Callable[[Any], None] = lambda record: None  # called once, before the search for causes
    may_be_allowed: bool = False  # a cause that is yet to be found may excuse a difference
    # Both may be called after the sides have been closed.
    sum_up: Callable[[list[Section]], Comparison | Matrix | None] = lambda sections: None
    within: Callable[[Any], Any] = lambda summed_up: summed_up  # the command's own record, if that holds more
    _latest: dict[str, Tally | Section] = field(default_factory=dict)  # by the name of the trial
    _is_told: bool = False

    def running(self, tally: Tally) -> None:
        self._latest[tally.trial.name] = tally

    def concluded(self, section: Section) -> None:
        self._latest[section.name] = section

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

    def _summed_up(self) -> Comparison | Matrix | None:
        sections = [one if isinstance(one, Section) else self._unfinished(one) for one in self._latest.values()]
        if sections and not any(section.cases_run or section.causes for section in sections):
            return None
        return self.sum_up(sections)

    def _unfinished(self, tally: Tally) -> Section:
        # Two sides that both depart from the reference may share a convention.
        is_sure = tally.verdict == "different" and not self.may_be_allowed and len(tally.departs) < 2
        is_sure = is_sure and not tally.chance
        smallest = tally.smallest or min(tally.differing, key=lambda outcome: outcome.case.activations, default=None)
        example = showing.example(tally.trial, smallest) if smallest else None
        section = structs.replace(showing.counted(tally), smallest_case=example)
        if is_sure:
            return section
        section = reclassified(section, "unjudged", "the search for causes has not ended")
        return with_ledger(section, [*section.ledger, question(INTERRUPTED)])
