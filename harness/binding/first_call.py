"""The sizes at which B, too, runs the example."""

import itertools

from ...cases.errors import Unavailable
from ...cases.models.inputs import BATCH, STEPS
from .arrangement import Arrangement
from .shapes import BAKED, LIKELY

Sizes = tuple[int, int]  # steps and batch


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
    """A reshape to a baked length also runs at other lengths, and then returns another number of rows."""
    exported = [k for k, side in enumerate(arrangement.sides) if side.description.exported]

    def keeps_rows(length: int) -> bool:
        for side, rows in itertools.product(exported, (batch, batch + 1)):
            if not any(rows in array.shape for array in arrangement.outputs(side, length, rows).values()):
                return False
        return True

    if arrangement.fixed_batch or any(STEPS in fixed for fixed in arrangement.fixed):
        return steps, batch
    return next(filter(keeps_rows, (steps, *range(1, 129))), steps), batch
