"""The trial of two whole models, or of one that is called in two ways."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from typing_extensions import Self

from ....cases.case import Case
from ....cases.models.coverage import straddling, untried
from ....cases.models.recipe import Recipe
from ....cases.problem import Outputs
from ....implementations.programs.calling import Calling, Pick, Request
from ..trial import Trial
from .limits import Limits

_FRAMES = (1, 3, 0)  # steps in a call, by the case's seed, where a streaming model takes any number; 0 is half
_SEQUEL_CASES = 30
_LEAST_FRAMES = 5
_UNKIND = 19  # the generator's fixed cases, which come first


@dataclass(frozen=True)
class Scales:
    """How large each output is. The envelope is a share of that, so a model may have any units."""

    usual: Mapping[str, float] = field(default_factory=dict)
    # These cost further runs: the range of the outputs that have one, and the size of each with huge inputs.
    extreme: Callable[[], tuple[Mapping[str, float], Mapping[str, float]]] = lambda: ({}, {})


@dataclass(frozen=True)
class Judged:
    """What is compared, and what is taken as given."""

    gradients: bool = False
    picks: tuple[tuple[Pick, ...], ...] = ((), ())  # of each side: the weights whose gradients are compared
    wide: bool = False  # both sides also run in float64
    same_weights: bool = True  # if not, one side's are sums of the other's, and have been rounded
    narrow: bool = True  # they run in their own precision
    precision: str = ""
    rounded_weights: frozenset[str] | None = None  # only these have that precision
    noisy: int | None = None  # a side that varies by itself
    valid_steps_only: bool = False
    misordered: Mapping[str, str] = field(default_factory=dict)  # outputs whose axes are in another order, in words


@dataclass(frozen=True, kw_only=True)
class ModelTrial(Trial):
    recipe: Recipe
    callings: tuple[Calling, ...]
    limits: Limits = field(default_factory=Limits)
    judged: Judged = Judged()
    scales: Scales = Scales()
    may_refuse: tuple[int, ...] = (0,)  # a generated case that one of these sides rejects is no case
    whose: tuple[str, str] | None = None  # of a model against itself: its two calls in words

    def forward(self) -> Self:
        return self.judging(gradients=False)

    def judging(self, **changes: Any) -> Self:
        return replace(self, judged=replace(self.judged, **changes))

    def limited(self, **changes: Any) -> Self:
        return replace(self, limits=replace(self.limits, **changes))

    def calling(self, side: int, **changes: Any) -> Self:
        callings = list(self.callings)
        callings[side] = replace(callings[side], **changes)
        return replace(self, callings=tuple(callings))

    def pinned(self, **pins: object) -> Self:
        space = self.space.pinned(**pins)
        return replace(self, space=space, leading=tuple(map(space.fit, self.leading)))

    def unpadded(self) -> Self:
        return replace(self, space=replace(self.space, support=replace(self.space.support, lengths=False)))

    def precision_of(self, side: int) -> str:
        return self.sides[side].description.precision

    def weights_of(self, side: int) -> Outputs:
        if not self.sides[side].description.weight_bytes:
            return {}
        return self.sides[side].run(Request("weights", self.callings[side])).outputs

    def generated(self, count: int, seed: int) -> Iterator[Case]:
        count = min(count, _SEQUEL_CASES) if self.is_sequel else count
        drawn = super().generated(count, seed)
        straddle = "steps" not in self.space.pins and not any(calling.frame for calling in self.callings)
        # A model that needs many samples for one frame gets several frames, however short its example is.
        example = max(self.limits.example.get("steps", 0), _LEAST_FRAMES * self.limits.smallest.get("steps", 0))
        lengths = straddling(self.space, example, seed) if straddle else []
        cases = itertools.chain(itertools.islice(drawn, _UNKIND), lengths, drawn)
        for index, case in enumerate(itertools.islice(cases, count)):
            yield self.space.fit(case, resized=self.space.support.any_shape and index % 3 != 1)

    def adapted(self, case: Case) -> Case:
        """The nearest case that the models take."""
        if not self.explains:
            return case
        case = self.limits.nearest(case, self.space, self.recipe)
        if case.lengths and self.callings[-1].experiment == "trimmed":
            return replace(case, lengths=tuple(min(self.limits.size("steps", n), case.steps) for n in case.lengths))
        return case

    def callings_for(self, case: Case) -> list[Calling]:
        callings = []
        for side, calling in zip(self.sides, self.callings):
            if self.limits.any_frame and calling.frame:
                calling = replace(calling, frame=_FRAMES[case.seed % len(_FRAMES)] or (case.steps + 1) // 2)
            if calling.form and calling.form.prefix:
                calling = replace(calling, first_frame=1 + case.seed % case.steps)
            if case.twice and not (self.whose or side.description.holds_state):
                calling = replace(calling, experiment="again")
            callings.append(calling)
        return callings

    def not_covered(self, reached: Mapping[str, int]) -> list[str]:
        recipe, limits = self.recipe, self.limits
        missing = {
            "padding": not reached.get("ragged"),
            "a mask with holes": recipe.has("mask"),
            "padding on the left": not limits.holes or recipe.has("mask"),
            "gradients": not reached.get("gradients"),
            "gradients of the weights": reached.get("gradients") and not self.judged.picks[0],
        }
        gaps = [feature for feature, lacking in missing.items() if lacking]
        gaps += [f"{name} < {size}" for name, size in limits.smallest.items() if size > 1]
        gaps += [f"{name} other than a multiple of {size}" for name, size in limits.multiple.items() if size > 1]
        return (
            gaps + self.space.limits(reached, ("steps", "batch")) + untried(recipe, self.leading, limits.usual_values)
        )

    def never_judged(self, judged: Collection[str]) -> list[str]:
        return [reading.label for reading in self.callings[0].readings if reading.label not in judged]
