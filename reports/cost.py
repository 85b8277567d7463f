"""The record of two whole models on the user's data. Its JSON form is stored: add fields with defaults, remove none."""

from typing import Annotated

import msgspec

from .result import Comparison, Number, SideInfo

FORMAT = 1


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """A model's metric minus A's, with the 95% interval of a paired bootstrap."""

    value: Number
    low: Number
    high: Number


class Scoring(msgspec.Struct, frozen=True, kw_only=True):
    """One model. Without labels it has no metric."""

    name: str
    metric: str | None = None  # auc, accuracy or mse
    value: Number | None = None
    low: Number | None = None
    high: Number | None = None
    difference: Change | None = None  # none for A
    flipped: float | None = None  # the share of predictions that are not A's; none for a regression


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


class Cost(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", tag="cost"):
    format: int
    sides: Annotated[list[SideInfo], msgspec.Meta(min_length=2, max_length=2)]
    seed: int
    data: str
    examples: int
    batch: int
    output: str  # the one that was scored
    flip_rule: str
    runs: Annotated[list[Scoring], msgspec.Meta(min_length=2, max_length=3)]  # A, B, and B repaired if it can be
    moved: list[Moved]  # the furthest first
    repaired: list[str]  # the causes that were undone
    notes: list[str]
    comparison: Comparison
    reading: str = ""  # the output, the labels, the metric, and what was left out
    shifts: list[Shift] = []
