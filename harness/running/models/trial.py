"""The trial of two whole models, or of one that is called in two ways."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from ....cases.case import Case
from ....cases.choosing import affordable
from ....cases.models.coverage import straddling, untried
from ....cases.models.recipe import Recipe
from ....cases.problem import Outputs
from ....cases.thresholds import WORK_OF_A_CALL
from ....implementations.programs.calling import FURTHER, Calling, Request
from ...judging.models.evidence import Extremes, Judged, Terms
from ..trial import Trial
from .limits import Limits

_FRAMES = (1, 3, 0)  # steps in a call, by the case's seed, where a streaming model takes any number; 0 is half
_SEQUEL_CASES = 30
_LEAST_FRAMES = 5
_UNKIND = 19  # the generator's fixed cases, which come first


@dataclass(frozen=True)
class Scales:
    """How large each column of each output is. The envelope is a share of that, so a model may have any units."""

    usual: Outputs = field(default_factory=dict)
    never_finite: frozenset[str] = frozenset()  # outputs that hold NaN or infinity on a typical case
    extremes: Callable[[], Extremes] = lambda: Extremes({}, {})  # these cost further calls, so they come on demand


@dataclass(frozen=True, kw_only=True)
class ModelTrial(Trial):
    recipe: Recipe
    callings: tuple[Calling, ...]
    limits: Limits = field(default_factory=Limits)
    judged: Judged = field(default_factory=Judged)
    scales: Scales = Scales()
    may_refuse: tuple[int, ...] = (0,)  # a generated case that one of these sides rejects is no case
    has_controls: bool = True  # of several trials of the same models, one is enough
    guesses: tuple[str, ...] = ()  # what the binding had to guess, for the report of a difference
    far: tuple[Case, ...] = ()  # long and awkward sizes on every free axis
    whose: tuple[str, str] | None = None  # of a model against itself: its two calls in words
    products_in_a_place: Callable[[], float] = lambda: 0.0  # multiplications for one step of one row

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

    @property
    def is_of_one_model(self) -> bool:
        return self.whose is not None

    @property
    def can_blame_b(self) -> bool:
        """Whether a difference is held against B, and so needs the control `same`."""
        return self.explains and not self.is_of_one_model

    def terms(self) -> Terms:
        """What the judge has to know of the sides."""
        descriptions = [side.description for side in self.sides]
        shaken = self._side_with_twins()
        labels = [FURTHER, *(reading.label for reading in self.callings[0].readings)]
        return Terms(
            self.judged,
            self.space.dtype,
            self.whose or (self.sides[0].label, self.sides[1].label),
            shaken,
            has_weights=descriptions[shaken].weight_bytes > 0,
            has_values=any(one.is_drawn for one in self.recipe.inputs),
            causal=not any(description.bidirectional for description in descriptions),
            calibrated=self.limits.usual_values,
            fixed_steps="steps" in self.space.pins,
            usual=dict.fromkeys(labels, np.zeros(0)) | self.scales.usual,
            never_finite=self.scales.never_finite,
            may_refuse=self.may_refuse,
            b_is_code=not descriptions[1].exported,
            is_alone=self.is_of_one_model,
        )

    def _side_with_twins(self) -> int:
        if self.judged.rounded_weights is not None:
            return int(bool(self.callings[1].variant.rounded_to) and not self.callings[1].variant.planted)

        def merit(side: int) -> tuple[bool, ...]:
            # Shaking a narrow side does not work: its rounding swallows the noise.
            description = self.sides[side].description
            return side == self.judged.noisy, not description.precision, description.weight_bytes > 0

        return max((0, 1), key=merit)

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
        far = () if self.is_sequel or self.is_of_one_model else self.far
        far = tuple(replace(case, seed=(seed + case.seed) % 2**32) for case in far)
        cases = itertools.chain(itertools.islice(drawn, _UNKIND), lengths, far, drawn)
        for index, case in enumerate(itertools.islice(cases, count)):
            resized = self.space.support.any_shape and index % 3 != 1 and case not in far
            yield self.space.fit(case, resized=resized)

    @property
    def weight_count(self) -> float:
        return max(side.description.weight_count for side in self.sides)

    def work_of(self, case: Case) -> float:
        places = math.prod(self.recipe.sizes(self.adapted(case)).values())
        return self.products_in_a_place() * places + WORK_OF_A_CALL * self.weight_count

    def affordable(self, cases: list[Case]) -> list[Case]:
        """The far cases stay, since they were made only as long as is cheap."""
        far = {(case.steps, case.batch, case.extent) for case in self.far}
        kept = [case for case in cases if (case.steps, case.batch, case.extent) in far]
        return affordable(cases, self.space, self.work_of, kept)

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
            "padding on the left": not reached.get("padded left") and (not limits.holes or recipe.has("mask")),
            "gradients": not reached.get("gradients"),
            "gradients of the weights": reached.get("gradients") and not self.judged.picks[0],
        }
        gaps = [feature for feature, lacking in missing.items() if lacking]
        gaps += [f"{name} < {size}" for name, size in limits.smallest.items() if size > 1]
        gaps += [f"{name} other than a multiple of {size}" for name, size in limits.multiple.items() if size > 1]
        return (
            gaps
            + self.space.limits(reached, ("steps", "batch"))
            + untried(recipe, self.leading, limits.usual_values, reached)
        )

    def never_judged(self, judged: Collection[str]) -> list[str]:
        return [reading.label for reading in self.callings[0].readings if reading.label not in judged]
