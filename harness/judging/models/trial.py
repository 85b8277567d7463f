"""The trial of two whole models, or of one that is called in two ways, and how a case of it is judged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from typing_extensions import Self

from ....cases.case import GIVEN, Case
from ....cases.layouts import length_mask
from ....cases.models import ModelProblem, Recipe
from ....cases.problem import Outputs
from ....implementations.programs.calling import Calling, Request
from ....implementations.programs.program import Shake
from ....reports.result import Cause
from ...workers.runner import Failure, Reply
from ..diff import gaps
from ..outcome import Outcome
from ..shaking import Shaking, expect_whole
from ..trial import Trial

_MAX_VALUES = 4_000_000  # in the inputs of a generated case
_FRAMES = (1, 3, 0)  # steps in a call, by the case's seed, where a streaming model takes any number


@dataclass(frozen=True, kw_only=True)
class ModelTrial(Trial):
    recipe: Recipe
    callings: tuple[Calling, ...]
    precisions: tuple[str, ...]  # of each side, if it is coarser than its dtype
    holds_state: tuple[bool, ...]  # such a side is reset before every case, as its user would
    any_frame: bool = False  # streaming sides take any number of steps in a call
    gradients: bool = False
    garbage: bool = False  # both sides are told the lengths, so anything may lie in the padding
    holes: bool = True  # all-zero steps mean the same to both sides wherever they lie
    example: Mapping[str, int] = field(default_factory=dict)  # steps and a batch size at which both sides ran
    smallest: Mapping[str, int] = field(default_factory=dict)  # steps or batch that the models take
    largest: Mapping[str, int] = field(default_factory=dict)
    may_refuse: tuple[tuple[int, ...], ...] = ((0, 1),)  # if just these sides raise, the case is not for this model
    misordered: Mapping[str, str] = field(default_factory=dict)  # outputs whose axes are in another order, in words
    transposed: Callable[[], list["ModelTrial"]] = list  # the same sides, with B's steps and batch exchanged
    whose: tuple[str, str] | None = None  # in place of the sides' labels
    symptom: Callable[[], Cause | None] | None = None  # of a model against itself: names the cause if it differs
    # What is taken as given.
    precision: str = ""
    noisy: int | None = None  # a side that varies by itself
    valid_steps_only: bool = False
    called_once: bool = False
    drawn_only: bool = False  # the user's data is left out

    def forward(self) -> Self:
        return replace(self, gradients=False)

    def pinned(self, **pins: object) -> Self:
        return replace(
            self, space=self.space.pinned(**pins), leading=tuple(self.space.pinned(**pins).fit(c) for c in self.leading)
        )

    def adapted(self, case: Case) -> Case:
        """The nearest case that the models take."""
        if not self.explains:
            return case
        sizes = {"steps": case.steps, "batch": case.batch}
        for name, size in sizes.items():
            least = self.smallest.get(name, 1)
            sizes[name] = min(size if size >= least else size + least, self.largest.get(name, 2**31))
        if case.regime == GIVEN and not self.drawn_only:
            return self.space.fit(case, **sizes, twice=case.twice and not self.called_once)
        width = self.recipe.frame * sum(
            int(np.prod(one.rest)) for one in self.recipe.inputs if one.axes.time is not None
        )
        sizes["batch"] = max(1, min(sizes["batch"], _MAX_VALUES // (width * sizes["steps"])))
        sizes["steps"] = max(self.smallest.get("steps", 1), min(sizes["steps"], _MAX_VALUES // width))
        calibrated = bool(self.precision) and any(side.description.calibrated for side in self.sides)
        unfit = {GIVEN: True, "sparse": not self.holes, "late": not self.holes}
        unfit |= dict.fromkeys(("saturated", "spiky", "driven", "memory"), calibrated)
        regime = "typical" if unfit.get(case.regime) else case.regime
        case = self.space.fit(case, **sizes, regime=regime, twice=case.twice and not self.called_once)
        if case.lengths is None:
            return case
        lengths = list(case.lengths)
        if self.callings[-1].way == "trimmed":
            lengths = [max(length, self.smallest.get("steps", 1)) for length in lengths]
        if self.space.pins.get("batch") != 1 and "lengths" not in self.space.pins:
            # A batch is padded to its longest sequence, and some models rely on that.
            lengths[lengths.index(max(lengths))] = case.steps
        lengths = sorted(lengths, reverse=True) if self.recipe.sorted_lengths else lengths
        return replace(
            case, lengths=tuple(lengths), padding=case.padding if self.garbage and not calibrated else "zeros"
        )

    def callings_for(self, case: Case) -> list[Calling]:
        callings = list(self.callings)
        for k, calling in enumerate(callings):
            if self.any_frame and calling.frame:
                calling = replace(calling, frame=_FRAMES[case.seed % len(_FRAMES)] or case.steps)
            again = case.twice and calling.way == "plain" and not self.holds_state[k] and not self.whose
            callings[k] = replace(calling, way="again") if again else calling
        return callings

    def not_covered(self, reached: Mapping[str, int]) -> list[str]:
        recipe = self.recipe
        missing = {
            "padding": not reached.get("ragged"),
            "a mask with holes": recipe.has("mask"),
            "padding on the left": not self.holes or recipe.has("mask"),
            "gradients": not reached.get("gradients"),
            "the state fed back": any(one.state and not one.frame for one in self.callings),
            "inputs beyond the usual range": bool(self.precision) and any(s.description.calibrated for s in self.sides),
        }
        limits = self.space.limits(reached, ("steps", "batch"))
        return [feature for feature, lacking in missing.items() if lacking] + limits


def judge_whole(trial: ModelTrial, case: Case) -> Outcome:
    outcome = _judged(trial, case, trial.gradients and case.regime in ("typical", GIVEN) and not case.ragged)
    if outcome.differing and all(name.startswith("d_") for name in outcome.differing):
        # Within rounding of a kink or a tie, two right gradients differ. That does not happen twice running.
        again = _judged(trial, replace(case, regime="typical", seed=(case.seed + 1) % 2**32), True)
        if again.status != "differed":
            return _judged(trial, case, False)
    return outcome


def _judged(trial: ModelTrial, case: Case, gradients: bool) -> Outcome:
    problem = trial.recipe.build(case)
    requests = [Request("run", problem, calling, gradients) for calling in trial.callings_for(case)]
    for side, request in zip(trial.sides, requests):
        side.runner.submit(request)
    replies = [side.runner.take() for side in trial.sides]
    if failures := {k: reply.failure for k, reply in enumerate(replies) if reply.failure}:
        refused = tuple(failures) in trial.may_refuse and all(one.kind == "raised" for one in failures.values())
        return Outcome(case, problem, "undefined") if refused else Outcome(case, problem, "faulted", failures=failures)
    a, b = _comparable(trial, problem, replies)
    if wrong := _misshapen(trial, a, b):
        return Outcome(case, problem, "faulted", failures={1: Failure("misshapen", wrong)})

    expectation = expect_whole(_shaking(trial, case, requests), (a, b))
    found = gaps(b, expectation)
    whose = trial.whose or (trial.sides[0].label, trial.sides[1].label)
    outcome = Outcome(case, problem, "agreed", found, whose=whose, got=a, wanted=b, expectation=expectation)
    if outcome.differing:
        return replace(outcome, status="differed")
    return Outcome(case, problem, "chaotic") if expectation.chaotic else outcome


def _comparable(trial: ModelTrial, problem: ModelProblem, replies: list[Reply]) -> tuple[Outputs, Outputs]:
    """The outputs of both, with those of A wherever B's are not looked at."""
    a, b = (
        {name: one.outputs[name] for name in one.outputs if all(name in r.outputs for r in replies)} for one in replies
    )
    real = length_mask(problem.lengths, problem.steps)[..., None]
    for name in a:
        if {len(a[name]), len(b[name])} == {problem.steps, problem.lengths.max()}:
            # torch leaves out the steps that are padding in every row.
            a[name], b[name] = a[name][: problem.lengths.max()], b[name][: problem.lengths.max()]
        if a[name].shape != b[name].shape:
            continue
        if trial.callings[1].way in ("rows", "trimmed", "prefix"):
            b[name] = np.where(np.isnan(b[name]), a[name], b[name]).astype(a[name].dtype)
        if trial.valid_steps_only and a[name].shape[:2] == real.shape[:2]:
            b[name] = np.where(real, b[name], a[name])
    return a, b


