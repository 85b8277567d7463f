"""Which numbers of a text may be a model's outputs. A first pass finds the choices, and a second reads one."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ....cases.dtypes import Array
from .lines import Line, lines_in

_MOST_PATTERNS = 1000
_MOST_COLUMNS = 64  # of a list, that are looked at one by one
_FEWEST_COUNTED = 4  # lines, before a column passes for a counter or a clock
_BLOCK = 2**16
_SAMPLE = 1000  # numbers of a block, whose digits are counted
_TOKEN = re.compile(r"[-+]?(\d*)\.?(\d*)(?:[eE]([-+]?\d+))?")


@dataclass
class Column:
    """The numbers in one place of one pattern."""

    count: int = 0
    last: float = -math.inf
    first: float = 0.0
    rises: bool = True  # it never falls
    gaps: set[float] = field(default_factory=set)  # the first few different steps from one number to the next
    has_fractions: bool = False

    def add(self, token: str) -> None:
        self.has_fractions = self.has_fractions or not token.lstrip("+-").isdecimal()
        if self.rises:
            value = float(token)
            self.rises = value >= self.last
            if not self.count:
                self.first = value
            elif len(self.gaps) < _FEWEST_COUNTED:
                self.gaps.add(float(f"{value - self.last:.3g}"))
            self.last = value
        self.count += 1

    @property
    def is_counter(self) -> bool:
        """An index or a clock never falls, and has whole numbers or even steps."""
        is_even = len(self.gaps) < _FEWEST_COUNTED or not self.has_fractions
        return self.rises and is_even and self.count >= _FEWEST_COUNTED and self.last > self.first


@dataclass
class _Pattern:
    lines: int = 0
    counts: list[int] = field(default_factory=list)  # of the numbers in each list, over all lines
    columns: list[list[Column]] = field(default_factory=list)

    def add(self, line: Line) -> None:
        if not self.lines:
            self.counts, self.columns = [0] * len(line.lists), [[] for _ in line.lists]
        self.lines += 1
        for place, numbers in enumerate(line.lists):
            self.counts[place] += len(numbers)
            columns = self.columns[place]
            columns += [Column() for _ in range(min(len(numbers), _MOST_COLUMNS) - len(columns))]
            for column, token in zip(columns, numbers):
                column.add(token)


@dataclass(frozen=True)
class Series:
    """Some of the numbers of each line that has a pattern."""

    name: str  # as it follows the file's name and a colon
    words: str  # for the report
    pattern: tuple[str, ...]
    parts: tuple[tuple[int, slice], ...]  # which list, and which of its numbers
    count: int
    in_a_line: int  # 0 if that varies
    has_fractions: bool
    is_whole_list: bool = True


def series_in(path: Path) -> list[Series]:
    """Every list without the counters at its ends; each column of such a list; and all the lists of a line together."""
    patterns: dict[tuple[str, ...], _Pattern] = {}
    for line in lines_in(path):
        if line.pattern in patterns or len(patterns) < _MOST_PATTERNS:
            patterns.setdefault(line.pattern, _Pattern()).add(line)
    found: list[Series] = []
    for pattern, seen in patterns.items():
        lists = [series for place in range(len(pattern)) for series in _of_list(pattern, seen, place)]
        whole = [series for series in lists if series.is_whole_list and series.in_a_line]
        whole = [series for series in whole if series.has_fractions] or whole
        if len(whole) > 1:
            name, parts = "+".join(series.name for series in whole), sum((series.parts for series in whole), ())
            count, in_a_line = sum(series.count for series in whole), sum(series.in_a_line for series in whole)
            words = " and ".join(series.words for series in whole)
            found.append(Series(name, words, pattern, parts, count, in_a_line, whole[0].has_fractions, False))
        found += lists
    return found


def _of_list(pattern: tuple[str, ...], seen: _Pattern, place: int) -> Iterator[Series]:
    label, columns, count = pattern[place], seen.columns[place], seen.counts[place]
    word = (re.findall(r"[^\W\d]\w*", label) or re.findall(r"[^\W\d]\w*", " ".join(pattern[:place])) or [""])[-1]
    after = f' after "{label[-30:]}"' if label else ""
    is_even = count % seen.lines == 0 and columns[-1].count == seen.lines
    skipped = next((k for k, column in enumerate(columns) if not column.is_counter), len(columns))
    if skipped == len(columns):
        return
    stop = None
    # Classes in sorted order never fall either, so a last column is a counter only if it always rises.
    while is_even and len(columns) == count // seen.lines and columns[-1].is_counter and 0 not in columns[-1].gaps:
        count, columns = count - seen.lines, columns[:-1]
        stop = len(columns)
    count -= sum(column.count for column in columns[:skipped])
    has_fractions = any(column.has_fractions for column in columns[skipped:])
    words = f"the numbers{after}" if not skipped else f"the numbers{after} from column {skipped + 1} on"
    words += f" up to column {stop}" if stop else ""
    parts = ((place, slice(skipped, stop)),)
    yield Series(word or "all", words, pattern, parts, count, count // seen.lines * is_even, has_fractions)
    for k in range(skipped, len(columns)) if is_even and len(columns) > skipped + 1 else ():
        parts = ((place, slice(k, k + 1)),)
        name, words = f"{word}{'.' * bool(word)}{k + 1}", f"column {k + 1}{after}"
        yield Series(name, words, pattern, parts, seen.lines, 1, columns[k].has_fractions, False)


@dataclass
class Digits:
    """How a series was printed. Trailing zeros may have been left out, so the longest numbers tell."""

    decimals: int = -400
    significant: int = 1

    def add(self, token: str) -> None:
        if token and (parts := _TOKEN.fullmatch(token)):
            self.decimals = max(self.decimals, len(parts[2]) - int(parts[3] or 0))
            self.significant = max(self.significant, len((parts[1] + parts[2]).lstrip("0")))

    def steps(self, values: Array) -> Array:
        """That of each value's last digit."""
        with np.errstate(all="ignore"):
            relative = 10.0 ** (np.floor(np.log10(np.abs(values))) - self.significant + 1)
        return np.asarray(np.fmax(np.nan_to_num(relative, posinf=0), 10.0 ** -max(self.decimals, -300)))


def values_of(lines: Iterable[Line], series: Series, digits: Digits) -> Iterator[Array]:
    """In blocks, from the lines that have its pattern. `digits` learns how they were printed."""
    block: list[str] = []
    for line in lines:
        block += [token for place, columns in series.parts for token in line.lists[place][columns]]
        if len(block) >= _BLOCK:
            yield _parsed(block, digits)
            block = []
    yield _parsed(block, digits)


def _parsed(tokens: list[str], digits: Digits) -> Array:
    for token in (*tokens[:: 1 + len(tokens) // _SAMPLE], max(tokens, key=len, default="")):
        digits.add(token)
    return np.array(tokens, np.float64)
