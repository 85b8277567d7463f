"""The cases that reach what a model declares, and the words for what no case reaches."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..case import EVERY_ID, MODEL, Case
from ..space import Space
from .drawing import STRETCH
from .inputs import ModelInput
from .recipe import Recipe

CHUNKS = (4, 8, 16, 32, 64, 128, 256, 512)
_MOST_SWEEPS = 128
_MOST_VALUES = 1_000_000  # in the outputs of one case


def straddling(space: Space, example: int, seed: int) -> list[Case]:
    """Lengths just short of each usual chunk, at it and just past it; and the example's own."""
    lengths = [2 * example + 1, 1, 2, *(chunk + step for chunk in CHUNKS for step in (-1, 0, 1)), example]
    if not space.support.any_shape:
        lengths = [1, 17, 64, 129, 513, example]
    batch = {True: 1, False: 2}
    cases = [Case(MODEL, n, batch[n > 1024], seed=(seed + n) % 2**32) for n in lengths if 0 < n <= 1_000_000]
    return [space.fit(case) for case in dict.fromkeys(cases)]


def _largest_id(recipe: Recipe) -> int:
    return max((int(one.domain.high) for one in recipe.inputs if one.role == "tokens" and one.is_id), default=-1)


def every_id(recipe: Recipe, space: Space, steps: int, rows: int, first: Sequence[int]) -> list[Case]:
    """Each row of each table, as far as a limited number of cases with so many `rows` reaches; and the `first` ones."""
    starts = list(range(0, _largest_id(recipe) + 1, rows))[:_MOST_SWEEPS]
    starts = [start for start in first if not starts or start >= starts[-1] + rows] + starts
    rows = min(rows, max(_largest_id(recipe) + 1, 2))
    return [space.fit(Case(MODEL, steps, rows, regime=EVERY_ID, seed=start)) for start in starts]


def rows_at_once(values_in_a_row: int) -> int:
    return int(np.clip(_MOST_VALUES // max(values_in_a_row, 1), 2, 1024))


def untried(recipe: Recipe, leading: Sequence[Case], usual_only: bool, reached: Mapping[str, int]) -> list[str]:
    gaps = []
    swept = 0
    for case in sorted((case for case in leading if case.regime == EVERY_ID), key=lambda case: case.seed):
        swept = case.seed + case.batch if case.seed <= swept else swept
    for one in recipe.inputs:
        high = one.domain.high
        if one.is_text:
            gaps.append(f"{one.name} with other words or characters than your data has")
        elif one.role == "tokens" and not one.is_id:
            gaps.append(
                f"{one.name} outside {0 if one.domain.zeros and one.domain.low == 1 else one.domain.low} to {high}"
            )
        elif one.role == "tokens" and swept <= high:
            gaps.append(f"most ids of {one.name} from {swept} to {high}")
        elif one.role == "constant":
            gaps.append(f"other values of {one.name}")
        elif one.is_drawn:
            gaps.append(_outside(one, usual_only))
    for place, (group, sizes) in enumerate(recipe.other_sizes.items(), 1):
        if longest := reached.get(f"along {place}"):
            gaps.append(f"{group} > {max(longest, *sizes)}")
        else:
            gaps.append(f"{group} other than {', '.join(map(str, sorted(sizes)))}")
    return gaps


def _outside(one: ModelInput, usual_only: bool) -> str:
    domain = one.domain
    if domain.unit_length:
        return f"{one.name} of another length than 1"
    ends = np.array([np.min(domain.low), np.max(domain.high)])
    if one.axes.time is not None and not usual_only:
        stretched = ends * STRETCH["spiky"]
        ends = np.array([min(ends[0], stretched[0]), max(ends[1], stretched[1])])
    low, high = np.clip(ends, 0 if domain.sign > 0 else -np.inf, 0 if domain.sign < 0 else np.inf)
    return f"{one.name} outside {low:.3g} to {min(high, np.max(domain.high)) if domain.at_most_one else high:.3g}"
