"""How a case of two whole models is judged."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ....cases.case import GIVEN, Case
from ....cases.layouts import length_mask
from ....cases.models.drawing import STRETCH
from ....cases.models.problem import ModelProblem
from ....cases.problem import Outputs
from ....implementations.programs.calling import FURTHER, Request
from ....implementations.programs.precision import HALF_TYPES, STEPS, Shake
from ...judging.diff import gaps, in_envelopes
from ...judging.envelope import RUNS, THRESHOLD, Expectation
from ...judging.models.shaking import CLOSE_CALL, OwnRounding, Shaking, expect_whole, largest_in, own_rounding
from ...judging.outcome import Outcome
from ...opening.workers.runner import Failure, Reply
from .trial import ModelTrial

# In a float64 run, a constant that one side keeps in float32 may move an output by 2 of that type's roundoffs.
_CONSTANTS = STEPS["float32"] / 4
_SAME_WEIGHTS = 2.0**-44
# A sound formula loses at most so many roundoffs for each step, as a running sum of logarithms does.
_LOSS_PER_STEP = 4
_STEPS_THAT_COUNT = 16  # where no shorter case can tell such a loss from a half type's
_SHORT = 40
_MOST_LOSS_OF_GRADIENTS = 2e-3  # a backward pass loses far more than its forward pass
_ON_PURPOSE = ("AssertionError", "NotImplementedError", "ValueError")


def judge_models(jobs: Iterable[tuple[ModelTrial, Case]]) -> Iterator[Outcome]:
    """One at a time, since an envelope comes from further calls of the same workers."""
    for trial, wanted in jobs:
        case = trial.adapted(wanted)
        outcome = _judged(trial, case, trial.judged.gradients and _is_for_gradients(case))
        if outcome.differing and all(name.startswith("d_") for name in outcome.differing):
            # Within rounding of a kink or a tie, two right gradients differ. That does not happen twice running.
            again = _judged(trial, replace(case, regime="typical", seed=(case.seed + 1) % 2**32), True)
            if again.status != "differed":
                outcome = _judged(trial, case, False)
        if outcome.status == "differed" and case.regime == "spiky" and _sums_in_half_type(trial):
            # At a hundred times the usual inputs, float16 overflows, and a half-precision exponent has no decimals.
            outcome = Outcome(case, outcome.problem, "chaotic")
        yield outcome


def _sums_in_half_type(trial: ModelTrial) -> bool:
    return trial.judged.precision in HALF_TYPES and trial.judged.rounded_weights is None


def _is_for_gradients(case: Case) -> bool:
    """Of the long cases, those that end just past a chunk."""
    is_worth_it = case.steps <= _SHORT or (case.steps - 1).bit_count() == 1 or case.regime == GIVEN
    return is_worth_it and case.regime in ("typical", GIVEN) and not case.ragged


def rejects_on_purpose(trial: ModelTrial, side: int, failure: Failure | None) -> bool:
    """Code declares its sizes by an assertion. An export declares them in its signature."""
    return bool(failure and failure.exception in _ON_PURPOSE and not trial.sides[side].description.exported)


def _judged(trial: ModelTrial, case: Case, gradients: bool) -> Outcome:
    return judged_on(trial, case, trial.recipe.build(case), gradients=gradients)


def judged_on(
    trial: ModelTrial, case: Case, problem: ModelProblem, replies: list[Reply] | None = None, gradients: bool = False
) -> Outcome:
    """With `replies`, both sides have already run the problem."""
    judged = trial.judged
    narrow, wide = [], []
    for calling, picks in zip(trial.callings_for(case), judged.picks):
        # Gradients are judged in float64 wherever they can be.
        narrow.append(Request("run", calling, problem, gradients=gradients and not judged.wide, picks=picks))
        calling = replace(calling, variant=replace(calling.variant, wide=True))
        wide.append(Request("run", calling, problem, gradients=gradients, picks=picks))
    replies = replies or _replies(trial, narrow)
    if failures := {k: reply.failure for k, reply in enumerate(replies) if reply.failure}:
        if _is_no_case(trial, case, failures):
            return Outcome(case, problem, "refused")
        return Outcome(case, problem, "faulted", failures=failures)
    outputs = _comparable(trial, problem, replies)
    if wrong := _misshapen(trial, *outputs):
        return Outcome(case, problem, "faulted", failures={1: Failure("misshapen", wrong)})
    shaking = _shaking(trial, case, narrow)
    if not judged.wide:
        return _outcome(trial, case, problem, outputs, _expected(trial, case, shaking, outputs))
    exact = _comparable(trial, problem, _replies(trial, wide))
    if _shapes(exact[0]) != _shapes(exact[1]) or not _shapes(outputs[0]).items() <= _shapes(exact[0]).items():
        return _judged(trial.judging(wide=False), case, gradients)
    return _in_both_precisions(trial, case, problem, (outputs, exact), (shaking, _shaking(trial, case, wide)))


def _replies(trial: ModelTrial, requests: Sequence[Request]) -> list[Reply]:
    for side, request in zip(trial.sides, requests):
        side.runner.submit(request)
    return [side.runner.take() for side in trial.sides]


def _is_no_case(trial: ModelTrial, case: Case, failures: dict[int, Failure]) -> bool:
    if any(failure.kind != "raised" for failure in failures.values()):
        return False
    if case.regime == GIVEN and not trial.whose:
        return False
    if any(side in failures for side in trial.may_refuse):
        return True
    if not (trial.may_refuse and rejects_on_purpose(trial, 1, failures.get(1))):
        return False
    # It must be the sizes that it rejects, and not the values.
    plain = trial.recipe.build(replace(case, regime="typical", lengths=None))
    return bool(trial.sides[1].run(Request("run", trial.callings_for(case)[1], plain)).failure)


def _shapes(outputs: Outputs) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in outputs.items()}


def _comparable(trial: ModelTrial, problem: ModelProblem, replies: list[Reply]) -> tuple[Outputs, Outputs]:
    """The outputs of both, with those of A wherever B's are not looked at."""
    a, b = (dict(reply.outputs) for reply in replies)
    for name in a.keys() ^ b.keys():
        if name.startswith("d_"):  # a frozen weight has no gradient
            a.pop(name, None), b.pop(name, None)
    real, longest = length_mask(problem.lengths, problem.steps)[..., None], problem.lengths.max()
    for name in a.keys() & b.keys():
        if {len(a[name]), len(b[name])} == {problem.steps, longest}:
            # torch leaves out the steps that are padding in every row.
            a[name], b[name] = a[name][:longest], b[name][:longest]
        if a[name].shape != b[name].shape:
            continue
        if np.ma.isMaskedArray(b[name]):
            b[name] = np.where(np.ma.getmaskarray(b[name]), a[name], np.ma.getdata(b[name]))
        if trial.judged.valid_steps_only and a[name].shape[:2] == real.shape[:2]:
            b[name] = np.where(real, b[name], a[name])
    return a, b


