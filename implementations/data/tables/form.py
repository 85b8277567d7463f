"""The form of a table in text: its header, where its data starts, and which of its columns hold numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....cases.errors import UsageError
from ..names import meaning_of
from .cells import is_fraction, is_missing, stands_for_number
from .columns import is_id, is_text
from .rows import SAMPLE_ROWS, Row, read_rows, separator_of


@dataclass(frozen=True)
class Form:
    path: Path
    separator: str
    width: int
    numeric: tuple[int, ...]  # the columns that hold numbers
    titles: tuple[str, ...]  # empty if there is no header
    last_line_above: int  # the data is below this line
    skipped: tuple[int, ...]  # the lines above the data that are not its header
    notes: tuple[str, ...]


def form_of(path: Path) -> Form:
    separator = separator_of(path)
    sample, comments = _first_rows(path, separator)
    if not sample:
        raise no_rows(path)
    lower = sample[len(sample) // 2 :]  # below any titles
    width = Counter(len(row.cells) for row in lower).most_common(1)[0][0]
    numeric = _numeric_columns(path, separator, lower, width)
    numeric = tuple(column for column in numeric if not _is_column_of_text(sample, column))
    start = _start_of_data(sample, width, numeric)
    if start == len(sample):
        raise no_rows(path)
    above = sample[:start]
    comments = [row for row in comments if row.line < sample[start].line]
    header = _header(above, comments, width, separator)
    notes: tuple[str, ...] = ()
    if header is None:
        _check_no_header_is_short(path, above, width)
        notes = _notes_on_counting_row(path, sample[start:])
        header = Row(0, [])
        if above and width > 1:  # empty rows below a title only set it apart
            above += [Row(line, []) for line in range(above[-1].line + 1, sample[start].line)]
    last_line_above = max(row.line for row in (header, *above))
    skipped = sorted({row.line for row in above + comments if row.line <= last_line_above} - {header.line})
    titles = tuple(cell.strip() for cell in header.cells)
    return Form(path, separator, width, numeric, titles, last_line_above, tuple(skipped), notes)


def no_rows(path: Path) -> UsageError:
    return UsageError(
        f"{path} has no rows of data. A header is none, and neither is a line that starts with #. Save it again."
    )


def _first_rows(path: Path, separator: str) -> tuple[list[Row], list[Row]]:
    """Return the first rows that hold something, and the comments among them."""
    sample, comments = [], []
    for row in read_rows(path, separator):
        if row.is_comment:
            comments.append(row)
        elif not row.is_empty:
            sample.append(row)
        if len(sample) == SAMPLE_ROWS:
            break
    return sample, comments


def _numeric_columns(path: Path, separator: str, sample: list[Row], width: int) -> tuple[int, ...]:
    numeric, blank = set(), set()
    for column in range(width):
        cells = [row.cells[column] for row in sample if len(row.cells) == width]
        if any(map(stands_for_number, cells)):
            numeric.add(column)
        elif all(map(is_missing, cells)):
            blank.add(column)
    if blank:  # their values may come later
        for row in read_rows(path, separator):
            if len(row.cells) == width and not row.is_comment:
                numeric.update(column for column in blank if stands_for_number(row.cells[column]))
            if blank <= numeric:
                break
    return tuple(sorted(numeric))


def _is_column_of_text(sample: list[Row], column: int) -> bool:
    """Under a title such as `word`, a number among words is a word too."""
    title, *cells = [row.cells[column] for row in sample if column < len(row.cells)]
    return is_text(title) and not all(stands_for_number(cell) or is_missing(cell) for cell in cells)


def _start_of_data(sample: list[Row], width: int, numeric: Sequence[int]) -> int:
    """Count the rows above the data: titles, the header, and a row of units."""
    if not numeric:
        return _start_of_text(sample, width)
    start = 0
    while start < len(sample) and not _has_numbers(sample[start], width, numeric):
        start += 1
    if start == len(sample):
        return start
    is_below_header = any(_could_be_header(row, width) for row in sample[:start])
    if not is_below_header and _has_numbers_as_titles(sample[start], sample[start + 1 :]):
        return start + 1
    while start and _has_only_missing_numbers(sample[start - 1], width, numeric):
        start -= 1
    return start


def _start_of_text(sample: list[Row], width: int) -> int:
    """Where all is text, only a usual title tells a header from a row."""
    for place, row in enumerate(sample):
        if len(row.cells) == width and any(_is_usual_title(cell) or is_text(cell) for cell in row.cells):
            return place + 1
        if len(row.cells) == width and all(row.cells):
            return place
    return 0


def _has_numbers(row: Row, width: int, numeric: Sequence[int]) -> bool:
    if len(row.cells) != width:
        return all(map(stands_for_number, filter(None, row.cells)))
    return any(stands_for_number(row.cells[column]) for column in numeric)


def _has_only_missing_numbers(row: Row, width: int, numeric: Sequence[int]) -> bool:
    return len(row.cells) == width and all(is_missing(row.cells[column]) for column in numeric)


def _is_usual_title(cell: str) -> bool:
    """A single letter, such as y, may just as well be a value."""
    title = cell.strip()
    return len(title) > 1 and (meaning_of(title) == "labels" or is_id(title))


def _has_numbers_as_titles(row: Row, below: list[Row]) -> bool:
    """Recognise a header such as `id,400,410`, or the `,0,1` that pandas writes beside its index."""
    values = set()
    for other in below:
        values.update(other.cells)
    if any(_is_usual_title(cell) and cell not in values for cell in row.cells):
        return True
    if row.cells[0] == "":
        return _counts_up(row.cells[1:])
    return len(row.cells) > 2 and meaning_of(row.cells[-1]) == "labels" and _counts_up(row.cells[:-1])


def _counts_up(cells: list[str]) -> bool:
    titles = [cell.strip() for cell in cells if cell.strip()]
    return bool(titles) and titles == [str(number) for number in range(len(titles))]


def _could_be_header(row: Row, width: int) -> bool:
    return len(row.cells) == width and 2 * sum(map(bool, row.cells)) >= width


def _header(above: list[Row], comments: list[Row], width: int, separator: str) -> Row | None:
    """Choose the row that has a usual title, or else the fullest. numpy.savetxt writes its header as a comment."""
    candidates = list(above)
    for row in reversed(comments):
        cells = [row.cells[0].lstrip("# "), *row.cells[1:]]
        if separator == " " and not cells[0]:
            del cells[0]
        if not any(map(stands_for_number, cells)):
            candidates.append(Row(row.line, cells))

    def merit(row: Row) -> tuple[bool, bool, int]:
        return any(map(_is_usual_title, row.cells)), row in above, sum(map(bool, row.cells))

    return max((row for row in candidates if _could_be_header(row, width)), key=merit, default=None)


def _check_no_header_is_short(path: Path, above: list[Row], width: int) -> None:
    if above and len(above[-1].cells) == width - 1 and all(above[-1].cells):
        raise UsageError(
            f"Line {above[-1].line} of {path} has {width - 1} titles, and the rows have {width} cells. Give each "
            "column a title, or remove that line. If a comma is the decimal mark, save the table with decimal points."
        )


def _notes_on_counting_row(path: Path, rows: list[Row]) -> tuple[str, ...]:
    """pandas heads columns that have no names with 0, 1, 2 and so on, which may also be a row of data."""
    first = rows[0]
    if not _counts_up(first.cells):
        return ()
    has_fractions = False
    for row in rows[1:]:
        has_fractions |= any(map(is_fraction, row.cells))
    # Labels and short rows of whole numbers often start so by chance.
    if len(first.cells) <= 2 and not has_fractions:
        return (f"Line {first.line} of {path} was read as data, though pandas writes such a header.",)
    raise UsageError(
        f"Line {first.line} of {path} counts up from 0, so it may be data, or the header that pandas gives to columns "
        "without names. If it is a header, remove it (header=False). If it is data, put a line of titles above it."
    )
