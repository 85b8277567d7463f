"""A serial line loses and garbles lines. Every later value would then be held against the wrong step."""

from collections import Counter
from collections.abc import Iterable, Iterator

from .lines import Line

_USUAL = 0.8  # the share of the lines that makes a rule


class Losses:
    """It watches the lines of one series as they are read."""

    def __init__(self) -> None:
        self._rises: Counter[int] = Counter()  # of the index, from one line to the next
        self._jump = ""  # the first that skips an index, in words
        self._counts: Counter[int] = Counter()  # of the numbers in a line
        self._first_lines: dict[int, int] = {}  # for each such count

    def watching(self, lines: Iterable[Line]) -> Iterator[Line]:
        before: Line | None = None
        for line in lines:
            if before is not None and line.number:  # the last line may be cut off, and a C array loses none
                self._add(before, line)
            yield line
            before = line

    def _add(self, line: Line, following: Line) -> None:
        count = sum(map(len, line.lists))
        self._counts[count] += 1
        self._first_lines.setdefault(count, line.number)
        index, next_index = _index_of(line), _index_of(following)
        if index is not None and next_index is not None:
            self._rises[min(max(next_index - index, 0), 2)] += 1
            if next_index > index + 1 and not self._jump:
                self._jump = f"line {following.number:,} has the index {next_index:,}, after {index:,}"

    def first(self, width: int) -> str:
        """Say where something is lost, if it is. A step of the model has `width` values."""
        if self._jump and self._rises[1] > _USUAL * self._counts.total():
            return self._jump
        for usual, lines in self._counts.most_common(1):
            others = {number: count for count, number in self._first_lines.items() if count != usual}
            is_one_step = usual == width + bool(self._rises)
            if others and is_one_step and lines > _USUAL * self._counts.total():
                number = min(others)
                return f"the count of numbers in line {number:,} is {others[number]}, and in most others {usual}"
        return ""


def _index_of(line: Line) -> int | None:
    """The one in brackets; or else a whole number that comes before all others."""
    if line.index is not None:
        return line.index
    first = line.lists[0][0]
    return int(first) if first.isdecimal() and len(first) < 19 and sum(map(len, line.lists)) > 1 else None