def _misshapen(trial: ModelTrial, a: Outputs, b: Outputs) -> str:
    for name in a | b:
        if name in trial.judged.misordered:
            return f"returned {name} {trial.judged.misordered[name]}"
        if name not in a:
            return f"returned {name}, for which the other side has no value"
        if name not in b or (a[name].size and not b[name].size):
            return f"returned no value for {name}"
        if a[name].shape != b[name].shape:
            sizes = ["{} × {} × {}".format(*array.shape) for array in (b[name], a[name])]
            return f"returned {name} with {sizes[0]} values (steps × batch × features), not {sizes[1]}"
    return ""


def _shaking(trial: ModelTrial, case: Case, requests: list[Request]) -> Shaking:
    descriptions, judged = [side.description for side in trial.sides], trial.judged
    # Shaking a narrow side does not work: its rounding swallows the noise.
    k = max((0, 1), key=lambda k: (k == judged.noisy, not descriptions[k].precision, descriptions[k].weight_bytes > 0))
    if judged.rounded_weights is not None:
        k = int(bool(trial.callings[1].variant.rounded_to))

    def run(side: int, shake: Shake | None) -> Outputs:
        calling = replace(requests[side].calling, experiment="plain")
        return trial.sides[side].run(replace(requests[side], calling=calling, shake=shake)).outputs

    return Shaking(
        run,
        k,
        trial.space.dtype,
        case.steps,
        judged.precision,
        judged.rounded_weights,
        causal=not any(one.bidirectional for one in descriptions),
        has_weights=descriptions[k].weight_bytes > 0,
        has_values=any(one.is_drawn for one in trial.recipe.inputs),
        calibrated=any(one.calibrated for one in descriptions),
        noisy=k == judged.noisy,
        sizes={name: trial.scales.usual.get(name, 0.0) for name in (*trial.scales.usual, *_labels(trial))},
    )


def _labels(trial: ModelTrial) -> list[str]:
    return [FURTHER, *(reading.label for reading in trial.callings[0].readings)]


