"""The report files that a command was asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import msgspec

from ..cases.errors import UsageError
from .files import check_writable, write_whole
from .gpu import GpuRun
from .impact.models import Cost
from .matrix import Matrix
from .result import EXIT_CODES, Comparison
from .stored import to_json
from .terminal import Line, show


@dataclass(frozen=True)
class ReportFiles:
    """Made before the long work, so that a path that cannot be written is refused at once."""

    json: Path | None = None
    html: Path | None = None
    junit: Path | None = None
    # What the command reads, which a slip of the hand must not overwrite.
    inputs: tuple[str | Path | None, ...] = ()

    def __post_init__(self) -> None:
        check_writable(self.json, self.html, self.junit)
        read = {Path(path).resolve() for path in self.inputs if path}
        for path in (self.json, self.html, self.junit):
            if path and path.resolve() in read:
                raise UsageError(f"{path} is an input of this command. Give the report another name.")

    def finish(self, record: Comparison | Matrix | GpuRun, lines: Iterable[Line]) -> NoReturn:
        self.deliver(record, lines)
        raise SystemExit(EXIT_CODES[record.verdict])

    def deliver(self, record: msgspec.Struct, lines: Iterable[Line]) -> None:
        """Write the files, and print the answer even if that fails."""
        try:
            self.write(record)
        finally:
            show(lines)

    def write(self, record: msgspec.Struct) -> None:
        if self.json:
            write_whole(self.json, to_json(record))
        if self.html:
            from .html.page import to_html

            write_whole(self.html, to_html(record))
        if self.junit and isinstance(record, Comparison | Matrix | Cost):
            from .junit import to_junit

            write_whole(self.junit, to_junit(record))
