"""`rnnparity training`, and `rnnparity impact` on two training scripts."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options as o
from .progress import progress_bar

if TYPE_CHECKING:
    from ..impact.metrics.task import Asked
    from ..settings import Settings

_Original = Annotated[
    str,
    Argument(
        metavar="A",
        help='The original: train.py or "train.py --lr 0.1"; a compiled Keras model; or file.py:name, which returns '
        "(model, loss, optimizer).",
    ),
]
_Timeout = Annotated[
    float | None, Option("--timeout", metavar="S", help="Seconds in which a script must make its first updates (300).")
]


def training(
    a: _Original,
    b: Annotated[str, Argument(metavar="B", help="The port.")],
    steps: Annotated[int, Option("--steps", metavar="N", help="Updates to make from the same start.")] = 5,
    data: o.Data = None,
    allow: o.Allow = None,
    timeout: _Timeout = None,
    trust: o.Trust = False,
    python: o.Python = None,
    json: o.Json = None,
    html: o.Html = None,
    junit: o.Junit = None,
) -> None:
    """Say why a port trains otherwise than its original.

    Scripts run as they are, and are stopped early. What they save goes to a scratch folder.
    """
    from ...reports.outputs import ReportFiles
    from ...reports.training import training_lines
    from ..settings import Settings
    from ..training.learners import files_of
    from ..training.run import run_training

    listed: dict[str, Any] = {"allow": allow, "python": python}
    settings = Settings(timeout=timeout, data=data, trust=trust, **listed)
    files = ReportFiles(json, html, junit, inputs=(*files_of(a), *files_of(b), *settings.data_files))
    with progress_bar() as progress:
        result = run_training(a, b, settings, steps, progress)
    files.finish(result, training_lines(result))


def impact_of_scripts(
    a: str,
    b: str,
    settings: "Settings",
    seeds: int | None,
    asked: "Asked",
    paths: tuple[Path | None, Path | None],
    unused: Mapping[str, object],
) -> None:
    """`unused` are the options that mean nothing here, by their names."""
    from ...cases.errors import UsageError
    from ...reports.outputs import ReportFiles
    from ...reports.terminal import show
    from ...reports.training_cost import training_cost_lines
    from ...reports.words import printable
    from ..impact.scripts.run import price_scripts
    from ..training.learners import files_of

    for option, value in unused.items():
        if value:
            raise UsageError(f"{option} is not for two training scripts, which run as they are. Leave it out.")

    def log(line: str) -> None:
        """Where there is no bar."""
        if not sys.stderr.isatty():
            print(printable(line), file=sys.stderr, flush=True)

    files = ReportFiles(*paths, inputs=(*files_of(a), *files_of(b), *settings.data_files))
    with progress_bar() as progress:
        record = price_scripts(a, b, settings, seeds, asked, progress, log)
    try:
        files.write(record)
    finally:
        show(training_cost_lines(record))
