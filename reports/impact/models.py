"""The study of two whole models, which are scored on the user's data."""

from typing import Annotated

import msgspec

from ..result import Comparison, Number
from ..terminal import Line, section_lines
from ..words import counted, output, tally
from .decoding import Decoding
from .limits import Limit
from .scores import Scoring, change, figure, no_change
from .summary import Row, Study, Summary, Table

_MEASURES = {"cosine": ("cosine", ".6g", ""), "snr": ("SNR", ".1f", " dB")}  # the title, the digits and the unit


class Moved(msgspec.Struct, frozen=True, kw_only=True):
    """An example, with the value of its output that differs most."""

    example: int
    a: Number
    b: Number
    flipped: bool
    name: str = ""  # of its file, if it has one of its own


class Shift(msgspec.Struct, frozen=True, kw_only=True):
    """How far one output of B lies from A's, over all its values."""

    output: str
    mean: Number  # of the distance
    largest: Number
    correlation: float | None  # none if either side is constant
    # Over the examples: the cosine, if the output looks like an embedding, or the SNR, if it looks like sound.
    measure: str = ""
    median: Number | None = None
    lowest: Number | None = None

    def closeness(self) -> str:
        """Say the measure, as in "a median SNR of 41.2 dB, and 30.5 dB at worst"."""
        if self.measure not in _MEASURES:
            return ""
        title, digits, unit = _MEASURES[self.measure]
        median, lowest = float(self.median or 0), float(self.lowest or 0)
        return f"a median {title} of {median:{digits}}{unit}, and {lowest:{digits}}{unit} at worst"


class Cost(Study, frozen=True, kw_only=True, tag="cost"):
    seed: int
    data: str
    examples: int
    batch: int
    output: str  # the one that was scored
    flip_rule: str
    runs: Annotated[list[Scoring], msgspec.Meta(min_length=2, max_length=3)]  # A, B, and B repaired if it can be
    moved: list[Moved]  # the furthest first
    repaired: list[str]  # the causes that were undone
    comparison: Comparison
    reading: str = ""  # the output, the labels, the metric, and what was left out
    shifts: list[Shift] = msgspec.field(default_factory=list)
    limits: list[Limit] = msgspec.field(default_factory=list)
    decoding: Decoding | None = None  # if the output holds decoded sequences

    def __bool__(self) -> bool:
        return bool(self.limits) and all(limit.met for limit in self.limits)

    def summary(self) -> Summary:
        findings: list[Line] = []
        for section in self.comparison.sections:
            findings += section_lines(section, name_side=True)
        return Summary(
            comparison=self.comparison,
            limits=self.limits,
            headline=_headline(self),
            leads=[self.reading, *_closeness(self), _recovery(self)],
            rows=[Row(f"{letter}  {run.name}", run) for letter, run in zip("ABB", self.runs)],
            key="Intervals come from a paired bootstrap of the examples." if self.runs[0].metric else "",
            tables=[*(limit.worst_table() for limit in self.limits), _shifts(self), _moved(self), *_decoded(self)],
            findings=findings,
            remarks=_remarks(self),
        )


def _headline(cost: Cost) -> str:
    a, b = cost.runs[:2]
    if b.differs_from(a):
        return f"{change(a, b)} when B replaces A"
    if a.metric:
        return no_change(a, b, None if cost.comparison.equivalent else b.flipped)
    if cost.decoding:
        return str(cost.decoding)
    for shift in cost.shifts:
        if shift.output == cost.output and shift.closeness():
            return f"With B, {output(shift.output)} has {shift.closeness()}"
        if shift.output == cost.output:
            mean, largest = figure(shift.mean), figure(shift.largest)
            return f"With B, {output(shift.output)} shifts by {mean} on average, and by {largest} at most"
    return f"With B, {b.flipped or 0:.1%} of predictions flip"


def _closeness(cost: Cost) -> list[str]:
    """Say the cosine or SNR of each output for which the headline does not."""
    sentences = [f"{cost.decoding}."] if cost.decoding and cost.runs[0].metric else []
    for shift in cost.shifts:
        if shift.closeness() and (cost.runs[0].metric or shift.output != cost.output):
            sentences.append(f"With B, {output(shift.output)} has {shift.closeness()}.")
    return sentences


def _recovery(cost: Cost) -> str:
    if not cost.repaired:
        return ""
    repaired = cost.runs[-1]
    gain = f"B reaches {repaired.shown}" if repaired.metric else f"{repaired.flipped or 0:.1%} of predictions flip"
    return f"With {', '.join(cost.repaired)} undone by rnnparity repair, {gain}."


def _shifts(cost: Cost) -> Table:
    table = [["B against A", "mean shift", "largest shift", "correlation"]]
    for shift in cost.shifts:
        correlation = "none" if shift.correlation is None else f"{shift.correlation:.6f}".replace("-", "−")
        table.append([output(shift.output), figure(shift.mean), figure(shift.largest), correlation])
    return table


def _moved(cost: Cost) -> Table:
    table = [["moved most", f"{output(cost.output)} in A", "in B"]]
    for moved in cost.moved:
        table.append([moved.name or f"example {moved.example}", figure(moved.a), figure(moved.b)])
    return table


def _decoded(cost: Cost) -> list[Table]:
    return [cost.decoding.table(), cost.decoding.ties_table()] if cost.decoding else []


def _remarks(cost: Cost) -> list[str]:
    remarks = [f"{counted(cost.examples, 'example')} from {cost.data}, in batches of {cost.batch:,}."]
    if cost.flip_rule:
        remarks[0] += f" A prediction flips when {cost.flip_rule}."
    if not cost.runs[0].metric:
        remarks.append("For a metric, add labels to the data, or --data labels=FILE.")
    remarks += cost.notes
    if cost.limits:
        remarks.append(f"The limits alone decide. The verdict of the comparison is {cost.comparison.headline}.")
    if cost.comparison.sections:
        remarks.append(f"In the comparison, {tally(cost.comparison.sections[0])}.")
    return remarks
