"""At a kink or a tie, two right gradients differ. That excuses a gap only where the kink can be shown."""

import numpy as np

from ....cases.dtypes import Array
from ....cases.thresholds import KINK_JUMP, KINK_REST, RUNS
from ....implementations.programs.precision import Shake
from ..diff import difference
from .shaking import Pair, Shaking, moves_of


def is_at_a_kink(shaking: Shaking, outputs: Pair, names: list[str]) -> bool:
    """Whether A's own gradients jump here, and the sides agree on either side of the jump."""
    gaps = {name: _largest(difference(outputs[0][name], outputs[1][name])) for name in names}
    if not np.isfinite(list(gaps.values())).all():
        return False
    if not shaking.has_values:
        return _twins_jump(shaking, outputs, gaps)
    above, below = (shaking.both_sides(Shake(0, weights=frozenset(), offset=sign)) for sign in (1, -1))
    for name, gap in gaps.items():
        if not all(name in nudged for nudged in (*above, *below)):
            return False
        jump = max(_largest(difference(a[name], outputs[0][name])) for a, _ in (above, below))
        rest = max(_largest(difference(a[name], b[name])) for a, b in (above, below))
        if not (jump >= KINK_JUMP * gap and rest <= KINK_REST * gap):
            return False
    return True


def _twins_jump(shaking: Shaking, outputs: Pair, gaps: dict[str, float]) -> bool:
    """Token ids cannot be nudged, so it is the shaken weights that must cross the kink."""
    twins = shaking.twins(RUNS)
    for name, gap in gaps.items():
        moves = moves_of(name, outputs[shaking.call.side][name], twins)
        if max(map(_largest, moves), default=0.0) < KINK_JUMP * gap:
            return False
    return True


def _largest(array: Array) -> float:
    """NaN if any value is."""
    return float(np.abs(array).max(initial=0))
