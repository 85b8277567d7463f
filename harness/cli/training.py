"""`rnnparity training`."""

import functools
from typing import Annotated, Any

from typer import Argument, Option

from . import options as o

_Original = Annotated[
    str,
    Argument(
        metavar="A",
        help='The original: train.py, "train.py --lr 0.1" or a notebook; a compiled Keras model; or file.py:name, '
        "which returns (model, loss, optimizer).",
    ),
]
_Timeout = Annotated[
    float | None,
    Option("--timeout", metavar="S", help="Seconds that a script may take from one update to the next (300)."),
]
_Steps = Annotated[
    str | None,
    Option("--steps", metavar="N", help="Updates to compare, or all (up to 300, with long epochs cut)."),
]


def training(
    a: _Original,
    b: Annotated[str, Argument(metavar="B", help="The port.")],
    steps: _Steps = None,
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

    Scripts really train, as they are, and long ones are stopped early. What they save goes to a scratch folder.
    """
    from ...reports.kinds import lines_of
    from ...reports.outputs import ReportFiles
    from ..commands.training.learners import files_of
    from ..commands.training.run import run_training
    from ..settings import Settings
    from .waiting import wait_for

    listed: dict[str, Any] = {"allow": allow, "python": python}
    settings = Settings(timeout=timeout, data=data, trust=trust, **listed)
    files = ReportFiles(json, html, junit, inputs=(*files_of(a), *files_of(b), *settings.data_files))
    files.finish(*wait_for(functools.partial(run_training, a, b, settings, steps), files, lines_of))
