"""The sizes at which B, too, runs the example, and those of the further trial calls."""

import itertools
import math

from ...cases.errors import Unavailable
from ...cases.models.inputs import BATCH, STEPS
from ...cases.problem import Outputs
from ...cases.thresholds import SHORT_TRIAL
from .arrangement import Arrangement
from .probe import is_costly
from .shapes import BAKED, LIKELY

Sizes = tuple[int, int]  # steps and batch
_FEW_ROWS = 3


def sizes_for_all(arrangement: Arrangement, search: bool = True) -> Sizes:
    """The example's; or else the likely ones, and last those that a trace may have baked in."""
    own = arrangement.sizes[STEPS], arrangement.fixed_batch or arrangement.sizes[BATCH]
    sides = range(len(arrangement.sides))
    # With one step or one row, a model may squeeze an axis away.
    roomy = [(own[0] if own[0] > 1 else 5, own[1] if own[1] > 1 else 3), own]
    is_traced = any(side.description.exported for side in arrangement.sides)
    baked = BAKED if is_traced else [(steps, own[1]) for steps, _ in BAKED]  # code seldom fixes its batch
    candidates = itertools.chain(roomy, LIKELY, baked if search else ())
    reachable = (
        (arrangement.fixed_steps(-1) or steps, arrangement.fixed_batch or batch) for steps, batch in candidates
    )
    for sizes in dict.fromkeys([*((steps, arrangement.fixed_batch or batch) for steps, batch in roomy), *reachable]):
        failure = arrangement.reply(sides[-1], *sizes).failure
        if failure and failure.fatal:
            break
        if (
            not failure
            and arrangement.outputs(0, *sizes)
            and not any(arrangement.is_too_short(k, *sizes) for k in sides)
        ):
            return _keeping_rows(arrangement, *sizes)
    side = next((side for side in sides if not arrangement.outputs(side, *own)), sides[-1])
    complaint = arrangement.probe(side).complaint(arrangement.problem(side, *own).values)
    raise Unavailable(f"{complaint} If that is not how it is called, give an example with --data, or use --bind.")


def _keeping_rows(arrangement: Arrangement, steps: int, batch: int) -> Sizes:
    if arrangement.fixed_batch or arrangement.has_fixed_steps:
        return steps, batch
    keeping = (length for length in (steps, *range(1, 129)) if _keeps_rows(arrangement, length, batch))
    return next(keeping, steps), batch


def _keeps_rows(arrangement: Arrangement, steps: int, batch: int) -> bool:
    """A reshape to a baked length also runs at other lengths, and then returns another number of rows."""
    exported = [k for k, side in enumerate(arrangement.sides) if side.description.exported]
    for side, rows in itertools.product(exported, (batch, batch + 1)):
        if not any(rows in array.shape for array in arrangement.outputs(side, steps, rows).values()):
            return False
    return True


def sizes_for_trials(arrangement: Arrangement, sizes: Sizes) -> Sizes:
    """Return smaller sizes than a costly example's, if the sides behave there as they do on the example."""
    steps, batch = sizes
    further = math.prod(options[0] for options in arrangement.recipe.other_sizes.values())
    if not is_costly(arrangement.sides, steps * batch * further):
        return sizes
    rows = arrangement.fixed_batch or min(batch, _FEW_ROWS)
    for length in (steps,) if arrangement.has_fixed_steps else (min(steps, SHORT_TRIAL), steps):
        is_alike = all(
            _scales_alike(arrangement, side, sizes, (length, rows)) for side in range(len(arrangement.sides))
        )
        if is_alike and (length == steps or arrangement.fixed_batch or _keeps_rows(arrangement, length, rows)):
            return length, rows
    return sizes


def _scales_alike(arrangement: Arrangement, side: int, large: Sizes, small: Sizes) -> bool:
    """Return whether each axis of an output that is shorter at the small sizes also grows with them.

    That is not so where a model pads short inputs, or makes a single frame of them.
    """
    if small == large:
        return True
    steps, batch = small
    example, outputs = arrangement.outputs(side, *large), arrangement.outputs(side, *small)
    grown = []
    if steps < large[0]:
        grown.append(arrangement.outputs(side, 2 * steps, batch))
    if batch < large[1]:
        grown.append(arrangement.outputs(side, steps, batch + 1))
    if any(_ranks(other) != _ranks(example) for other in (outputs, *grown)):
        return False
    for name, array in outputs.items():
        for axis, size in enumerate(array.shape):
            has_shrunk = size != example[name].shape[axis]
            if has_shrunk and (size == 0 or all(other[name].shape[axis] == size for other in grown)):
                return False
    return True


def _ranks(outputs: Outputs) -> dict[str, int]:
    return {name: array.ndim for name, array in outputs.items()}