def _misshapen(trial: ModelTrial, a: Outputs, b: Outputs) -> str:
    for name in a:
        if name in trial.misordered:
            return f"returned {name} {trial.misordered[name]}"
        if a[name].shape != b[name].shape:
            sizes = ["{} × {} × {}".format(*array.shape) for array in (b[name], a[name])]
            return f"returned {name} with {sizes[0]} values (steps × batch × features), not {sizes[1]}"
    return ""


def _shaking(trial: ModelTrial, case: Case, requests: list[Request]) -> Shaking:
    descriptions = [side.description for side in trial.sides]
    # Shaking a narrow side does not work: its rounding swallows the noise.
    k = max((0, 1), key=lambda k: (k == trial.noisy, not trial.precisions[k], descriptions[k].weight_bytes > 0))

    def run(side: int, shake: Shake | None) -> Outputs:
        calling = replace(requests[side].calling, way="plain")
        return trial.sides[side].run(replace(requests[side], calling=calling, shake=shake)).outputs

    return Shaking(
        run,
        k,
        trial.space.dtype,
        trial.precision,
        case.steps,
        causal=not any(one.bidirectional for one in descriptions),
        has_weights=descriptions[k].weight_bytes > 0,
        has_values=trial.recipe.has("values"),
        calibrated=any(one.calibrated for one in descriptions),
        noisy=k == trial.noisy,
    )
