"""The flow of an impact study: diagnose, train through each side, serve, fix, and score."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from .....cases.case import Case
from .....cases.errors import UsageError
from .....implementations.data.reading import open_data
from .....reports.impact.cells import DataSummary, Impact, Model
from .....reports.impact.summary import FORMAT
from .....reports.result import Comparison
from ....examining.examination import Progress, silent
from ....examining.so_far import SoFar
from ....opening.detection import is_model
from ....opening.opening import check_specs, open_side
from ....opening.padding import repadded
from ....opening.side import Side, told_apart
from ....opening.surveying import check_bound
from ....settings import Settings
from ...compare.cells import plan_cells
from ...compare.run import carry_out
from .attempts import Attempt, attempt_all
from .data import FEATURES, STEPS, Dataset, synthetic
from .plan import Plan, make_plan
from .repairs import plan_fixes
from .roles import assign_roles
from .scoring import score
from .user_data import read_dataset

STORY = "tf1-cell:forget_bias=1", "cudnn-model:feed=batch-major"
MAX_UPDATES = 100_000
_DIAGNOSIS_CASES = 30
_PINNABLE = ("hidden", "layers", "batch", "steps", "input")
_FEW_HELD_OUT = 30


def study(
    a: object,
    b: object,
    settings: Settings,
    source: object = None,
    updates: int | None = None,
    progress: Progress = silent,
    so_far: SoFar | None = None,
) -> Impact:
    """What replacing A with B costs, on the data that `source` gives, or on generated data."""
    _check_request((a, b), settings, updates)
    stream, pins = np.random.RandomState(settings.seed), settings.pins
    if source is None:
        name, data = "synthetic", synthetic(stream, pins.get("steps", STEPS), pins.get("input", FEATURES))
    else:
        given = open_data(source)
        name, data = given.name, read_dataset(given, settings.padding)
    _check_sizes(data, settings)
    with contextlib.ExitStack() as stack, threadpool_limits(1), np.errstate(all="ignore"):
        sides = told_apart([stack.enter_context(open_side(spec, settings)) for spec in (a, b)])
        check_bound(sides, settings)
        if unfit := [side.label for side in sides if side.surveyed and not _can_be_trained(side)]:
            raise UsageError(
                f"{unfit[0]} is an instance, or returns only its last step. "
                "Name a class or a function that returns every step."
            )
        shared = [cell for cell in sides[0].support if cell in sides[1].support]
        cell = settings.cell or ("lstm" if "lstm" in shared or not shared else shared[0])
        brief = replace(settings, cell=cell, cases=_DIAGNOSIS_CASES)

        def compare(pair: Sequence[Side]) -> Comparison:
            return carry_out(plan_cells(pair, brief), brief, progress)

        comparison = compare(sides)
        if so_far:
            so_far.knows(comparison)
        sides = [repadded(side, ("right",)) for side in sides]
        roles = assign_roles(sides, cell, comparison, compare)
        modelled = any(side.argument.partition(":")[0] == "cudnn-model" for side in sides)
        notes = ["cudnn-model is a CPU model of cuDNN's interface, not cuDNN."] if modelled else []
        infos = [roles.a.info(), roles.b.info()]
        plan = make_plan(sides, cell, comparison.causes + roles.shared, data, settings, updates, stream)
        shape = plan.classifier.shape
        fixes = plan_fixes(comparison.causes, roles.b, shape)
        attempts = attempt_all(plan, roles, fixes, progress)
        runs = score(attempts, plan.held_out.labels, stream)
    return Impact(
        format=FORMAT,
        sides=infos,
        seed=settings.seed,
        data=DataSummary(
            name=name,
            synthetic=source is None,
            sequences=len(data),
            held_out=len(plan.held_out),
            positives=int(data.labels.sum()),
            shortest=int(data.lengths.min()),
            longest=int(data.lengths.max()),
            features=shape.input,
        ),
        model=Model(
            cell=cell,
            dtype=shape.dtype,
            hidden=shape.hidden,
            layers=shape.layers,
            batch=shape.batch,
            updates=len(plan.batches),
        ),
        runs=runs,
        fixes=fixes,
        notes=[*notes, *roles.notes, *data.notes, *_caveats(plan, attempts, runs[0].low)],
        comparison=comparison,
    )


def _check_request(specs: Sequence[object], settings: Settings, updates: int | None) -> None:
    for spec in specs:
        if is_model(spec):
            raise UsageError(
                f"{spec} is a trained model. To score it, name two models that can run, such as model.py:net and an "
                "export, with --data and without --cell, --dtype or --updates. For weights, use `rnnparity compare`."
            )
    # --padding may describe only the data.
    check_specs(specs, replace(settings, padding=None))
    if updates is not None and not 1 <= updates <= MAX_UPDATES:
        raise UsageError(f"--updates {updates} is out of range: use a whole number from 1 to {MAX_UPDATES:,}.")
    if others := [name for name in settings.pins if name not in _PINNABLE]:
        raise UsageError(f"impact cannot pin {others[0]}. It can pin {', '.join(_PINNABLE)}.")


def _can_be_trained(side: Side) -> bool:
    return not (side.surveyed and side.surveyed.sizes) and all("y" in one.outputs for one in side.support.values())


def _check_sizes(data: Dataset, settings: Settings) -> None:
    for name, size in zip(("steps", "input"), data.x.shape[1:]):
        if settings.pins.get(name, size) != size:
            raise UsageError(f"--pin {name}={settings.pins[name]} disagrees with x, which has {size}. Drop the pin.")
    try:
        Case(steps=data.x.shape[1], input=data.x.shape[2])
    except UsageError as error:
        raise UsageError(f"x of shape {data.x.shape} is too large: {error}") from None


def _caveats(plan: Plan, attempts: list[Attempt], baseline_low: float) -> Iterator[str]:
    if baseline_low <= 0.5:
        yield "The baseline is no better than chance, so there is little for B to lose. Try more data or --updates."
    if (rarer := min(plan.held_out.labels.sum(), (~plan.held_out.labels).sum())) < _FEW_HELD_OUT:
        yield f"Only {rarer} held-out sequences are of the rarer class, so the intervals are rough."
    for attempt in attempts:
        if attempt.model.skipped:
            yield f"{attempt.name}: {attempt.model.skipped:,} updates were skipped for gradients that were not finite."
        if broken := np.count_nonzero(~np.isfinite(attempt.model.logits)):
            yield f"{attempt.name}: {broken:,} predictions were NaN or infinite, and count as 0.5."
