"""Where a narrow side's error arises: what each layer adds, what it inherits, and how that grows along the steps.

The original runs a second time, with each layer given the narrow side's inputs to that layer. What then still
differs is what the narrow layer adds. What has moved from the first run is what it inherits.
"""

from dataclasses import replace

import numpy as np

from ....cases.case import GIVEN, MODEL, Case
from ....cases.dtypes import Array
from ....cases.models.problem import ModelProblem
from ....cases.thresholds import LEFT_BY_CLIPPING, PAST_A_BOUND
from ....implementations.programs.calling import Request
from ....implementations.programs.program import Origin
from ....reports.result import LayerError, NarrowError
from ....reports.words import counted
from ...running.models.trial import ModelTrial
from ...running.trial import Trial
from .counterparts import Counterparts, Tensor, counterparts, is_copy, tensors_of, values_to_give
from .gaps import row_gaps

_USUAL = Case(MODEL, steps=37, batch=3, seed=7401)  # sizes that few layers have, so that the axes can be told
_MOST_CALLS = 1000
_MOST_VALUES = 200_000  # of the inputs; every inner tensor of both sides is kept
_STRETCHES = 60
_LEAST_ERROR = 1e-5  # less is float32's own rounding
_MOST_LAYERS = 40
_FAR_APART = 0.3  # of the outputs' size


def narrow_error(trial: Trial) -> NarrowError | None:
    """Return nothing unless just one side is narrow, and both show their inner tensors."""
    if not isinstance(trial, ModelTrial) or trial.is_of_one_model or not (trial.explains and trial.has_controls):
        return None
    narrow = [side for side in (0, 1) if trial.precision_of(side) not in ("", "tf32")]
    if len(narrow) != 1:
        return None
    case, problem = _problem(trial)
    wide = _tensors(trial, 1 - narrow[0], problem, {})
    in_narrow = _tensors(trial, narrow[0], problem, {}) if wide else {}
    pairs = counterparts(wide, in_narrow)
    forced = _tensors(trial, 1 - narrow[0], problem, values_to_give(pairs, wide)) if pairs else {}
    layers: dict[str, tuple[LayerError, Origin]] = {}
    for pair in pairs:
        on_the_same_inputs = forced.get(pair.wide.origin.tensor)
        if on_the_same_inputs is None or on_the_same_inputs.values.shape != pair.values.shape:
            return None
        error, origin = _error(pair, on_the_same_inputs.values), pair.narrow.origin
        if error.total > _LEAST_ERROR:
            before = layers.get(origin.layer, (error, origin))
            layers[origin.layer] = max(before, (error, origin), key=lambda entry: _merit(entry[0]))
    ranked = sorted(layers.values(), key=lambda entry: -entry[0].adds)[:_MOST_LAYERS]
    if not ranked:
        return None
    lost = _first_lost(trial, problem, in_narrow, pairs)
    rows = counted(len(problem.lengths), "sequence")
    source = "of your data" if case.regime == GIVEN else "of generated values"
    return NarrowError(
        side=trial.sides[narrow[0]].label,
        description=f"{rows} {source}",
        steps=problem.steps,
        layers=[error for error, _ in ranked],
        fix=lost.keep_wider if lost else _fix(*ranked[0]),
        lost_at=lost.layer if lost else "",
    )


def _first_lost(
    trial: ModelTrial, problem: ModelProblem, narrow: dict[str, Tensor], pairs: list[Counterparts]
) -> Origin | None:
    """Return the layer after the last that has a counterpart, if the outputs are too far apart to be paired."""
    tensors, paired = list(narrow.values()), {pair.narrow.origin.layer for pair in pairs}
    later = [tensor for tensor in tensors[tensors.index(pairs[-1].narrow) :] if tensor.origin.layer not in paired]
    later = [tensor for tensor in later if not is_copy(tensor, pairs[-1].narrow)]
    if later and row_gaps(trial, problem).mean() > _FAR_APART:
        return later[0].origin
    return None


def _merit(error: LayerError) -> tuple[bool, float]:
    """A layer is shown by its sequence, and not by its final state; and then by the output that it harms most."""
    return bool(error.by_step), error.adds


def _fix(error: LayerError, origin: Origin) -> str:
    if not error.clipped:
        return origin.keep_wider
    low, high = origin.bounds or (0, 0)
    calibrate = f"it clips its output to {low:.3g} to {high:.3g}, so calibrate it on data like this"
    return "; or ".join(filter(None, (calibrate, origin.keep_wider)))


def _problem(trial: ModelTrial) -> tuple[Case, ModelProblem]:
    """Choose the worst few sequences of the first batch of the data; or else typical values."""
    on_data = [case for case in trial.leading if case.regime == GIVEN]
    case = trial.adapted(on_data[0] if on_data else trial.space.fit(_USUAL))
    most_steps = _MOST_CALLS if any(calling.frame for calling in trial.callings) else case.steps
    if "steps" not in trial.space.pins:
        in_a_step = trial.recipe.values_in(replace(case, steps=1, batch=min(case.batch, _USUAL.batch), lengths=None))
        most_steps = trial.limits.size("steps", min(most_steps, max(_MOST_VALUES // max(in_a_step, 1), 1)))
        case = replace(case, steps=min(case.steps, most_steps)) if case.steps > most_steps else case
    problem = trial.recipe.build(case)
    count = trial.limits.size("batch", _USUAL.batch)
    if "batch" in trial.space.pins or case.batch <= count:
        return case, problem
    worst = np.argsort(-row_gaps(trial, problem), kind="stable")[:count]
    return case, problem.part(rows=np.sort(worst))


def _tensors(trial: ModelTrial, side: int, problem: ModelProblem, given: dict[str, Array]) -> dict[str, Tensor]:
    taps = trial.sides[side].run(Request("tap", trial.callings[side], problem, values=given)).found
    return tensors_of(taps if isinstance(taps, list) else [], problem.steps, len(problem.lengths))


def _error(pair: Counterparts, on_the_same_inputs: Array) -> LayerError:
    original, narrow = pair.wide.values.astype(np.float64), pair.values.astype(np.float64)
    size = _size(original) or 1.0
    adds = _size(narrow - on_the_same_inputs)
    low, high = pair.narrow.origin.bounds or (-np.inf, np.inf)
    clipped = np.clip(on_the_same_inputs, low, high)
    passes_a_bound = np.abs(on_the_same_inputs - clipped).max() > (PAST_A_BOUND - 1) * np.abs(clipped).max()
    by_step = []
    if pair.wide.has_steps:
        gaps = (narrow - original).transpose(pair.wide.order)
        by_step = [_short(_size(stretch) / size) for stretch in np.array_split(gaps, min(len(gaps), _STRETCHES))]
    return LayerError(
        name=pair.narrow.origin.layer,
        adds=_short(adds / size),
        inherits=_short(_size(on_the_same_inputs - original) / size),
        total=_short(_size(narrow - original) / size),
        clipped=bool(passes_a_bound) and _size(narrow - clipped) < LEFT_BY_CLIPPING * adds,
        by_step=by_step,
    )


def _size(array: Array) -> float:
    return float(np.sqrt(np.mean(np.square(np.nan_to_num(array)))))


def _short(share: float) -> float:
    return float(f"{min(share, 1e30):.3g}")
