"""What one case showed."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...cases.case import Case
from ...cases.dtypes import Array
from ...cases.models.problem import ModelProblem
from ...cases.problem import Outputs, Problem
from ...cases.thresholds import THRESHOLD
from ...reports.result import Row
from .diff import in_envelopes
from .envelope import Expectation
from .failure import Failure

# After the first three, each is a reason why the case was not judged; the ledger has them in words.
Status = Literal["agreed", "differed", "faulted", "chaotic", "refused", "not finite", "undefined", "unrecorded"]


@dataclass(frozen=True)
class Outcome:
    case: Case
    problem: Problem | ModelProblem
    status: Status
    gaps: dict[str, float] = field(default_factory=dict)  # in envelopes, by output
    departs: tuple[int, ...] = ()  # the sides that are outside the envelope
    failures: dict[int, Failure] = field(default_factory=dict)  # by side
    printed: dict[int, str] = field(default_factory=dict)
    # One side's outputs, what they were held against, and the names of the two.
    whose: tuple[str, str] = ("", "")
    got: Outputs = field(default_factory=dict)
    wanted: Outputs = field(default_factory=dict)
    expectation: Expectation | None = None
    # As a share of the outputs' size: the gap in float64, and what each side loses against its own float64 run.
    losses: tuple[float, ...] = ()
    remarks: tuple[Row, ...] = ()  # for the ledger: what was excused or left out within the case

    @property
    def gap(self) -> float:
        return max(self.gaps.values(), default=0.0)

    @property
    def misshapen(self) -> bool:
        return any(failure.kind == "misshapen" for failure in self.failures.values())

    @property
    def differing(self) -> list[str]:
        return [name for name, gap in self.gaps.items() if gap > THRESHOLD]

    def in_envelopes(self, name: str) -> Array:
        """The gap of each value of one output."""
        assert self.expectation is not None
        return in_envelopes(self.got[name], self.wanted[name], self.expectation.envelopes[name])

    def is_wrong(self, name: str) -> Array:
        """Which values of one output differ."""
        return np.asarray(self.in_envelopes(name) > THRESHOLD)

    def size(self, name: str) -> float:
        """The largest gap of one output in its own units, where both sides have a number."""
        gaps = np.abs(np.subtract(self.got[name], self.wanted[name], dtype=np.float64))
        return float(gaps[np.isfinite(gaps)].max(initial=0))
