"""What a run knows before it ends: enough for an early verdict, and for a report after Ctrl-C."""

from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import structs

from ...reports.result import Comparison, Section
from ..judging.tally import Tally
from . import evidence

_INTERRUPTED = "The run was interrupted, so cases and causes may be missing."


@dataclass
class SoFar:
    on_difference: Callable[[Comparison], None] = lambda record: None  # called once, before the search for causes
    sum_up: Callable[[list[Section]], Comparison] | None = None
    may_be_allowed: bool = False  # a cause that is yet to be found may excuse a difference
    _latest: dict[str, Tally | Section] = field(default_factory=dict)  # by the name of the trial
    _is_told: bool = False

    def running(self, tally: Tally) -> None:
        self._latest[tally.trial.name] = tally

    def concluded(self, section: Section) -> None:
        self._latest[section.name] = section

    def found_a_difference(self) -> None:
        record = None if self._is_told else self.record()
        if record is not None and record.verdict == "different":
            self._is_told = True
            self.on_difference(record)

    def record(self) -> Comparison | None:
        """Never `equivalent`; and nothing if no case has run."""
        sections = [one if isinstance(one, Section) else self._unfinished(one) for one in self._latest.values()]
        if not (self.sum_up and any(section.cases_run for section in sections)):
            return None
        record = self.sum_up(sections)
        verdict = "inconclusive" if record.equivalent else record.verdict
        return structs.replace(record, verdict=verdict, notes=[*record.notes, _INTERRUPTED])

    def _unfinished(self, tally: Tally) -> Section:
        # Two sides that both depart from the reference may share a convention.
        is_sure = tally.verdict == "different" and not self.may_be_allowed and len(tally.departs) < 2
        smallest = min(tally.differing, key=lambda outcome: outcome.case.activations, default=None)
        return structs.replace(
            evidence.counted(tally),
            verdict="different" if is_sure else "inconclusive",
            smallest_case=evidence.example(tally.trial, smallest) if smallest else None,
        )
