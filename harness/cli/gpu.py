"""`rnnparity gpu`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .earlier import GPU_FILES
from .progress import progress_bar

_JSON, _HTML, _RECORD = (Path(GPU_FILES[option]) for option in ("--json", "--html", "--record"))


def gpu(
    budget: Annotated[float, Option("--budget", metavar="S", help="Seconds after which it stops.")] = 480,
    json: Annotated[Path, Option("--json", metavar="F", help="The result, as it grows.")] = _JSON,
    html: Annotated[Path, Option("--html", metavar="F", help="The report, likewise.")] = _HTML,
    record: Annotated[Path, Option("--record", metavar="F.npz", help="Outputs of small cases.")] = _RECORD,
    rehearse: Annotated[bool, Option("--rehearse", help="Take the same steps with adapters for a CPU.")] = False,
) -> None:
    """Run everything that needs a GPU and can run here, the most valuable first."""
    from ...reports.files import check_writable
    from ...reports.gpu import gpu_lines
    from ...reports.outputs import ReportFiles
    from ..commands.gpu.run import run_gpu

    check_writable(json, html, record)
    files = ReportFiles(json, html)
    with progress_bar() as progress:
        result = run_gpu(budget, record, rehearse, files.write, progress)
    files.finish(result, gpu_lines(result))
