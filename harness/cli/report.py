"""`rnnparity report`."""

from pathlib import Path
from typing import Annotated

import typer

from .progress import progress_bar


def report(
    result: Annotated[Path, typer.Argument(metavar="RESULT.json", help="Written by --json.")],
    html: Annotated[Path, typer.Option("--html", metavar="F", help="The self-contained HTML report to write.")],
) -> None:
    """Turn the JSON result of compare, check, training, impact, matrix or gpu into an HTML report."""
    from ...reports.check import Check
    from ...reports.cost import Cost
    from ...reports.gpu import GpuRun
    from ...reports.impact import Impact
    from ...reports.matrix import Matrix
    from ...reports.outputs import ReportFiles
    from ...reports.result import FORMAT, Comparison
    from ...reports.stored import read_json
    from ...reports.training import Training
    from ...reports.training_cost import TrainingCost

    kinds = Comparison | Check | Cost | Impact | Matrix | GpuRun | Training | TrainingCost
    record = read_json(result, kinds, "a result of compare, check, training, impact, matrix or gpu", FORMAT)
    with progress_bar(f"writing {html}"):
        ReportFiles(html=html, inputs=(result,)).write(record)
