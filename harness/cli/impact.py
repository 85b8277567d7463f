"""`rnnparity impact`."""

import functools
import sys
from typing import Annotated, Any

from typer import Argument, Option

from . import options as o

_Before = Annotated[
    str | None,
    Argument(metavar="A", help="What the model was built on: a name or file.py:function. Or the model itself."),
]
_After = Annotated[str | None, Argument(metavar="B", help="What replaces it.")]
_Metric = Annotated[
    str | None, Option("--metric", metavar="M", help="Two models: auc, accuracy, mse, wer, cer or ter.")
]
_Output = Annotated[str | None, Option("--output", metavar="NAME", help="Two models: the output to score.")]
_FirstClass = Annotated[
    int | None, Option("--first-class", metavar="N", help="Two models: the label of the first class, mostly 0 or 1.")
]
_Ignore = Annotated[
    list[str] | None, Option("--ignore", metavar="LABEL", help="Two models: a label that is not scored, or none.")
]
_Updates = Annotated[int | None, Option("--updates", metavar="N", help="Batches to train on (60 to 240 by default).")]
_Seeds = Annotated[int | None, Option("--seeds", metavar="N", help="Two training scripts: runs of each (3).")]
_MaxDrop = Annotated[float | None, Option("--max-drop", metavar="D", help="Two models: fail if the metric loses more.")]
_MaxFlipped = Annotated[
    float | None, Option("--max-flipped", metavar="S", help="Two models: fail if a larger share of predictions flips.")
]
_MinCosine = Annotated[
    float | None, Option("--min-cosine", metavar="C", help="Two models: fail if any example has a lower cosine.")
]
_MinSnr = Annotated[
    float | None, Option("--min-snr", metavar="DB", help="Two models: fail if any example has a lower SNR.")
]


def impact(
    a: _Before = None,
    b: _After = None,
    data: o.Data = None,
    max_drop: _MaxDrop = None,
    max_flipped: _MaxFlipped = None,
    min_cosine: _MinCosine = None,
    min_snr: _MinSnr = None,
    cell: o.Cell = None,
    dtype: o.Dtype = None,
    updates: _Updates = None,
    seeds: _Seeds = None,
    seed: o.Seed = 0,
    layout: o.Layout = None,
    padding: o.Padding = None,
    pin: o.Pins = None,
    timeout: o.Timeout = None,
    metric: _Metric = None,
    output: _Output = None,
    first_class: _FirstClass = None,
    ignore: _Ignore = None,
    bind: o.Bind = None,
    state: o.State = None,
    hop: o.Hop = None,
    frame: o.Frame = None,
    trust: o.Trust = False,
    json: o.Json = None,
    html: o.Html = None,
    junit: o.Junit = None,
) -> None:
    """Measure what replacing A with B costs, and what the fixes win back.

    Two whole models are scored on --data; two training scripts are first run to their end. Through two cells, a small
    classifier is trained. With no sides, TF1's LSTMCell is replaced by a cuDNN layer that is fed batch-major data.
    With one side, it replaces the reference. The exit status is 1 if a limit is missed, and otherwise 0 whenever the
    cost was measured.
    """
    from ...cases.errors import UsageError
    from ...reports.kinds import lines_of
    from ...reports.outputs import ReportFiles
    from ...reports.terminal import show
    from ..commands.impact.metrics.task import Asked, ignored_labels
    from ..commands.impact.models.limits import Limits
    from ..commands.impact.run import Options, files_read, run_impact
    from ..settings import Settings
    from .waiting import wait_for

    if a is None:
        from ..commands.impact.cells.study import STORY

        a, b = STORY
    elif b is None:
        a, b = "reference", a
    listed: dict[str, Any] = {"pins": pin, "bind": bind, "state": state, "padding": padding, "data": data}
    settings = Settings(
        cell, dtype, seed=seed, layout=layout, timeout=timeout, trust=trust, hop=hop, frame=frame, **listed
    )
    limits = Limits(max_drop, max_flipped, min_cosine, min_snr)
    if junit and not limits.given():
        raise UsageError("--junit writes a test for each limit, and there is none. Add one, such as --max-drop 0.005.")
    options = Options(Asked(metric, output, first_class, ignored_labels(ignore)), limits, updates, seeds, _log)
    files = ReportFiles(json, html, junit, inputs=files_read(a, b, settings))
    study, lines = wait_for(functools.partial(run_impact, a, b, settings, options), files, lines_of)
    files.deliver(study, lines)
    if html:
        show([[], [f"  Report: {html}"]])
    if limits.given() and not study:
        raise SystemExit(1)


def _log(line: str) -> None:
    """Say how far the work has come, where there is no progress bar."""
    if not sys.stderr.isatty():
        print(line, file=sys.stderr, flush=True)
