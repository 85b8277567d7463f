"""The study of two training scripts, each of which is run to its end with several seeds."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from ..result import Number
from ..training import Training, finding_lines
from ..words import counted
from .scores import Scoring, change, percent
from .summary import Entry, Row, Study, Summary

_APART = (
    "The updates that were compared agree, but the whole trainings end apart. Look at what the scripts do later: "
    "a schedule, early stopping, or the weights that are kept. To rule out chance, use more --seeds."
)


class SeededRun(Scoring, frozen=True, kw_only=True):
    """`value` is the mean over the seeds, `low` and `high` their range, and `difference` has Student's 95% interval."""

    values: list[Number]  # by seed
    undone: list[str] = msgspec.field(default_factory=list)  # the ids of causes
    won_back: Number | None = None  # the share of B's drop


class TrainingCost(Study, frozen=True, kw_only=True, tag="training-cost"):
    seeds: list[int]
    data: str
    examples: int
    runs: Annotated[list[SeededRun], msgspec.Meta(min_length=2)]  # A, B, and B with causes undone
    comparison: Training

    @property
    def beyond_the_seeds(self) -> bool:
        """Whether B differs from A by more than the seeds' own spread."""
        return self.runs[1].differs_from(self.runs[0])

    def settled(self) -> "TrainingCost":
        """Return the study with a verdict that fits its scores.

        Updates that agree do not make two scripts equivalent if their trainings end apart. Nor is B blamed, because
        a 95% interval excludes zero for one right pair in twenty.
        """
        if not (self.comparison.equivalent and self.beyond_the_seeds):
            return self
        return replace(self, comparison=replace(self.comparison, verdict="inconclusive"), notes=[_APART, *self.notes])

    def summary(self) -> Summary:
        cost = self.settled()  # a stored result may not be
        return Summary(
            comparison=cost.comparison,
            headline=_headline(cost),
            leads=[],
            rows=_rows(cost),
            bounds="range of seeds",
            findings=list(finding_lines(cost.comparison)),
            remarks=_remarks(cost),
        )


def _headline(cost: TrainingCost) -> str:
    a, b = cost.runs[:2]
    both = f"{a.title} is {a.shown} with A and {b.shown} with B"
    if len(cost.seeds) == 1:
        return f"{both}; one seed cannot tell that from chance"
    if not cost.beyond_the_seeds:
        return f"{both}, which is within the seeds' own spread"
    return f"{change(a, b)}, which is more than the seeds' own spread"


def _rows(cost: TrainingCost) -> list[Row]:
    a, b, *mended = cost.runs
    rows = [Row(f"A  {a.name}", a), Row(f"B  {b.name}", b)]
    for run in mended:
        won_back = Entry()
        if run.won_back is not None and cost.beyond_the_seeds:
            won_back = Entry(percent(run.won_back))
        rows.append(Row(f"B  without {', '.join(run.undone)}", run, won_back))
    return rows


def _remarks(cost: TrainingCost) -> list[str]:
    seeds, examples = counted(len(cost.seeds), "seed"), counted(cost.examples, "example")
    remarks = [f"Each was trained with {seeds}, and scored on {examples} from {cost.data}.", *cost.notes]
    for stage in cost.comparison.stages:
        if stage.not_compared:
            remarks.append(f"Not compared: {stage.name}. {stage.not_compared}")
    return remarks
