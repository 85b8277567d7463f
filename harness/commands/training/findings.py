"""What a stage finds."""

from dataclasses import dataclass, field

import numpy as np

from ....cases.dtypes import Array
from ....implementations.training.record import Mending
from ....reports.result import Row

_ROUNDING = 2e-5  # of a result's size: far more than float32 loses in a sum, and far less than a fault moves it
_SHAKES = 8  # a shake is a thousand roundings, so an eighth of its effect is still a wide envelope


@dataclass(frozen=True)
class Finding:
    cause: str
    summary: str  # follows B's name
    fix: str  # a change to B
    value: object = None
    is_fault: bool = True  # B computes something else; otherwise it only starts, or is tuned, otherwise
    mending: Mending | None = None  # what undoes it from outside
    reach: tuple[str, ...] | None = None  # the checks of the traces in which it shows, if not those usual for its cause
    changes_batches: bool = False  # with it, the two do not meet the same examples in the same updates
    follows_scores: bool = False  # a script with A's habits would show it too, if its model gave other scores


@dataclass
class Outcome:
    """A stage fills it in as it goes, so that what was found before a failure is kept."""

    findings: list[Finding] = field(default_factory=list)
    evidence: str = ""
    unexplained: str = ""
    not_compared: str = ""  # why, if the stage or a part of it was not
    not_covered: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)  # of the traces
    is_about_inference: bool = False  # what is unexplained lies where no training pass shows it


def size_of(array: Array) -> float:
    """Infinite if it holds NaN."""
    return float(np.nan_to_num(np.linalg.norm(np.ravel(array).astype(float)), nan=np.inf, posinf=np.inf))


def is_rounding(gap: float, size: float, moved: float = 0.0) -> bool:
    """`moved` is how far shaken weights move the same result."""
    return gap < np.inf and gap <= max(_ROUNDING * size, moved / _SHAKES)


def apart(a: float, b: float) -> tuple[str, str]:
    """Return two numbers with as many digits as it takes to tell them apart."""
    for digits in range(3, 9):
        shown = f"{a:.{digits}g}", f"{b:.{digits}g}"
        if shown[0] != shown[1]:
            break
    return shown


def listed(names: list[str] | tuple[str, ...], most: int = 4) -> str:
    """For example "a, b and c"."""
    names = list(dict.fromkeys(names))
    if len(names) > most:
        return f"{', '.join(names[: most - 1])} and {len(names) - most + 1} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
