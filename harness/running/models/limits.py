"""The cases that a pair of models takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ....cases.case import GIVEN, Case
from ....cases.models.recipe import Recipe
from ....cases.space import Space

_MAX_VALUES = 4_000_000  # in the inputs of a generated case
_UNUSUAL = ("saturated", "spiky", "driven", "memory")


@dataclass(frozen=True)
class Limits:
    # Each of these has `steps`, `batch`, or both.
    example: Mapping[str, int] = field(default_factory=dict)  # sizes at which both sides ran
    usual: Mapping[str, int] = field(default_factory=dict)  # for experiments: the same, or cheaper ones
    smallest: Mapping[str, int] = field(default_factory=dict)
    largest: Mapping[str, int] = field(default_factory=dict)
    multiple: Mapping[str, int] = field(default_factory=dict)  # a side takes only multiples of this
    garbage: bool = False  # both sides are told the lengths, so anything may lie in the padding
    holes: bool = True  # blank steps mean the same to both sides wherever they lie
    usual_values: bool = False  # a side clips all others
    any_frame: bool = False  # streaming sides take any number of steps in a call
    called_once: bool = False
    drawn_only: bool = False  # the user's data is left out

    def size(self, name: str, wanted: int) -> int:
        least, step = self.smallest.get(name, 1), self.multiple.get(name, 1)
        size = wanted if wanted >= least else wanted + least
        most = self.largest.get(name, 2**31)
        return min(size + -size % step, most - most % step)

    def nearest(self, case: Case, space: Space, recipe: Recipe) -> Case:
        """The nearest case that the models take."""
        twice = case.twice and not self.called_once
        if case.regime == GIVEN and not self.drawn_only:
            return space.fit(case, twice=twice)
        case = replace(case, resized=case.resized and any(sizes[1:] for sizes in recipe.other_sizes.values()))
        steps, batch = self.size("steps", case.steps), case.batch
        one_row = recipe.values_in(replace(case, steps=steps, batch=1, lengths=None))
        batch = max(1, min(batch, _MAX_VALUES // max(one_row, 1)))
        steps = max(1, min(steps, steps * _MAX_VALUES // max(one_row, 1)))
        is_blank = case.regime in ("sparse", "late")
        unfit = case.regime == GIVEN or (is_blank and not self.holes) or (case.regime in _UNUSUAL and self.usual_values)
        sizes = {"steps": self.size("steps", steps), "batch": self.size("batch", batch)}
        case = space.fit(case, **sizes, regime="typical" if unfit else case.regime, twice=twice)
        if case.lengths is None:
            return case
        lengths = list(case.lengths)
        if space.pins.get("batch") != 1 and "lengths" not in space.pins:
            # A batch is padded to its longest sequence, and some models rely on that.
            lengths[lengths.index(max(lengths))] = case.steps
        if recipe.sorted_lengths:
            lengths.sort(reverse=True)
        padding = case.padding if self.garbage and not self.usual_values else "zeros"
        return replace(case, lengths=tuple(lengths), padding=padding)
