"""The guessed calls that A has rejected. They tell when to stop guessing, and what to say then."""

from ...cases.problem import Outputs
from ...cases.thresholds import FEWEST_GUESSES, MOST_GUESSES, MOST_WORK_OF_GUESSING
from ...implementations.programs.program import Description
from ...reports.words import counted
from ..judging.failure import Failure
from .probe import Probe


class Rejections:
    def __init__(self, description: Description) -> None:
        affordable = MOST_WORK_OF_GUESSING / max(description.weight_count, 1)
        self._most = min(max(affordable, FEWEST_GUESSES), MOST_GUESSES)
        self._count = 0
        self._errors: set[str] = set()
        self._has_crashed = False
        self.first: tuple[Probe, Outputs] | None = None

    def add(self, probe: Probe, values: Outputs, failure: Failure | None) -> None:
        self.first = self.first or (probe, values)
        self._count += 1
        self._errors.add(failure.text if failure else "returned no array")
        self._has_crashed |= bool(failure and failure.fatal)

    @property
    def are_enough(self) -> bool:
        return self._count >= self._most

    def in_words(self) -> str:
        """An error about a guess of ours would mislead. One that every guess meets is the model's own."""
        assert self.first is not None
        probe, values = self.first
        side, guesses = probe.side, counted(self._count, "guessed input")
        if self._has_crashed:
            return probe.complaint(values)
        # An export has no code that could be broken, and TorchScript's errors all begin alike.
        if len(self._errors) == 1 and not side.description.exported:
            (error,) = self._errors
            return f"On {guesses}, {side.label} always {error.rstrip('.')}."
        return f"It is not known how to call {side.label}: it rejected {guesses}."
