"""`rnnparity training`, and `rnnparity impact` on two training scripts."""

import functools
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options as o

if TYPE_CHECKING:
    from ..commands.impact.metrics.task import Asked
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
    from ..commands.training.learners import files_of
    from ..commands.training.run import run_training
    from ..settings import Settings
    from .waiting import wait_for

    listed: dict[str, Any] = {"allow": allow, "python": python}
    settings = Settings(timeout=timeout, data=data, trust=trust, **listed)
    files = ReportFiles(json, html, junit, inputs=(*files_of(a), *files_of(b), *settings.data_files))
    files.finish(*wait_for(functools.partial(run_training, a, b, settings, steps), files, training_lines))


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
    from ...reports.terminal import Line
    from ...reports.training import Training, training_lines
    from ...reports.training_cost import TrainingCost, training_cost_lines
    from ...reports.words import printable
    from ..commands.impact.scripts.run import price_scripts
    from ..commands.training.learners import files_of
    from .waiting import wait_for

    for option, value in unused.items():
        if value:
            raise UsageError(f"{option} is not for two training scripts, which run as they are. Leave it out.")

    def log(line: str) -> None:
        """Where there is no bar."""
        if not sys.stderr.isatty():
            print(printable(line), file=sys.stderr, flush=True)

    def lines_of(record: TrainingCost | Training) -> Iterator[Line]:
        return training_lines(record) if isinstance(record, Training) else training_cost_lines(record)

    files = ReportFiles(*paths, inputs=(*files_of(a), *files_of(b), *settings.data_files))
    work = functools.partial(price_scripts, a, b, settings, seeds, asked, log)
    files.deliver(*wait_for(work, files, lines_of))
