"""What every study has in common: the shared part of its record, its summary, and that summary as text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, TypeAlias

import msgspec

from ..devices import where_they_ran
from ..result import Comparison, SideInfo, Verdict
from ..shown import as_frame
from ..terminal import STYLES, Line, columns, plain
from .limits import Limit
from .scores import Scoring, figure, signed

FORMAT = 1
Table: TypeAlias = list[list[str]]  # the headings, and then the rows


@dataclass(frozen=True)
class Entry:
    """One place in the table of runs: a figure and its interval, or a heading and its remark."""

    text: str = ""
    detail: str = ""
    is_loss: bool = False

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


@dataclass(frozen=True)
class Row:
    """One run in the table of runs."""

    label: str
    score: Scoring
    won_back: Entry = field(default_factory=Entry)
    adds_a_fix: bool = False  # to the run in the row above


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a report says of a study, in the order in which it says it."""

    comparison: Comparison
    limits: Sequence[Limit] = ()
    headline: str
    leads: Sequence[str]
    rows: Sequence[Row]  # A's is the first
    bounds: str = "95% interval"  # what `low` and `high` of a score are
    key: str = ""  # how to read the table of runs, which only the page has room for
    tables: Sequence[Table] = ()
    findings: Sequence[Line]  # the comparison's causes, for the terminal
    remarks: Sequence[str]

    def answer(self) -> tuple[Verdict, str]:
        """Return the verdict whose colour the answer has, and its words. Limits come before the comparison."""
        if not self.limits:
            return self.comparison.verdict, self.comparison.headline
        if all(limit.met for limit in self.limits):
            return "equivalent", "within limits"
        return "different", "limit missed"

    def runs_table(self) -> list[list[Entry]]:
        """Return the headings, and then the entries of each row. Labels and empty columns are left out."""
        baseline = self.rows[0].score
        table = [[Entry(baseline.title, self.bounds), Entry("against A", "95% interval")]]
        table[0] += [Entry("flipped"), Entry("won back")]
        table.append([_metric(baseline), Entry(), Entry(), Entry()])
        for row in self.rows[1:]:
            table.append([_metric(row.score), _difference(row.score, baseline), _flipped(row.score), row.won_back])
        filled = [column for column in zip(*table) if any(entry.text for entry in column[1:])]
        return [[column[place] for column in filled] for place in range(len(table))]


def _metric(score: Scoring) -> Entry:
    if score.metric is None:
        return Entry()
    return Entry(score.shown, f"{figure(score.low, score.metric)} to {figure(score.high, score.metric)}")


def _difference(score: Scoring, baseline: Scoring) -> Entry:
    difference = score.difference
    if difference is None:
        return Entry()
    interval = f"{signed(difference.low, score.metric)} to {signed(difference.high, score.metric)}"
    if float(difference.low) == -math.inf:  # one seed has no spread
        interval = ""
    return Entry(signed(difference.value, score.metric), interval, score.is_worse_than(baseline))


def _flipped(score: Scoring) -> Entry:
    if score.flipped is None:
        return Entry()
    return Entry(f"{score.flipped:.1%}")


class Study(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    """The part of the record that all studies share."""

    format: int
    sides: Annotated[list[SideInfo], msgspec.Meta(min_length=2, max_length=2)]  # A, then B
    notes: list[str] = []

    def summary(self) -> Summary:
        raise NotImplementedError

    def __bool__(self) -> bool:
        """Only a study that has met its limits is true, so that `assert impact(a, b)` cannot pass by mistake."""
        return False

    def __str__(self) -> str:
        return plain(study_lines(self))

    def _repr_html_(self) -> str:
        return as_frame(self)


def study_lines(study: Study) -> Iterator[Line]:
    summary = study.summary()
    verdict, answer = summary.answer()
    yield [(answer.upper(), STYLES[verdict]), "  ", (summary.headline, "bold")]
    for limit in summary.limits:
        yield [(f"  {limit}", "green" if limit.met else "red")]
    for lead in filter(None, summary.leads):
        yield [f"  {lead}"]
    yield from _runs_lines(summary)
    for table in summary.tables:
        yield from _table_lines(table)
    yield from summary.findings
    yield []
    for remark in (*where_they_ran(study.sides), *summary.remarks):
        yield [(f"  {remark}", "dim")]


def _runs_lines(summary: Summary) -> Iterator[Line]:
    headings, *entries = summary.runs_table()
    table = [["", *map(str, headings)]]
    losses = []
    for row, figures in zip(summary.rows, entries):
        indent = "  " if row.adds_a_fix else ""
        table.append([indent + row.label, *map(str, figures)])
        losses.append(any(entry.is_loss for entry in figures))
    return _table_lines(table, losses)


def _table_lines(table: Table, losses: Sequence[bool] = ()) -> Iterator[Line]:
    """Show a table, unless it has only headings or labels. `losses` says which rows are red."""
    if len(table) == 1 or len(table[0]) == 1:
        return
    headings, *rows = columns(table)
    yield []
    yield [(headings, "dim")]
    for place, row in enumerate(rows):
        yield [(row, "red" if losses and losses[place] else "")]
