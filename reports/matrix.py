"""The record of a matrix run, and its grid as text."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import msgspec

from ..cases.thresholds import THRESHOLD
from .result import Section, SideInfo, Verdict
from .terminal import STYLES, Line, section_lines
from .words import counted

FORMAT = 1
# known: it differs just as the baseline says. gone: the baseline lists a discrepancy that is no longer there.
Status: TypeAlias = Literal["equivalent", "known", "different", "gone", "inconclusive", "error"]
PASSING = ("equivalent", "known")


class Square(msgspec.Struct, frozen=True, kw_only=True):
    """One side against the reference, for one cell and dtype."""

    side: str
    cell: str
    dtype: str
    status: Status
    message: str = ""  # what the baseline has to say, or why the side could not run
    section: Section | None = None  # none if the side could not run

    @property
    def column(self) -> str:
        return f"{self.cell} {self.dtype}"


class Matrix(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", tag="matrix"):
    format: int
    verdict: Verdict  # equivalent if every square is equivalent or known
    seed: int
    cases_run: int
    sides: list[SideInfo]  # the rows, in order
    squares: list[Square]  # none where a side lacks the cell or the dtype
    threshold: float = THRESHOLD  # in envelopes
    notes: list[str] = []

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(square.column for square in self.squares))

    @property
    def headline(self) -> str:
        """Squares that are known to differ pass, but they are not equivalent."""
        known = any(square.status == "known" for square in self.squares)
        return "nothing new" if self.verdict == "equivalent" and known else self.verdict

    @property
    def summary(self) -> str:
        """For example "40 results: 38 equivalent, 2 known"."""
        statuses = [square.status for square in self.squares]
        parts = [f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses)]
        return f"{counted(len(statuses), 'result')}: {', '.join(parts)}"


def matrix_lines(matrix: Matrix) -> Iterator[Line]:
    styles = STYLES | {"equivalent": "green", "known": "cyan", "gone": "bold magenta"}
    yield [(matrix.headline.upper(), STYLES[matrix.verdict]), f"  matrix against the reference · {matrix.summary}"]
    first = max(len(side.name) for side in matrix.sides) + 2
    widths = {column: max(len(column), 12) + 2 for column in matrix.columns}
    yield []
    yield [" " * (first + 2), ("".join(f"{c:<{w}}" for c, w in widths.items()).rstrip(), "bold")]
    for side in matrix.sides:
        row = {square.column: square.status for square in matrix.squares if square.side == side.name}
        cells = [(f"{row.get(c, '-'):<{w}}", styles.get(row.get(c, ""), "dim")) for c, w in widths.items()]
        yield [f"  {side.name:<{first}}", *cells[:-1], (cells[-1][0].rstrip(), cells[-1][1])]
    failing = [square for square in matrix.squares if square.status not in PASSING]
    for name, message in dict.fromkeys((square.side, square.message) for square in failing if not square.section):
        yield []
        yield [(name, "bold"), f": {message}"]
    for square in failing:
        if square.section:
            yield []
            yield [(f"{square.side} · {square.column}", "bold"), f": {square.message or square.status}"]
            yield from section_lines(square.section, name_side=False)
    if matrix.notes:
        yield from ([], *([(f"  Note: {note}", "dim")] for note in matrix.notes))
