"""`rnnparity impact`."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Argument, Option

from . import options as o

_Before = Annotated[
    str | None,
    Argument(metavar="A", help="What the model was built on: a name or file.py:function. Or the model itself."),
]
_After = Annotated[str | None, Argument(metavar="B", help="What replaces it.")]
_Metric = Annotated[str | None, Option("--metric", metavar="M", help="Two models: auc, accuracy or mse.")]
_Output = Annotated[str | None, Option("--output", metavar="NAME", help="Two models: the output to score.")]
_FirstClass = Annotated[
    int | None, Option("--first-class", metavar="N", help="Two models: the label of the first class, mostly 0 or 1.")
]
_Ignore = Annotated[
    list[str] | None, Option("--ignore", metavar="LABEL", help="Two models: a label that is not scored, or none.")
]
_Updates = Annotated[int | None, Option("--updates", metavar="N", help="Batches to train on (60 to 240 by default).")]
_Seeds = Annotated[int | None, Option("--seeds", metavar="N", help="Two training scripts: runs of each (3).")]


def impact(
    a: _Before = None,
    b: _After = None,
    data: o.Data = None,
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
    trust: o.Trust = False,
    json: o.Json = None,
    html: o.Html = None,
) -> None:
    """Measure what replacing A with B costs, and what the fixes win back.

    Two whole models are scored on --data; two training scripts are first run to their end. Through two cells, a small
    classifier is trained. With no sides, TF1's LSTMCell is replaced by a cuDNN layer that is fed batch-major data.
    With one side, it replaces the reference. The exit status is 0 whenever the cost was measured.
    """
    from ...cases.errors import UsageError
    from ...reports.cost import Cost
    from ...reports.cost_words import cost_lines
    from ...reports.impact import Impact
    from ...reports.impact_terminal import impact_lines
    from ...reports.outputs import ReportFiles
    from ...reports.result import Comparison
    from ...reports.terminal import comparison_lines, show
    from ..commands.impact.cells.study import STORY, study
    from ..commands.impact.metrics.task import Asked, ignored_labels
    from ..commands.impact.models.run import price
    from ..commands.training.learners import script_words
    from ..examining.examination import Progress
    from ..examining.so_far import SoFar
    from ..settings import Settings
    from .training import impact_of_scripts
    from .waiting import Lines, wait_for

    sides = STORY if a is None else ("reference", a) if b is None else (a, b)
    listed: dict[str, Any] = {"pins": pin, "bind": bind, "state": state, "padding": padding, "data": data}
    settings = Settings(cell, dtype, seed=seed, layout=layout, timeout=timeout, trust=trust, **listed)
    asked = Asked(metric, output, first_class, ignored_labels(ignore))
    if script_words(a) and script_words(b):
        unused: dict[str, object] = {"--cell": cell, "--dtype": dtype, "--updates": updates, "--layout": layout}
        unused |= {"--padding": padding, "--pin": pin, "--bind": bind, "--state": state}
        return impact_of_scripts(*sides, settings, seeds, asked, (json, html), unused)
    if seeds is not None:
        raise UsageError("--seeds is for two training scripts, such as original.py port.py.")
    files = ReportFiles(json, html, inputs=(*settings.data_files, *sides, *(side.rpartition(":")[0] for side in sides)))

    def work(progress: Progress, so_far: SoFar) -> Cost | Impact:
        if cost := None if cell or dtype or updates else price(*sides, asked, settings, progress, so_far):
            return cost
        if asked != Asked() or state:
            raise UsageError(
                "--metric, --output, --first-class, --ignore and --state are for two whole models, "
                "such as model.py:net model.onnx."
            )
        return study(*sides, replace(settings, data=None), settings.data, updates, progress, so_far)

    lines: dict[type, Lines] = {Cost: cost_lines, Impact: impact_lines, Comparison: comparison_lines}
    files.deliver(*wait_for(work, files, lambda record: lines[type(record)](record)))
    if html:
        show([[], [f"  Report: {html}"]])
