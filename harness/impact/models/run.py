"""`impact` for two whole models: compare them, mend B if that can be done, and score them all on the user's data."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....cases.errors import Unavailable, UsageError, one_of
from ....implementations.layers.mending import NoEdit
from ....implementations.loading.reading import split_selection
from ....implementations.programs.program import Unloadable
from ....reports.cost import FORMAT, Change, Cost, Moved, Scoring
from ....reports.result import Comparison, number
from ...binding.binding import Binding, bind
from ...binding.probe import Obstacle
from ...pipeline import carry_out
from ...planning.models import plan_bound
from ...planning.routes import with_layers_beside
from ...repair import mended_copy
from ...running.examination import Progress, silent
from ...settings import Settings
from ...sides.kinds import Opened, can_run_whole
from ...sides.naming import is_function
from ...sides.programs import open_program
from ...sides.side import Side, told_apart
from ..auc import bootstrap
from .examples import DataFile, open_data
from .metrics import METRICS
from .scoring import Scored, Scores, score_all

_DIAGNOSIS_CASES = 30
_MOVED = 5


def price(
    a: str, b: str, path: Path | None, metric: str | None, settings: Settings, progress: Progress = silent
) -> Cost | None:
    """Nothing if the sides are not two whole models."""
    if not (can_run_whole(a, False) and can_run_whole(b, False)):
        return None
    metric = metric and one_of("metric", metric.lower(), METRICS)
    with ExitStack() as opened, np.errstate(all="ignore"):
        progress("reading", 0, 0)
        try:
            sides = told_apart([opened.enter_context(open_program(spec, settings)) for spec in (a, b)])
            infos = [side.info() for side in sides]
        except Unloadable as reason:
            if is_function(a) or is_function(b):
                return None  # a cell, as only importing it could tell
            raise UsageError(str(reason)) from None
        if path is None:
            raise UsageError("Two models are scored on your own examples. Add --data F.npz, with inputs and `labels`.")
        folder = Path(opened.enter_context(tempfile.TemporaryDirectory()))
        data, binding = _bound(open_data(path, folder / "data", settings.padding or "right"), sides, settings)
        if metric and not data.labels:
            raise UsageError(f"--metric {metric} needs an array named labels; {path} has {', '.join(data.files)}.")
        brief = replace(settings, cases=_DIAGNOSIS_CASES, data=data.sample(), padding=None)
        started = [Opened(spec, "program", side) for spec, side in zip((a, b), sides)]
        plan = with_layers_beside(plan_bound(binding, replace(brief, data=path)), started, brief, opened)
        comparison = carry_out(plan, brief, progress)
        models, names = list(zip(sides, binding.trial.callings)), [side.label for side in sides]
        draft, repaired, notes = folder / split_selection(b)[0].name, list[str](), list[str]()
        if data.classes:
            listed = ", ".join(f"{text} = {k}" for k, text in enumerate(data.classes[:_MOVED]))
            notes.append(f"The labels are text, and were numbered in sorted order: {listed}.")
        if comparison.verdict == "different" and not is_function(b):
            try:
                repaired = list(dict.fromkeys(cause.id for cause in mended_copy(a, b, draft, brief, progress).causes))
            except (NoEdit, UsageError, Unavailable):
                notes.append(f"`rnnparity repair` cannot make {b} match {a}, so no gain from that is shown.")
        if repaired:
            models.append((opened.enter_context(open_program(str(draft), settings)), models[1][1]))
            names.append(f"{sides[1].label}, repaired")
        scored = score_all(data, binding, models, metric, progress)
    progress("resampling", 0, 0)
    return Cost(
        format=FORMAT,
        sides=infos,
        seed=settings.seed,
        data=str(path),
        examples=len(data),
        batch=scored.batch,
        output=scored.head.name,
        flip_rule=scored.head.rule() if _predicts(scored) else "",
        runs=_runs(scored, names, settings.seed),
        moved=_moved(scored.models[1]),
        repaired=repaired,
        notes=[*notes, *_caveats(scored, names, comparison)],
        comparison=comparison,
    )


def _bound(data: DataFile, sides: Sequence[Side], settings: Settings) -> tuple[DataFile, Binding]:
    """Binding needs only a few examples, but which axis holds them is known only once the models are bound."""
    refusals = []
    for axis in data.likely_axes(settings.layout):
        along = replace(data, axis=axis)
        try:
            binding = bind(sides, replace(settings, data=along.sample()))
        except UsageError as error:
            refusals.append(str(error))
            continue
        if isinstance(binding, Obstacle):
            refusals.append(binding.reason)
            continue
        recipe = binding.trial.recipe
        if unfilled := [one.name for one in recipe.inputs if one.role != "state" and one.name not in binding.sources]:
            raise UsageError(f"{data.path} has no array for the input {unfilled[0]}. Save it under that name.")
        if binding.arrangement.layout.batch == axis:
            return along, binding
    raise UsageError(
        refusals[0] if refusals else f"No axis of the inputs in {data.path} is the models' batch. Add --layout."
    )


def _predicts(scored: Scored) -> bool:
    return scored.task is None or scored.task.metric != "mse"


def _runs(scored: Scored, names: list[str], seed: int) -> list[Scoring]:
    counts = np.concatenate(scored.counts)
    flipped = [float(np.concatenate(one.flips).sum() / max(counts.sum(), 1)) for one in scored.models]
    runs = [Scoring(name=name, flipped=share if _predicts(scored) else None) for name, share in zip(names, flipped)]
    if (task := scored.task) is None:
        return runs
    positives = np.concatenate(scored.positives)
    if task.metric == "auc" and len(set(positives)) == 1:
        raise UsageError("The labels have one class only. Give examples of both.")
    metrics = [task.weighted(np.concatenate(one.score), counts, positives) for one in scored.models]
    values = [metric(np.ones(len(counts))) for metric in metrics]
    resampled = bootstrap(metrics, positives, np.random.RandomState(seed))
    for k, run in enumerate(runs):
        low, high = map(number, np.percentile(resampled[k], (2.5, 97.5)))
        least, most = map(number, np.percentile(resampled[k] - resampled[0], (2.5, 97.5)))
        change = Change(value=number(values[k] - values[0]), low=least, high=most) if k else None
        runs[k] = Scoring(
            name=run.name,
            metric=task.metric,
            value=number(values[k]),
            low=low,
            high=high,
            difference=change,
            flipped=run.flipped,
        )
    return runs


def _moved(scores: Scores) -> list[Moved]:
    moves, values, flips = (np.concatenate(arrays) for arrays in (scores.move, scores.values, scores.flips))
    largest = np.argsort(-np.nan_to_num(moves, nan=np.inf), kind="stable")[:_MOVED]
    return [
        Moved(example=int(k), a=number(values[k, 0]), b=number(values[k, 1]), flipped=bool(flips[k]))
        for k in largest
        if moves[k] != 0
    ]


def _caveats(scored: Scored, names: list[str], comparison: Comparison) -> list[str]:
    notes = [
        f"{name} returned NaN or infinity for {one.broken:,} examples."
        for name, one in zip(names, scored.models)
        if one.broken
    ]
    if any(cause.id in ("axes-swapped", "batch-leak") for cause in comparison.causes):
        notes.append("Examples affect each other, so the figures depend on their order and on --pin batch.")
    return notes
