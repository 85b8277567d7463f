"""The guessed calls that A has rejected. They tell when to stop guessing, and what to say then."""

from ...cases.problem import Outputs
from ...cases.thresholds import FEWEST_GUESSES, MOST_GUESSES, MOST_WORK_OF_GUESSING
from ...implementations.programs.program import Description
from ..judging.failure import Failure
from .probe import Probe


class Rejections:
    def __init__(self, description: Description) -> None:
        affordable = MOST_WORK_OF_GUESSING / max(description.weight_bytes / 4, 1)
        self._most = min(max(affordable, FEWEST_GUESSES), MOST_GUESSES)
        self._count = 0
        self._errors: set[str] = set()
        self._errors_of_the_first_way: set[str] = set()  # to fill A's arguments
        self._has_crashed = False
        self.first: tuple[Probe, Outputs] | None = None

    def add(self, probe: Probe, values: Outputs, failure: Failure | None) -> None:
        self.first = self.first or (probe, values)
        self._count += 1
        self._errors.add(error := failure.text if failure else "returned no array")
        self._has_crashed |= bool(failure and failure.fatal)
        if values.keys() == self.first[1].keys():
            self._errors_of_the_first_way.add(error)

    @property
    def are_enough(self) -> bool:
        return self._count >= self._most

    @property
    def may_be_for_sizes(self) -> bool:
        """An error that stays the same, word for word, is not about the sizes. So no other size would mend it."""
        return len(self._errors_of_the_first_way) != 1

    def in_words(self) -> str:
        """An error about a guess of ours would mislead. One that every guess meets is the model's own."""
        assert self.first is not None
        probe, values = self.first
        if self._has_crashed or self._count == 1:
            return probe.complaint(values)
        if len(self._errors) == 1:
            (error,) = self._errors
            return f"On each of {self._count:,} guessed inputs, {probe.side.label} {error.rstrip('.')}."
        return f"Nothing says how to call {probe.side.label}, and it took none of {self._count:,} guessed inputs."