def _expected(
    trial: ModelTrial,
    case: Case,
    shaking: Shaking,
    outputs: tuple[Outputs, Outputs],
    losses: list[Outputs] | None = None,
) -> Expectation:
    """What rounding explains: that of any formula; and if that is not enough, what these two were seen to lose."""
    limits = _most_loss(trial, case, shaking, outputs[0], {})
    expectation = expect_whole(shaking, outputs, OwnRounding(losses or [], limits))
    if _agree(outputs, expectation) or shaking.noisy or shaking.precision == "int8":
        return expectation
    # A fast sigmoid or tanh is accurate only as a share of its whole range, however little of that is used.
    ranges, saturated = trial.scales.extreme()
    sizes = {name: max(size, ranges.get(name, 0.0)) for name, size in shaking.sizes.items()}
    shaking = replace(shaking, sizes=sizes)
    limits = _most_loss(trial, case, shaking, outputs[0], saturated)
    for name in (name for name, gap in gaps(outputs[1], expectation).items() if gap > THRESHOLD):
        a, b = outputs[0][name], outputs[1][name]
        outside = in_envelopes(b, a, expectation.envelopes[name]) > THRESHOLD
        if not np.abs(a - 1.0 * b)[outside].max(initial=0) <= THRESHOLD * limits[name]:
            return expectation
    if losses is not None or not shaking.has_values:
        return expect_whole(shaking, outputs, OwnRounding(losses or [], limits))
    losses = own_rounding(shaking, outputs)
    expectation = expect_whole(shaking, outputs, OwnRounding(losses, limits))
    if THRESHOLD < max(gaps(outputs[1], expectation).values(), default=0.0) < CLOSE_CALL:
        # Where a few values carry all the loss, two samples may both miss it; and a large sum absorbs a small nudge.
        losses += own_rounding(shaking, outputs, range(2, RUNS), times=4)
        return expect_whole(shaking, outputs, OwnRounding(losses, limits))
    return expectation


def _agree(outputs: tuple[Outputs, Outputs], expectation: Expectation) -> bool:
    return max(gaps(outputs[1], expectation).values(), default=0.0) <= THRESHOLD


def _most_loss(
    trial: ModelTrial, case: Case, shaking: Shaking, outputs: Outputs, saturated: Mapping[str, float]
) -> dict[str, float]:
    steps = min(case.steps, _STEPS_THAT_COUNT) if "steps" in trial.space.pins else case.steps
    unit = STEPS[shaking.dtype if shaking.only is not None else shaking.precision or shaking.dtype]
    share = _LOSS_PER_STEP * steps * unit * STRETCH.get(case.regime, 1.0)
    steepest = max((largest_in(array) for name, array in outputs.items() if name.startswith("d_")), default=0.0)
    limits = {}
    for name, array in outputs.items():
        size = max(largest_in(array), shaking.sizes.get(name, 0.0), min(saturated.get(name, 0.0), 1.0))
        limits[name] = _MOST_LOSS_OF_GRADIENTS * steepest if name.startswith("d_") else share * size
    return limits


def _in_both_precisions(
    trial: ModelTrial,
    case: Case,
    problem: ModelProblem,
    outputs: tuple[tuple[Outputs, Outputs], tuple[Outputs, Outputs]],
    shakings: tuple[Shaking, Shaking],
) -> Outcome:
    """The formulas are judged in float64. In its own precision, each side may then lose what a sound one loses."""
    (narrow, exact), judged = outputs, trial.judged
    weights = _SAME_WEIGHTS if judged.same_weights else STEPS["float32"]
    in_float64 = replace(shakings[1], precision="", only=None, stored=(_CONSTANTS, weights))
    if trial.space.dtype == "float64":
        in_float64 = shakings[1]
    formulas = _outcome(trial, case, problem, exact, expect_whole(in_float64, exact))
    if formulas.status == "differed" or not judged.narrow:
        return formulas
    losses = [
        {name: np.subtract(own[name], wide[name], dtype=np.float64) for name in own} for own, wide in zip(narrow, exact)
    ]
    outcome = _outcome(trial, case, problem, narrow, _expected(trial, case, shakings[0], narrow, losses))
    gap = {name: np.subtract(exact[0][name], exact[1][name], dtype=np.float64) for name in narrow[0]}
    shares = tuple(_share(one, exact[0], shakings[0].sizes) for one in (gap, *losses))
    return replace(outcome if outcome.status == "differed" else formulas, losses=shares)


def _share(errors: Outputs, outputs: Outputs, sizes: Mapping[str, float]) -> float:
    names = [name for name in sizes if name in outputs and outputs[name].dtype.kind == "f"]
    return max((largest_in(errors[n]) / max(largest_in(outputs[n]), sizes[n], 1e-300) for n in names), default=0.0)


def _outcome(
    trial: ModelTrial, case: Case, problem: ModelProblem, outputs: tuple[Outputs, Outputs], expectation: Expectation
) -> Outcome:
    a, b = outputs
    found = {
        name: gap for name, gap in gaps(b, expectation).items() if gap > THRESHOLD or name not in expectation.unjudged
    }
    whose = trial.whose or (trial.sides[0].label, trial.sides[1].label)
    outcome = Outcome(case, problem, "agreed", found, whose=whose, got=a, wanted=b, expectation=expectation)
    if outcome.differing:
        return replace(outcome, status="differed")
    return Outcome(case, problem, "chaotic") if expectation.chaotic else outcome
