"""The study of two cells, through each of which a small classifier is trained."""

from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from ..result import Cause, Comparison
from ..terminal import Line, section_lines
from ..words import counted, tally
from .scores import Difference, Scoring, change, no_change, percent, signed
from .summary import Entry, Row, Study, Summary

Share: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
# Trained and served with A; trained and served with B; the baseline's model served with B.
Scenario: TypeAlias = Literal["baseline", "retrained", "served"]
_SCENARIOS = ("baseline", "retrained", "served")
_KEY = (
    "Intervals come from a paired bootstrap of the held-out sequences. Flipped: predictions that land on the other "
    "side of 0.5 from the baseline's. Won back: the AUC that a fix adds, and its share of the loss."
)


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    update: int
    auc: Share  # held-out


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """One model, served with one side, on the held-out sequences."""

    name: str
    auc: Share
    low: Share
    high: Share
    scenario: Scenario
    trained_on: str
    served_with: str
    fixes: list[str] = []  # the causes that are fixed around B, in the order of applying
    difference: Difference | None = None  # none for the baseline
    flipped: Share = 0.0  # predictions on the other side of 0.5 from the baseline's
    won_back: float | None = None  # the AUC that the last of the fixes adds
    share_won_back: float | None = None  # of the scenario's loss, if that loss is certain
    roc: list[tuple[Share, Share]] = []  # false and true positive rates
    learning: list[Checkpoint] = []

    @property
    def score(self) -> Scoring:
        """The run's figures in the form that the other studies store."""
        score = Scoring(name=self.name, metric="auc", value=self.auc, low=self.low, high=self.high)
        return replace(score, difference=self.difference, flipped=self.flipped)


class Fix(msgspec.Struct, frozen=True, kw_only=True):
    cause: Cause
    applied: bool
    text: str  # the edit that was made, or why there is none


class DataSummary(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    synthetic: bool
    sequences: int
    held_out: int
    positives: int
    shortest: int
    longest: int
    features: int

    def __str__(self) -> str:
        source = "synthetic sequences" if self.synthetic else f"sequences from {self.name}"
        steps = counted(self.longest, "step")
        if self.shortest < self.longest:
            steps = f"{self.shortest:,} to {steps}"
        features = counted(self.features, "feature")
        return f"{self.sequences:,} {source}, of {steps} and {features}; {self.held_out:,} held out."


class Model(msgspec.Struct, frozen=True, kw_only=True):
    cell: str
    dtype: str
    hidden: int
    layers: int
    batch: int
    updates: int

    def __str__(self) -> str:
        return (
            f"{self.cell} in {self.dtype}, {counted(self.layers, 'layer')} of {counted(self.hidden, 'unit')}, and a "
            f"linear head on each sequence's last real step. {counted(self.updates, 'update')} of Adam on batches of "
            f"{self.batch:,}, with the same start and the same batches in every run."
        )


class Impact(Study, frozen=True, kw_only=True, tag="impact"):
    seed: int
    data: DataSummary
    model: Model
    runs: Annotated[list[Run], msgspec.Meta(min_length=2)]  # the baseline first
    fixes: list[Fix] = msgspec.field(default_factory=list)
    comparison: Comparison

    def by_scenario(self) -> list[Run]:
        """Return the runs in the order of the table: each scenario, from no fix to all."""
        return sorted(self.runs, key=lambda run: _SCENARIOS.index(run.scenario))

    def summary(self) -> Summary:
        causes = [_with_its_edit(fix) for fix in self.fixes]
        findings: list[Line] = []
        remarks = [str(self.data), *self.notes]
        for section in self.comparison.sections:
            findings += section_lines(replace(section, causes=causes), name_side=True)
            remarks.append(f"On random weights, {tally(section)}.")
        return Summary(
            comparison=replace(self.comparison, causes=causes),
            headline=_headline(self),
            leads=[f"A is {self.sides[0].name}. B is {self.sides[1].name}.", _recovery(self)],
            rows=[_row(run, self.runs[0]) for run in self.by_scenario()],
            key=_KEY,
            findings=findings,
            remarks=remarks,
        )


def short_name(run: Run) -> str:
    """Name a run in the legend of a chart."""
    name = {"baseline": "A", "retrained": "B", "served": "only served with B"}[run.scenario]
    return f"{name}, fixed" if run.fixes else name


def _with_its_edit(fix: Fix) -> Cause:
    return replace(fix.cause, fix=fix.text if fix.applied else f"not applied: {fix.text}")


def _row(run: Run, baseline: Run) -> Row:
    if run.fixes:
        joint = "and" if len(run.fixes) > 1 else "with"
        share = "" if run.share_won_back is None else percent(run.share_won_back)
        won_back = Entry(signed(run.won_back or 0, "auc"), share)
        return Row(f"{joint} {run.fixes[-1]} fixed", run.score, won_back, adds_a_fix=True)
    trainer = "A" if baseline.trained_on == baseline.served_with else "the reference"
    labels = {
        "baseline": "A, the baseline",
        "retrained": "Trained and served with B",
        "served": f"Trained on {trainer}, served with B",
    }
    return Row(labels[run.scenario], run.score)


def _moved(runs: list[Run], baseline: Run) -> list[Run]:
    """Return the runs whose AUC certainly falls or, if there are none, certainly rises."""
    fallen = [run for run in runs if run.score.is_worse_than(baseline.score)]
    return fallen or [run for run in runs if run.score.differs_from(baseline.score)]


def _headline(impact: Impact) -> str:
    baseline, *others = impact.runs
    unfixed = [run for run in others if not run.fixes] or others
    moved = _moved(unfixed, baseline)
    if not moved:
        flipped = None if impact.comparison.equivalent else max(run.flipped for run in unfixed)
        return no_change(baseline.score, unfixed[0].score, flipped)
    when = "the model is served with B" if moved[0].scenario == "served" else "B replaces A"
    text = f"{change(baseline.score, moved[0].score)} when {when}"
    for run in moved[1:]:
        text += f", and to {run.score.shown} without retraining"
    return text


def _recovery(impact: Impact) -> str:
    """Say what all the fixes win back, in the scenario that they leave worst off."""
    baseline = impact.runs[0]
    last_of_each = {run.scenario: run for run in impact.runs if run.fixes}
    fixed = list(last_of_each.values())
    if not fixed:
        return ""
    worst = min(_moved(fixed, baseline) or fixed, key=lambda run: run.auc)
    fixes = {1: "the fix", 2: "both fixes"}.get(len(worst.fixes), f"all {len(worst.fixes)} fixes")
    left = "level with"
    if worst.difference and worst.score.differs_from(baseline.score):
        left = f"still {signed(worst.difference.value, 'auc')} from"
    return f"With {fixes}, B reaches {worst.score.shown}, {left} A."
