"""The record of a check of one model, and its words. Its JSON form is stored: add fields with defaults, remove none."""

from collections.abc import Iterator

import msgspec

from .result import Comparison, Section
from .shown import as_text
from .terminal import STYLES, Line, closing_lines, lead_lines, section_lines
from .words import tally, title


class Property(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    holds: bool | None
    reason: str = ""  # why it was not tested


class Check(Comparison, frozen=True, kw_only=True, tag="check"):
    """It has a section for each property that was tested."""

    properties: list[Property] = msgspec.field(default_factory=list)
    recurs_along: int | None = None  # an axis of the main input
    question: str = ""  # what the user has to say before the check can go on

    @property
    def headline(self) -> str:
        return {"equivalent": "consistent", "different": "inconsistent"}.get(self.verdict, self.verdict)

    def __str__(self) -> str:
        return as_text(self, ".check", "check_lines")

    def section_of(self, one: Property) -> Section | None:
        return next((section for section in self.sections if section.name == one.name), None)

    def recurrence(self) -> str:
        if self.recurs_along is None or not self.binding:
            return ""
        main = self.binding[0]
        found = f"It recurs along axis {self.recurs_along} of {main.names[0]}"
        return f"{found}." if self.question else f"{found} [{', '.join(map(str, main.shape))}]."

    def rows(self) -> Iterator[tuple[str, str, str, str]]:
        """For each property: its name, a verdict to colour it by, its state in a word, and the evidence."""
        for one in self.properties:
            if (section := self.section_of(one)) is None:
                yield one.name, "", "not tested", one.reason
                continue
            state = {True: "holds", False: "allowed" if section.allowed else "fails", None: section.verdict}[one.holds]
            yield one.name, section.verdict, state, tally(section) if section.cases_run else ""


def check_lines(result: Check) -> Iterator[Line]:
    yield [(result.headline.upper(), STYLES[result.verdict]), "  ", (title(result), "bold")]
    if recurrence := result.recurrence():
        yield [f"  {recurrence}"]
    if result.question and result.question not in result.open_questions:
        yield [f"  {result.question}"]
    yield from lead_lines(result)
    if result.properties:
        yield []
    for name, verdict, state, evidence in result.rows():
        yield [f"  {name:<21}", (f"{state:<13}" if evidence else state, STYLES.get(verdict, "dim")), evidence]
    for section in result.sections:
        yield from section_lines(section, name_side=False)
    yield from closing_lines(result)
