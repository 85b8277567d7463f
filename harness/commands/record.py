"""`record`: store what a side computes, so that the file can be a side where the framework is not."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ...cases.case import GIVEN, Case
from ...cases.dtypes import Array
from ...cases.errors import Unavailable, UsageError
from ...cases.models.inputs import BATCH, STEPS, Axes
from ...cases.problem import Gradient, Outputs
from ...cases.thresholds import FINE_SHAKE, RUNS
from ...cases.values import build
from ...implementations.programs.calling import Request
from ...implementations.programs.precision import Shake
from ...reports.files import check_replaceable, replacing
from ...reports.result import Resolution
from ...reports.words import counted, resolved
from ..binding.binding import Binding, bind
from ..binding.first_call import sizes_for_all
from ..binding.probe import Obstacle
from ..binding.readings import outputs_of
from ..examining.assurance import why_a_is_noisy
from ..examining.examination import Progress, silent
from ..examining.selection import cases_of
from ..explaining.models.symptoms import is_causal
from ..judging.models.judge import is_for_gradients
from ..opening import recording as stored
from ..opening.kinds import can_run_whole
from ..opening.opening import open_side
from ..opening.replaying import as_recorded
from ..running.models.calls import run_model
from ..running.models.controls import changed_control
from ..running.models.trial import ModelTrial
from ..running.tally import Tally
from ..settings import Settings
from .compare.cells import plan_cells
from .compare.printed import open_whole

_MOST_STEPS_IN_ALL_ROWS = 600  # of a generated case, which keeps the file small enough to commit


@dataclass(frozen=True)
class Recorded:
    """What `record` has written."""

    path: Path
    side: str
    cases: int
    resolution: Resolution | None = None

    def __str__(self) -> str:
        size = f"{self.path.stat().st_size / 1000:,.0f} kB"
        text = f"Recorded {counted(self.cases, 'case')} of {self.side} in {self.path} ({size})."
        return f"{text} {resolved(self.resolution)}" if self.resolution else text


def record(spec: object, path: Path, settings: Settings, force: bool = False, progress: Progress = silent) -> Recorded:
    """Raises `UsageError`, or `Unavailable` if the side cannot run. No file is then written."""
    check_replaceable(path, force)
    read = [*settings.data_files, *(Path(name) for name in (str(spec), str(spec).rpartition(":")[0]) if name)]
    if path.exists() and any(os.path.exists(file) and path.samefile(file) for file in read):
        raise UsageError(f"{path} is read by this command. Choose another name for the recording.")
    if stored.split_recording(spec):
        raise UsageError(f"{spec} is a recording already. Name the model, and then the file to write.")
    with ExitStack() as opened, replacing(path) as draft, threadpool_limits(1), np.errstate(all="ignore"):
        progress("reading", 0, 0)
        write = _write_model if can_run_whole(spec, settings.data is not None) else _write_cells
        return replace(write(spec, stored.Writer(draft), settings, opened, progress), path=path)


def _write_cells(
    spec: object, writer: stored.Writer, settings: Settings, opened: ExitStack, progress: Progress
) -> Recorded:
    side, count = opened.enter_context(open_side(spec, settings)), 0
    for trial in plan_cells([side, open_side("reference")], settings).trials:
        small = (case for case in cases_of(trial, settings) if case.steps * case.batch <= _MOST_STEPS_IN_ALL_ROWS)
        for case in dict.fromkeys(replace(case, twice=False) for case in small):
            reply = side.run(build(case, gradients=trial.space.support.gradients))
            if reply.failure:
                raise Unavailable(f"{side.label} {reply.failure.text.rstrip('.')}, on case {case.id}.")
            wide = "float64" if case.dtype == "float64" else "float32"
            writer.add(side.label, case.id, {name: array.astype(wide) for name, array in reply.outputs.items()})
            progress(trial.name, count := count + 1, 0)
    writer.finish(stored.About(format=stored.FORMAT, sides={side.label: side.runner.introduction().about}))
    return Recorded(Path(), side.label, count)


def _write_model(
    spec: object, writer: stored.Writer, settings: Settings, opened: ExitStack, progress: Progress
) -> Recorded:
    side = open_whole(spec, settings, opened)
    binding = bind([side, side], settings)
    if isinstance(binding, Obstacle):
        raise UsageError(binding.reason)
    trial = binding.trial.judging(wide=False, picks=((), ())).limited(any_frame=False)
    side = trial.sides[0]
    if reason := why_a_is_noisy(trial):
        raise Unavailable(reason.partition(" Or add --allow")[0])
    shakes, tally, cases = _shakes(trial), Tally(trial), []
    for case in _cases(trial, settings):
        outcome = run_model(trial.forward(), case)
        if outcome.failures:
            raise Unavailable(f"{side.label} {outcome.failures[0].text.rstrip('.')}, on case {case.id}.")
        if outcome.status == "agreed" or case.regime == GIVEN:
            tally.add(outcome)
            writer.add(side.label, case.id, _evidence(trial, case, shakes))
            cases.append(case.id)
        progress("recording", len(cases), 0)
    if not tally.agreeing:
        raise Unavailable(f"No case of {side.label} could be judged. Give examples of its inputs with --data FILE.")
    resolution = changed_control(trial, tally.agreeing, tally.sight, weights_match=False)
    model = _described(binding, writer, cases, shakes, None if resolution.is_blind else resolution.resolution)
    about = side.info().versions | {"device": side.info().device}
    writer.finish(stored.About(format=stored.FORMAT, sides={side.label: about}, models={side.label: model}))
    return Recorded(Path(), side.label, len(cases), model.resolution)


def _cases(trial: ModelTrial, settings: Settings) -> Iterator[Case]:
    """All of the user's data, and then the generated cases that are small."""
    on_data = [case for case in trial.leading if case.regime == GIVEN]
    generated = trial.generated(4 * settings.cases, settings.seed)
    plain = (trial.adapted(replace(case, twice=False, resized=False)) for case in generated if not case.along)
    example = trial.limits.example["steps"] * trial.limits.example["batch"]
    small = (case for case in plain if case.steps * case.batch <= max(_MOST_STEPS_IN_ALL_ROWS, 4 * example))
    return itertools.chain(on_data, itertools.islice(dict.fromkeys(small), settings.cases))


