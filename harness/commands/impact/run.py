"""`impact`, for the command line and for Python: choose the study that fits the two sides, and run it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....cases.errors import UsageError
from ....reports.impact.scores import ERROR_RATES
from ....reports.impact.summary import Study
from ...examining.examination import Progress, silent
from ...examining.so_far import SoFar
from ...opening.devices import for_pair
from ...settings import Settings
from ..training.learners import files_of, script_words
from .metrics.task import Asked
from .models.limits import Limits
from .models.run import price


@dataclass(frozen=True)
class Options:
    """The options that only `impact` has."""

    asked: Asked = field(default_factory=Asked)
    limits: Limits = field(default_factory=Limits)
    updates: int | None = None
    seeds: int | None = None
    log: Callable[[str], None] = lambda line: None  # is told of each script that has trained to its end


def run_impact(
    a: object, b: object, settings: Settings, options: Options, progress: Progress = silent, so_far: SoFar | None = None
) -> Study:
    """A study is imported only once it is chosen, since starting is much of a small run."""
    so_far, settings = so_far or SoFar(), for_pair((a, b), settings)
    if script_words(a) and script_words(b):
        from .scripts.run import price_scripts

        _refuse_limits(options.limits)
        _refuse_what_scripts_ignore(settings, options)
        return price_scripts(str(a), str(b), settings, options.seeds, options.asked, options.log, progress, so_far)
    if options.seeds is not None:
        raise UsageError("--seeds is for two training scripts, such as original.py port.py.")
    if not (settings.cell or settings.dtype or options.updates):
        cost = price(a, b, options.asked, settings, progress, so_far, options.limits)
        if cost is not None:
            return cost
    _refuse_limits(options.limits)
    if options.asked != Asked() or settings.state or settings.hop or settings.frame:
        raise UsageError(
            "--metric, --output, --first-class, --ignore, --state, --hop and --frame are for two whole models, "
            "such as model.py:net model.onnx."
        )
    from .cells.study import study

    return study(a, b, replace(settings, data=None), settings.data, options.updates, progress, so_far)


def files_read(a: str, b: str, settings: Settings) -> tuple[str | Path, ...]:
    """Return the files that a study may read, which no report may overwrite."""
    if script_words(a):
        return (*files_of(a), *files_of(b), *settings.data_files)
    return (a, b, a.rpartition(":")[0], b.rpartition(":")[0], *settings.data_files)


def _refuse_limits(limits: Limits) -> None:
    for name in limits.given():
        raise UsageError(
            f"--{name} is for two whole models with --data, such as float.onnx int8.onnx. "
            "To fail a build on cells use `rnnparity compare`, and on scripts `rnnparity training`."
        )


def _refuse_what_scripts_ignore(settings: Settings, options: Options) -> None:
    given = {
        "--cell": settings.cell,
        "--dtype": settings.dtype,
        "--updates": options.updates,
        "--layout": settings.layout,
        "--padding": settings.padding,
        "--pin": settings.pins,
        "--bind": settings.bind,
        "--state": settings.state,
        "--hop": settings.hop,
        "--frame": settings.frame,
        f"--metric {options.asked.metric}": options.asked.metric in ERROR_RATES,
    }
    for option, value in given.items():
        if value:
            raise UsageError(f"{option} is not for two training scripts, which run as they are. Leave it out.")
