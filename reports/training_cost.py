"""The record of two scripts trained to their end, and its words. Its JSON form is stored: add fields, remove none."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from .cost import Scoring
from .cost_words import TITLES, figure
from .result import Number, SideInfo
from .terminal import STYLES, Line, columns
from .training import Training, finding_lines
from .words import counted

FORMAT = 1


class SeededRun(Scoring, frozen=True, kw_only=True):
    """`value` is the mean over the seeds, `low` and `high` their range, and `difference` has Student's 95% interval."""

    values: list[Number]  # by seed
    undone: list[str] = []  # noqa: RUF012 - the ids of causes
    won_back: Number | None = None  # the share of B's drop


class TrainingCost(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", tag="training-cost"):
    format: int
    sides: Annotated[list[SideInfo], msgspec.Meta(min_length=2, max_length=2)]
    seeds: list[int]
    data: str
    examples: int
    runs: Annotated[list[SeededRun], msgspec.Meta(min_length=2)]  # A, B, and B with causes undone
    notes: list[str]
    comparison: Training

    @property
    def beyond_the_seeds(self) -> bool:
        """Whether B differs from A by more than the seeds' own spread."""
        change = self.runs[1].difference
        return change is not None and not float(change.low) <= 0 <= float(change.high)


def headline(cost: TrainingCost) -> str:
    a, b = cost.runs[:2]
    title, before, after = TITLES.get(a.metric or "", ""), figure(a.value, a.metric), figure(b.value, b.metric)
    if len(cost.seeds) == 1:
        return f"{title} is {before} with A and {after} with B; one seed cannot tell that from chance"
    if not cost.beyond_the_seeds:
        return f"{title} is {before} with A and {after} with B, which is within the seeds' own spread"
    verb = "falls" if float(b.value or 0) < float(a.value or 0) else "rises"
    return f"{title} {verb} from {before} to {after}, which is more than the seeds' own spread"


def table(cost: TrainingCost) -> list[list[str]]:
    """The headings, and a row for each run."""
    metric = cost.runs[0].metric
    rows = [["", f"{TITLES.get(metric or '', '')} (range of seeds)", "against A (95% interval)", "wins back"]]
    for k, run in enumerate(cost.runs):
        name = f"B  without {', '.join(run.undone)}" if run.undone else f"{'AB'[k > 0]}  {run.name}"
        value, low, high = (figure(one, metric) for one in (run.value, run.low, run.high))
        change = won_back = ""
        if run.difference:
            change = figure(run.difference.value, metric, "+")
        if run.difference and len(cost.seeds) > 1:
            change += f" ({figure(run.difference.low, metric, '+')} to {figure(run.difference.high, metric, '+')})"
        if run.won_back is not None and cost.beyond_the_seeds:
            won_back = f"{float(run.won_back):z.0%}".replace("-", "−")
        rows.append([name, f"{value} ({low} to {high})", change, won_back])
    return rows


def remarks(cost: TrainingCost) -> list[str]:
    trained = f"Each was trained with {counted(len(cost.seeds), 'seed')}"
    return [f"{trained}, and scored on {counted(cost.examples, 'example')} from {cost.data}.", *cost.notes]


def training_cost_lines(cost: TrainingCost) -> Iterator[Line]:
    comparison = cost.comparison
    yield [(comparison.headline.upper(), STYLES[comparison.verdict]), "  ", (headline(cost), "bold")]
    yield []
    yield from ([(text, "" if k else "dim")] for k, text in enumerate(columns(table(cost))))
    yield from finding_lines(comparison)
    yield []
    not_compared = [f"Not compared: {one.name}. {one.not_compared}" for one in comparison.stages if one.not_compared]
    yield from ([(f"  {remark}", "dim")] for remark in (*remarks(cost), *not_compared))