def _shakes(trial: ModelTrial) -> list[Shake]:
    """Those that the judge may ask for: twins, finer ones, twins in int8, and nudges of the inputs."""
    has_weights, few = trial.sides[0].description.weight_bytes > 0, range(RUNS // 4)
    return [
        *(Shake(seed) for seed in range(RUNS)),
        *(Shake(seed, inputs=not has_weights, times=FINE_SHAKE) for seed in few),
        *(Shake(seed, "int8") for seed in range(RUNS // 2)),
        *(Shake(seed, weights=frozenset()) for seed in few),
        *(Shake(0, weights=frozenset(), offset=sign) for sign in (1, -1) if trial.judged.gradients),
    ]


def _evidence(trial: ModelTrial, case: Case, shakes: list[Shake]) -> Outputs:
    side, calling, problem = trial.sides[0], trial.callings[0], trial.recipe.build(case)
    names = {reading.label: stored.OUTPUT + reading.name for reading in calling.readings}
    gradients: dict[str, str] = {Gradient.of(feed.source): stored.GRADIENT + feed.name for feed in calling.feeds}

    def results(shake: Shake | None, with_gradients: bool) -> Outputs:
        outputs = side.run(Request("run", calling, problem, gradients=with_gradients, shake=shake)).outputs
        named = {(gradients if isinstance(label, Gradient) else names).get(label): a for label, a in outputs.items()}
        return {name: a.astype(np.float32) if a.dtype.kind == "V" else a for name, a in named.items() if name}

    plain = results(None, trial.judged.gradients and is_for_gradients(case)) or results(None, False)
    twins = [results(shake, any(name.startswith(stored.GRADIENT) for name in plain)) for shake in shakes]
    arrays = {stored.INPUT + feed.name: problem.values[feed.source] for feed in calling.feeds}
    arrays = {
        name: a.astype(np.float32) if a.dtype == np.float64 and trial.space.dtype != "float64" else a
        for name, a in arrays.items()
    }
    for name, array in plain.items():
        fitting = [twin[name] if name in twin and twin[name].shape == array.shape else array for twin in twins]
        kind = np.result_type(array, np.float32)
        arrays[stored.TWINS + name] = np.nan_to_num(np.subtract(fitting, array, dtype=kind), nan=0.0)
    return arrays | plain | {stored.LENGTHS: problem.lengths}


def _described(
    binding: Binding, writer: stored.Writer, cases: list[str], shakes: list[Shake], resolution: Resolution | None
) -> stored.RecordedModel:
    """This also writes the example, and the sizes of the outputs."""
    trial, arrangement = binding.trial, binding.arrangement
    side, calling, description = trial.sides[0], trial.callings[0], trial.sides[0].description
    sizes = sizes_for_all(arrangement)
    problem = arrangement.problem(0, *sizes)
    is_free = {
        STEPS: not (arrangement.fixed_steps(0) or STEPS in trial.space.pins),
        BATCH: BATCH not in trial.space.pins,
    }

    def tensor(name: str, values: Array, in_a_call: Axes, axes: Axes) -> stored.RecordedTensor:
        roles = {in_a_call.time: STEPS, in_a_call.batch: BATCH}
        shape = [roles[axis] if is_free.get(roles.get(axis, "")) else size for axis, size in enumerate(values.shape)]
        return stored.RecordedTensor(name=name, dtype=values.dtype.name, shape=shape, time=axes.time, batch=axes.batch)

    inputs, given = [], {each.name: each for each in problem.inputs}
    for feed in calling.feeds:
        values, axes = feed.placed(problem.values[feed.source]), given[feed.source].axes
        writer.add(side.label, stored.EXAMPLE, {stored.INPUT + feed.name: values})
        inputs.append(tensor(feed.name, values, feed.own(axes), axes))
    outputs = outputs_of(arrangement, 0, sizes)
    writer.add(side.label, stored.EXAMPLE, {stored.OUTPUT + each.name: each.values for each in outputs})
    names, extremes = {reading.label: reading.name for reading in calling.readings}, trial.scales.extremes()
    for kind, scales in {"usual": trial.scales.usual, **vars(extremes)}.items():
        writer.add(side.label, stored.SCALES, {f"{kind}/{names[n]}": a for n, a in scales.items() if n in names})
    layouts = {Axes(1, 0): "batch-major", Axes(0, 1): "time-major"}
    return stored.RecordedModel(
        inputs=inputs,
        outputs=[tensor(each.name, each.values, each.axes, each.axes) for each in outputs],
        cases=cases,
        shakes=list(map(as_recorded, shakes)),
        layout=layouts.get(arrangement.layout),
        frame=problem.inputs[0].axes.to_front(problem.values[problem.inputs[0].name])[0, 0].size * arrangement.by_calls,
        ordered=description.ordered,
        holds_state=description.holds_state,
        bidirectional=description.bidirectional,
        causal=bool(calling.frame or is_causal(trial, 0)),
        precision=description.precision,
        calibrated=description.calibrated,
        weight_bytes=description.weight_bytes,
        never_finite=sorted(trial.scales.never_finite),
        resolution=resolution,
    )
