"""The record of two trainings compared, and its words. Its JSON form is stored: add fields, remove none."""

from collections.abc import Iterator

import msgspec

from .result import Cause, Comparison, Number, Verdict
from .shown import as_text
from .terminal import STYLES, Line, cause_lines, closing_lines
from .words import title


class StageResult(msgspec.Struct, frozen=True, kw_only=True):
    name: str  # data, parameters, start, forward, noise, loss, gradients, update or validation
    verdict: Verdict
    causes: list[str] = []  # their ids
    allowed: list[str] = []
    evidence: str = ""
    unexplained: str = ""
    not_compared: str = ""  # why, if the stage or a part of it was not
    not_covered: list[str] = []

    @property
    def state(self) -> str:
        if self.verdict == "equivalent":
            return "allowed" if self.allowed else "same"
        return "differs" if self.verdict == "different" else "not compared"

    @property
    def in_short(self) -> str:
        named = [*self.causes, *self.allowed, *(["unexplained"] if self.unexplained else [])]
        return " · ".join(filter(None, (", ".join(named), self.not_compared))) or self.evidence


class TensorPair(msgspec.Struct, frozen=True, kw_only=True):
    """Each list has A's and B's. Two biases that are added count as one tensor."""

    names: list[str]
    spreads: list[Number]  # the root mean square of the initial values
    starts: list[str]  # those values in words
    updates: list[Number] = []  # the root mean square of the change, over the first update or updates


class Training(Comparison, frozen=True, kw_only=True, tag="training"):
    """Its causes are ranked: the faults, and then the defaults that differ."""

    stages: list[StageResult] = msgspec.field(default_factory=list)
    faults: list[str] = msgspec.field(default_factory=list)  # the ids of the causes that are faults
    losses: list[list[Number]] = msgspec.field(default_factory=list)  # A's and B's, by update, each from A's weights
    tensors: list[TensorPair] = msgspec.field(default_factory=list)
    layers: list[str] = msgspec.field(default_factory=list)  # the lines of both lists, if they cannot be paired
    updates: int = 0  # that two scripts really made, and that were held against each other
    parts_at: int | None = None  # the first of them that differs, counted from 1
    ran_to_the_end: bool = False
    short_epochs: int = 0  # the number of epochs that were cut short
    smallest_seen: float | None = None  # of a pass: the share of a planted change in the gradients that was seen

    def __str__(self) -> str:
        return as_text(self, ".training", "training_lines")

    def ranked(self) -> Iterator[tuple[str, list[Cause]]]:
        """The causes under their headings."""
        groups = {
            "Faults: B computes something else": [one for one in self.causes if one.id in self.faults],
            "Defaults: B starts, or is tuned, otherwise": [one for one in self.causes if one.id not in self.faults],
        }
        return ((heading, causes) for heading, causes in groups.items() if causes)

    @property
    def extent(self) -> str:
        """How much ran, and what came of it, in a few sentences."""
        if not self.updates:
            return ""
        how_far = "to their end" if self.ran_to_the_end else "until rnnparity stopped them"
        sentences = [f"Both scripts trained {how_far}, and {_counted(self.updates, 'update')} compared."]
        if self.short_epochs:
            sentences.append(f"{_counted(self.short_epochs, 'epoch')} cut short.")
        if self.short_epochs or not self.ran_to_the_end:
            sentences.append("--steps all runs everything.")
        if self.parts_at:
            sentences.append(f"They part at update {self.parts_at:,}.")
        if self.smallest_seen:
            sentences.append(f"A change of {100 * self.smallest_seen:g}% in a recurrent gradient would have been seen.")
        return " ".join(sentences)

    @property
    def not_covered(self) -> list[str]:
        return [gap for stage in self.stages for gap in stage.not_covered]


def _counted(count: int, noun: str) -> str:
    return f"1 {noun} was" if count == 1 else f"{count:,} {noun}s were"


def training_lines(result: Training) -> Iterator[Line]:
    yield [(result.headline.upper(), STYLES[result.verdict]), "  ", (title(result), "bold"), " · training"]
    if result.stages:
        yield []
    for stage in result.stages:
        yield [f"  {stage.name:<12}", (f"{stage.state:<14}", STYLES[stage.verdict]), stage.in_short]
    if result.extent:
        yield from ([], [f"  {result.extent}"])
    yield from finding_lines(result)
    yield from closing_lines(result)
    if result.not_covered:
        yield from ([], [(f"  Not covered: {'; '.join(result.not_covered)}.", "dim")])


def finding_lines(result: Training) -> Iterator[Line]:
    for stage in result.stages:
        if stage.unexplained:
            yield []
            yield ["  ", ("unexplained", "bold cyan"), f"   {stage.unexplained}"]
    for heading, causes in result.ranked():
        yield from ([], [(f"  {heading}", "bold")], *cause_lines(causes, name_side=True))
    if result.allowed:
        yield from ([], *cause_lines(result.allowed, name_side=True, suffix=" (allowed)"))
    if result.layers:
        yield from ([], *([f"  {line}"] for line in result.layers))
