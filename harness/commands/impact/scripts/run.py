"""`impact` on two training scripts."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from .....cases.errors import UsageError
from .....implementations.data.reading import open_data
from .....reports.impact.scores import Difference
from .....reports.impact.scripts import SeededRun, TrainingCost
from .....reports.impact.summary import FORMAT
from .....reports.result import number
from ....examining.examination import Progress
from ....examining.so_far import SoFar
from ....settings import Settings
from ...training.findings import listed
from ...training.given_data import split_names
from ...training.run import examine
from ..metrics.scorer import score
from ..metrics.task import Asked
from .held_out import HeldOut
from .jobs import Job, Schedule
from .variants import Variant, variants

_SEEDS, _MOST_SEEDS = 3, 100
_STUDENT = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}  # for a 95% interval, by the degrees of freedom


def price_scripts(
    a: str,
    b: str,
    settings: Settings,
    seeds: int | None,
    asked: Asked,
    log: Callable[[str], None],
    progress: Progress,
    so_far: SoFar,
) -> TrainingCost:
    seeds = _SEEDS if seeds is None else seeds
    if not 1 <= seeds <= _MOST_SEEDS:
        raise UsageError(f"--seeds {seeds} is out of range: use a whole number from 1 to {_MOST_SEEDS}.")
    if settings.data is None:
        raise UsageError("Two training scripts are scored on held-out examples. Give inputs and labels with --data.")
    data = open_data(settings.data)
    inputs, labels = split_names(data)
    with ExitStack() as opened:
        examined = examine(a, b, replace(settings, data=None), None, progress, SoFar(), opened)
        held_out = HeldOut(data, examined.pair)
    so_far.knows(examined.record)
    chosen = variants(examined.findings, examined.pair.b.setup)
    numbers = [settings.seed + k for k in range(seeds)]
    jobs = [Job(variant, seed) for variant in chosen for seed in numbers]
    Schedule((a, b), settings, examined.pair, held_out, jobs, progress, log).run()

    scored_jobs = [job for job in jobs if not any(one.failure for one in jobs if one.variant is job.variant)]
    outputs = {str(k): job.outputs or {} for k, job in enumerate(scored_jobs)}
    scored = score(outputs, held_out.labels, held_out.real, asked, settings.seed)
    values = np.array([float(run.value or 0) for run in scored.runs]).reshape(-1, seeds)
    names = [side.name for side in examined.record.sides]
    kept = [job.variant for job in scored_jobs[::seeds]]
    runs = [_run(variant, names, row, values, scored.runs[0].metric) for variant, row in zip(kept, values)]
    notes = [scored.reading, data.use([*inputs, labels[0]]), *data.notes, *_troubles(jobs)]
    undone = {cause for variant in chosen for cause in variant.undone}
    if left := [cause.id for cause in examined.record.causes if cause.id not in undone]:
        notes.append(f"Not undone, since that needs a change to the script: {listed(left, len(left))}.")
    if any(cause.id == "different-data" for cause in examined.record.causes):
        notes.append("Both models were given the held-out examples as they are, however each script prepares its own.")
    return TrainingCost(
        format=FORMAT,
        sides=examined.record.sides,
        seeds=numbers,
        data=data.name,
        examples=len(held_out.labels),
        runs=runs,
        notes=notes,
        comparison=examined.record,
    ).settled()


def _run(variant: Variant, names: list[str], by_seed: np.ndarray, every: np.ndarray, metric: str | None) -> SeededRun:
    """`every` has a row for each run, of which the first two are A's and B's."""
    a, b = every[:2]
    difference = _difference(a, by_seed) if variant.side else None
    drop = a.mean() - b.mean()
    won_back = number((by_seed.mean() - b.mean()) / drop) if variant.undone and drop else None
    name = f"{names[1]} without {' and '.join(variant.undone)}" if variant.undone else names[variant.side]
    return SeededRun(
        name=name,
        metric=metric,
        value=number(by_seed.mean()),
        low=number(by_seed.min()),
        high=number(by_seed.max()),
        difference=difference,
        values=[number(value) for value in by_seed],
        undone=list(variant.undone),
        won_back=won_back,
    )


def _difference(a: np.ndarray, other: np.ndarray) -> Difference:
    """With Student's interval, from the spread of both runs' seeds. One seed has no spread, and so no bounds."""
    value, freedom = other.mean() - a.mean(), 2 * len(a) - 2
    half = math.inf
    if freedom:
        quantile = _STUDENT.get(freedom, 1.96 + 2.4 / freedom + 3.2 / freedom**2)
        half = quantile * math.sqrt((a.var(ddof=1) + other.var(ddof=1)) / len(a))
    return Difference(value=number(value), low=number(value - half), high=number(value + half))


def _troubles(jobs: list[Job]) -> list[str]:
    notes = []
    for job in jobs:
        if job.failure:
            notes.append(f"The run without {' and '.join(job.variant.undone)} failed: {job.failure}")
    return list(dict.fromkeys(notes))
