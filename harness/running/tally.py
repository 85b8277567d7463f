"""What a run of many cases found, in memory that does not grow with their number."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import get_args

from msgspec.structs import replace

from ...cases.case import GIVEN, MODEL, Case
from ...cases.problem import Gradient
from ...cases.thresholds import THRESHOLD
from ...reports.result import Fault, TensorRow, Verdict
from ..judging.failure import Failure
from ..judging.ledger import Ledger, check_of, rows_of
from ..judging.models.sight import Sight
from ..judging.outcome import Outcome, Status
from ..judging.verdict import verdict_of
from .trial import Trial

_AGREEING_KEPT = 300
_KEPT = 6
_SHOWN_FAULTS = 4
FEATURES = ("steps", "batch", "input", "hidden", "layers", "directions", "proj", "ragged", "state", "bias")
KINDS = {"regime": "typical", "padded": "right"}  # with the plainest value of each


@dataclass
class Tally:
    trial: Trial
    ledger: Ledger = field(default_factory=Ledger)
    counts: Counter[str] = field(default_factory=Counter)  # of the cases, by their status
    planned: Counter[str] = field(default_factory=Counter)  # the cases that are yet to run, by their check
    agreeing: list[Case] = field(default_factory=list)  # the first few hundred, on which the controls run
    has_looked_further: bool = False  # further cases have run, since the first ones were blind
    is_a_checked: bool = False  # the control `same` has run, on the first case that differed if there is one
    chance: str = ""  # why chance decides the outputs, if the control `same` has failed
    sight: Sight = field(default_factory=Sight)
    differing: list[Outcome] = field(default_factory=list)  # the first, and the smallest few
    smallest: Outcome | None = None  # once they have been shrunk
    clearest: list[tuple[float, Case]] = field(default_factory=list)  # the few with the largest gaps
    faulted: list[Outcome] = field(default_factory=list)  # the first of each kind
    closest: Outcome | None = None  # of those that agree and make a picture, the one with the largest gap
    departs: set[int] = field(default_factory=set)
    printed: dict[int, tuple[Case, str]] = field(default_factory=dict)
    least: dict[str, int] = field(default_factory=dict)  # each feature's minimum over the differing cases
    divisors: dict[str, int] = field(default_factory=dict)  # and their greatest common divisor
    reached: dict[str, int] = field(default_factory=dict)  # each feature's maximum over the cases that counted
    widest: dict[str, float] = field(default_factory=dict)  # each output's largest discrepancy, in its own units
    kinds: set[tuple[str, str]] = field(default_factory=set)  # the values of `KINDS` in the differing cases
    losses: tuple[float, ...] = ()  # the largest of each of `Outcome.losses`
    _faults: dict[tuple[str, str], Fault] = field(default_factory=dict)
    _tensors: dict[str, TensorRow] = field(default_factory=dict)

    def add(self, outcome: Outcome) -> None:
        case = outcome.case
        self.planned[check_of(case)] -= 1
        self.ledger.add(rows_of(outcome, blames_failures=not self.trial.is_of_one_model))
        if outcome.status == "agreed" and (len(self.agreeing) < _AGREEING_KEPT or self.has_looked_further):
            self.agreeing.append(case)
        if outcome.status == "agreed" and case.cell == MODEL and not self.trial.is_sequel:
            self.sight.add(outcome)
        self.counts[outcome.status] += 1
        self.counts["misshapen"] += outcome.misshapen
        self.counts["both depart"] += outcome.status == "agreed" and len(outcome.departs) == 2
        if outcome.expectation and not outcome.expectation.gradients_count and "d_x" in outcome.expectation.values:
            self.counts["gradients not judged"] += 1
        if outcome.losses and case.regime in ("typical", GIVEN):
            self.losses = tuple(map(max, outcome.losses, self.losses or outcome.losses))
        for index, text in outcome.printed.items():
            self.printed.setdefault(index, (case, text))
        # A model that is held against itself is both sides.
        for label, failure in {self.trial.sides[k].label: one for k, one in outcome.failures.items()}.items():
            self._add_fault(outcome, label, failure)
        if outcome.status in ("agreed", "differed"):
            has = {name: int(getattr(case, name)) for name in FEATURES}
            has["gradients"] = any(isinstance(name, Gradient) for name in outcome.gaps)
            has[f"padded {case.padded}"] = case.ragged
            has[f"along {case.along}"] = case.extent
            self.reached |= {name: max(value, self.reached.get(name, 0)) for name, value in has.items()}
        if outcome.status == "differed":
            self.divisors = {name: math.gcd(has[name], self.divisors.get(name, 0)) for name in FEATURES}
            self.widest |= {name: max(outcome.size(name), self.widest.get(name, 0)) for name in outcome.differing}
            self.differing.append(outcome)
            if len(self.differing) > _KEPT:
                self.differing.pop(max(range(1, _KEPT + 1), key=lambda k: self.differing[k].case.activations))
            self.clearest = sorted([*self.clearest, (outcome.gap, case)], key=lambda pair: -pair[0])[:3]
            self.departs.update(outcome.departs)
            self.least = {n: min(int(getattr(case, n)), self.least.get(n, 2**31)) for n in FEATURES}
            self.kinds.update((name, getattr(case, name)) for name in KINDS)
        elif outcome.status == "agreed" and (self.closest is None or _merit(outcome) > _merit(self.closest)):
            self.closest = outcome
        grouped: dict[str, float] = {}
        for name, gap in outcome.gaps.items():
            group = re.sub(r"^(d_(weight|bias)_\w\w)_l\d+(_reverse)?$", r"\1", name)
            grouped[group] = max(gap, grouped.get(group, 0.0))
        for name, gap in grouped.items():
            row = self._tensors.get(name) or TensorRow(name=str(name), cases=0, differed=0, worst=0.0)
            differed = row.differed + (gap > THRESHOLD)
            self._tensors[name] = replace(row, cases=row.cases + 1, differed=differed, worst=max(row.worst, gap))

    def _add_fault(self, outcome: Outcome, side: str, failure: Failure) -> None:
        alike = side, re.sub(r"\d+", "", failure.text)[:60]
        if before := self._faults.get(alike):
            self._faults[alike] = replace(before, count=before.count + 1)
        elif len(self._faults) < _SHOWN_FAULTS:
            self._faults[alike] = Fault(
                side=side, case=outcome.case.id, message=failure.text, kind=failure.kind, exception=failure.exception
            )
            self.faulted.append(outcome)

    @property
    def cases(self) -> int:
        return sum(self.counts[status] for status in get_args(Status))

    @property
    def may_be_misshapen(self) -> bool:
        """Also where a user's code raises on some cases, as a layer does that is handed outputs of the wrong width."""
        raises = self.counts["faulted"] and self.counts["agreed"] and all(f.kind == "raised" for f in self.faults)
        return bool(self.counts["misshapen"] or (raises and any(side.user_code for side in self.trial.sides)))

    @property
    def faults(self) -> list[Fault]:
        return list(self._faults.values())

    @property
    def tensors(self) -> list[TensorRow]:
        return [replace(row, worst=float(f"{row.worst:.3g}")) for row in self._tensors.values()]

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.ledger.rows)


def _merit(outcome: Outcome) -> tuple[bool, float]:
    return 3 <= outcome.case.steps <= 64 and outcome.case.batch >= 3, outcome.gaps.get("y", 0.0)
