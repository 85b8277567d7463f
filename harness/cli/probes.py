"""`rnnparity probes write` and `rnnparity probes check`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from . import options as o
from .progress import progress_bar

app = typer.Typer(
    help="Test code that runs elsewhere, through plain files.", no_args_is_help=True, rich_markup_mode=None
)
Folder = Annotated[Path, Argument(metavar="DIR")]
_WITH = "Also test lengths, stacked, bidirectional or projection."
_WITHOUT = "Leave out state or final-state."


@app.command()
def write(
    folder: Folder,
    cell: Annotated[str, Option("--cell", metavar="C", help="lstm, gru, rnn-tanh or rnn-relu.")] = "lstm",
    dtype: o.Dtype = None,
    cases: o.Cases = 100,
    seed: o.Seed = 0,
    layout: Annotated[str, Option("--layout", metavar="L", help="Or batch-major.")] = "time-major",
    form: Annotated[str, Option("--form", metavar="F", help="Weights as torch, keras or onnx has them.")] = "torch",
    added: Annotated[list[str] | None, Option("--with", metavar="FEATURE", help=_WITH)] = None,
    dropped: Annotated[list[str] | None, Option("--without", metavar="FEATURE", help=_WITHOUT)] = None,
    pin: o.Pins = None,
    strict: o.Strict = False,
) -> None:
    """Write the cases and the diagnosis probes."""
    from ...reports.terminal import show
    from ..commands.probes.folder import write_probes
    from ..settings import Settings

    pins: Any = pin
    settings = Settings(cell, dtype, cases, seed, layout, pins, strict=strict)
    with progress_bar(f"writing {folder}"):
        count = write_probes(folder, settings, form, added or [], dropped or [])
    show(
        [
            [f"Wrote {count} probes to {folder}. Run 0000.in to {count - 1:04}.in in order, in one process."],
            [f"Write each answer beside its probe as NNNN.out, then run: rnnparity probes check {folder}"],
        ]
    )


@app.command()
def check(
    folder: Folder, allow: o.Allow = None, json: o.Json = None, html: o.Html = None, junit: o.Junit = None
) -> None:
    """Judge the answers: the same verdict, causes and reports as `compare`."""
    from ...reports.outputs import ReportFiles
    from ...reports.terminal import comparison_lines
    from ..commands.probes.answers import check_probes
    from .waiting import wait_for

    files = ReportFiles(json, html, junit)
    files.finish(*wait_for(lambda progress, _: check_probes(folder, allow or [], progress), files, comparison_lines))
