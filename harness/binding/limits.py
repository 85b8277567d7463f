"""The sizes that whole models take, and the cases that hold the user's data."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...cases.case import GIVEN, MODEL, Case
from ...cases.errors import UsageError
from ...cases.models.inputs import BATCH, STEPS
from ...cases.models.recipe import Run
from ..judging.failure import Failure
from ..running.models.limits import Limits
from ..running.models.trial import ModelTrial
from .arrangement import Arrangement
from .first_call import Sizes

_VALUES_AT_ONCE = 1_000_000
_ROWS_AT_ONCE = 256
_LARGEST_OTHER_SIZE = 4096
_USUAL_SIZES = {STEPS: 33, BATCH: 6}


def with_limits(trial: ModelTrial, arrangement: Arrangement, of_example: Sizes, sizes: Sizes) -> ModelTrial:
    """An axis is pinned if a signature fixes it, or if every other size is rejected. The trials start at `sizes`."""
    (steps, batch), frame = sizes, trial.recipe.frame
    whole = [k for k, calling in enumerate(trial.callings) if not calling.frame]
    fixed = {"steps": max((arrangement.fixed_steps(k) for k in whole), default=0), "batch": arrangement.fixed_batch}
    pins, smallest = {}, {}
    largest: dict[str, int] = {}
    multiple: dict[str, int] = {}
    for name, size in (("batch", batch), ("steps", steps)):
        if fixed[name]:
            pins[name] = fixed[name] // (frame if name == "steps" else 1)
        elif name == "batch" or (whole and frame == 1):
            axis = _Axis(trial, arrangement, sizes, name)
            if not (step := axis.step()):
                pins[name] = size
            else:
                smallest[name] = axis.smallest(step)
                multiple |= {name: step} if step > 1 else {}
                largest |= axis.largest(step)
    for name, size in pins.items():
        if trial.space.pins.get(name, size) != size:
            raise UsageError(
                f"--pin {name}={trial.space.pins[name]} cannot be: a side takes only {size}. Drop the pin."
            )
    for name, (least, most) in _declared_bounds(trial).items():
        smallest[name], largest[name] = max(least, smallest.get(name, 1)), min(most, largest.get(name, most))

    def of_a_case(steps: int, batch: int) -> dict[str, int]:
        return {"steps": max(steps // frame, 1 if whole else 5), "batch": batch} | pins

    limits = Limits(
        of_a_case(*of_example), of_a_case(*sizes), smallest, largest, multiple, any_frame=trial.limits.any_frame
    )
    trial = trial.pinned(**pins)
    other_sizes = {group: _other_sizes(trial, arrangement, group, limits) for group in trial.recipe.other_sizes}
    free_groups = tuple(group for group, sizes in other_sizes.items() if max(sizes) > sizes[0])
    # An axis of size 1 mostly broadcasts, so only the few long cases give it another size.
    other_sizes = {group: sizes if sizes[0] > 1 else sizes[:1] for group, sizes in other_sizes.items()}
    recipe = replace(trial.recipe, other_sizes=other_sizes, free_groups=free_groups)
    trial = replace(trial, limits=limits, recipe=recipe)
    return replace(trial, leading=on_data(trial))


def _is_declared(trial: ModelTrial, side: int, failure: Failure | None) -> bool:
    """Code declares its sizes by an `assert` or a `raise` of its own. An export declares them in its signature."""
    return bool(failure and failure.declared and not trial.sides[side].description.exported)


class _Axis:
    """The steps or the batch, tried at other sizes than the example's."""

    def __init__(self, trial: ModelTrial, arrangement: Arrangement, sizes: Sizes, name: str) -> None:
        self._trial, self._arrangement, self._name = trial, arrangement, name
        self._sizes = dict(zip(("steps", "batch"), sizes))
        self._size = self._sizes[name]

    def _runs(self, side: int, size: int) -> bool:
        return bool(self._arrangement.outputs(side, **self._sizes | {self._name: size}))

    def _is_wanted(self, size: int) -> bool:
        """Whether A takes it. If B then does not, that is a fault, unless B is code that says so."""
        if not self._runs(0, size):
            return False
        last = len(self._trial.sides) - 1
        if size < self._size and self._arrangement.is_too_short(last, **self._sizes | {self._name: size}):
            return False
        failure = self._arrangement.reply(last, **self._sizes | {self._name: size}).failure
        return not _is_declared(self._trial, last, failure)

    def step(self) -> int:
        """What each size must be a multiple of; 0 if the example's is the only one."""
        size = self._size
        steps = [step for step in range(1, min(size, 1024) + 1) if size % step == 0]
        if size > 1024:
            steps.append(size)
        found = next((step for step in steps if self._is_wanted(size + step)), 0)
        return found or int(size > 2 and self._is_wanted(size - 1))

    def smallest(self, step: int) -> int:
        low, high = 0, self._size // step
        if self._is_wanted(step):
            return step
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self._is_wanted(middle * step) else (middle, high)
        return high * step

    def largest(self, step: int) -> dict[str, int]:
        """A limit that many generated cases would pass. A higher one costs only the few long cases."""
        low = self._size // step
        high = max(low + 1, -(-_USUAL_SIZES[self._name] // step))
        if self._is_wanted(high * step):
            return {}
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self._is_wanted(middle * step) else (low, middle)
        return {self._name: low * step}


def _declared_bounds(trial: ModelTrial) -> dict[str, tuple[int, int]]:
    found: dict[str, tuple[int, int]] = {}
    inputs = {one.name: one for one in trial.recipe.inputs}
    for side, calling in zip(trial.sides, trial.callings):
        shapes = {spec.name: spec.shape for spec in side.description.inputs}
        for feed in calling.feeds:
            groups = inputs[feed.source].shape
            for size, source in zip(shapes.get(feed.name) or (), feed.order or range(len(groups))):
                if isinstance(group := groups[source], str) and (bounds := side.description.limits.get(str(size))):
                    least, most = found.get(group, bounds)
                    found[group] = max(least, bounds[0]), min(most, bounds[1])
    return found


def _other_sizes(trial: ModelTrial, arrangement: Arrangement, group: str, limits: Limits) -> tuple[int, ...]:
    """Of a further axis: the example's size, and some others that A takes and that B does not declare unfit."""
    size = arrangement.sizes[group]
    inputs = [one for one in trial.recipe.inputs if group in (*one.shape, one.along)]
    if any(group in fixed for fixed in arrangement.fixed):
        return (size,)
    if any(one.role == "constant" and group in one.shape for one in inputs):
        return (size,)
    is_sequence = any(one.role in ("lengths", "mask", "tokens") for one in inputs)

    batch = trial.space.pins.get("batch") or limits.size("batch", 2)

    def is_wanted(other: int) -> bool:
        recipe = replace(trial.recipe, other_sizes={**trial.recipe.other_sizes, group: (other,)}, frame=1)
        for side in range(len(trial.sides)):
            steps = arrangement.fixed_steps(side) or arrangement.sizes[STEPS]
            problem = recipe.build(Case(MODEL, steps, batch))
            failure = arrangement.probe(side).reply(problem.values).failure
            if failure and (side == 0 or _is_declared(trial, side, failure)):
                return False
        return True

    others = dict.fromkeys((1, 2, size + 1, size // 2, 2 * size, 4 * size + 1 if is_sequence else 0))
    most = min(_LARGEST_OTHER_SIZE, limits.largest.get(group, _LARGEST_OTHER_SIZE))
    return size, *(other for other in others if other not in (0, size) and other <= most and is_wanted(other))


def on_data(trial: ModelTrial) -> tuple[Case, ...]:
    """A case for each batch of the data."""
    recipe = trial.recipe
    if recipe.rows is None or recipe.inputs[0].name not in recipe.data:
        return ()
    in_a_step = recipe.data[recipe.inputs[0].name].size // (recipe.data_size(BATCH) * recipe.data_size(STEPS))
    return tuple(case for run in recipe.rows.runs for case in _batches(trial, run, in_a_step))


def _batches(trial: ModelTrial, run: Run, in_a_step: int) -> Iterator[Case]:
    recipe, pins = trial.recipe, trial.space.pins
    steps = run.steps // recipe.frame
    is_fixed = any(spec.shape is not None for side in trial.sides for spec in side.description.inputs)
    if run.steps % recipe.frame or (is_fixed and pins.get("steps") == trial.limits.example["steps"] != steps):
        wanted = f"a multiple of {recipe.frame}" if run.steps % recipe.frame else pins["steps"] * recipe.frame
        raise UsageError(
            f"{recipe.inputs[0].name} has {run.steps} steps in {run.name}, and a side takes only {wanted}. Cut it."
        )
    most = min(_ROWS_AT_ONCE, trial.limits.largest.get("batch", _ROWS_AT_ONCE))
    size = pins.get("batch") or int(np.clip(_VALUES_AT_ONCE // (in_a_step * run.steps), 1, most))
    for start in range(0, run.count, size):
        batch = pins.get("batch") or trial.limits.size("batch", min(size, run.count - start))
        yield Case(MODEL, steps, batch, regime=GIVEN, dtype=trial.space.dtype, seed=run.start + start)
