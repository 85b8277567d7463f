"""While a command works: a progress bar, the verdict as soon as it is known, and a report after Ctrl-C."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

from ...reports.outputs import ReportFiles
from ...reports.terminal import Line, show
from ..examining.examination import Progress
from ..examining.so_far import SoFar
from .progress import bar_erased, progress_bar, say

Record = TypeVar("Record")
Lines: TypeAlias = Callable[[Any], Iterable[Line]]  # of a record; the first holds the verdict


def wait_for(
    work: Callable[[Progress, SoFar], Record],
    files: ReportFiles,
    lines_of: Lines,
    allow: Iterable[str] = (),
    tells_of_the_data: bool = False,
) -> tuple[Record, list[Line]]:
    """The record, and those of its lines that are not printed yet."""
    printed: list[Line] = []

    def tell_at_once(record: object) -> None:
        printed.append(next(iter(lines_of(record))))
        with bar_erased():
            show(printed)

    def left_of(record: object) -> list[Line]:
        first, *rest = lines_of(record)
        return rest if first in printed else [first, *rest]

    so_far = SoFar(tell_at_once, may_be_allowed=bool(allow), on_news=say if tells_of_the_data else None)
    try:
        with progress_bar() as progress:
            record = work(progress, so_far)
    except KeyboardInterrupt:
        if (known := so_far.record()) is not None:
            files.deliver(known, left_of(known))
        raise
    return record, left_of(record)
