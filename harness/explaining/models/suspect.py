"""A possible cause of a gap between two whole models."""

from collections.abc import Callable
from dataclasses import dataclass

from ....reports.result import Cause, Location
from ...running.models.trial import ModelTrial
from ..causes import plain_cause
from .fixes import fix_for


@dataclass(frozen=True)
class Suspect:
    cause: Cause
    granted: Callable[[ModelTrial], ModelTrial]  # the trial with that cause taken as given
    shown: bool = False  # directly, so it stands even if something else is left unexplained
    declared: bool = False  # by the model itself, so the search goes on with it granted
    location: Location | None = None  # where it was shown


def cause_of(trial: ModelTrial, side: int, key: str, **changes: object) -> Cause:
    """With the fix in the words of the side's framework."""
    own = trial.sides[side]
    advice = fix_for(key, own)
    return plain_cause(key, own.label, trial.name, **({"fix": advice} if advice else {}) | changes)
