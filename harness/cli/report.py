"""`rnnparity report`."""

import functools
import operator
from pathlib import Path
from typing import Annotated

import typer

from .progress import progress_bar


def report(
    result: Annotated[Path, typer.Argument(metavar="RESULT.json", help="Written by --json.")],
    html: Annotated[Path, typer.Option("--html", metavar="F", help="The self-contained HTML report to write.")],
) -> None:
    """Turn the JSON result of compare, check, training, impact, matrix or gpu into an HTML report."""
    from ...reports.kinds import KINDS
    from ...reports.outputs import ReportFiles
    from ...reports.result import FORMAT
    from ...reports.stored import read_json

    any_kind = functools.reduce(operator.or_, KINDS)
    record = read_json(result, any_kind, "a result of compare, check, training, impact, matrix or gpu", FORMAT)
    with progress_bar(f"writing {html}"):
        ReportFiles(html=html, inputs=(result,)).write(record)
