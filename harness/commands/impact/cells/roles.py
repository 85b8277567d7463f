"""Which side is A and which is B, what trains A's model, and what the two sides have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from .....implementations.conventions.switches import CANONICAL, Allowance, Conventions
from .....implementations.reference.entry import Reference
from .....reports.result import Cause, Comparison
from ....explaining.causes import accepting
from ....opening.opening import open_side
from ....opening.side import Side
from ....opening.workers.runner import InProcess


@dataclass(frozen=True)
class Roles:
    a: Side
    b: Side
    trainer: Side  # A, or the reference in its place
    # Where both sides depart from the reference alike, once for each. No fault, but an edit has to allow for it.
    shared: list[Cause]
    notes: list[str]


def _reference(conventions: Conventions) -> Side:
    return replace(open_side("reference"), runner=InProcess(Reference(conventions)))


def trains(side: Side, cell: str) -> bool:
    return side.support[cell].gradients and side.support[cell].weight_gradients


def assign_roles(
    sides: Sequence[Side], cell: str, comparison: Comparison, compare: Callable[[Sequence[Side]], Comparison]
) -> Roles:
    """`comparison` is what `compare` gave for the sides."""
    (a, b), notes = sides, [side.warning for side in sides if side.warning]
    if trains(b, cell) and not trains(a, cell):
        notes.append(f"{a.label} has no gradients, so it is B here.")
        a, b = b, a
    trainer, shared = a, []
    if not trains(a, cell) or len(comparison.sections[0].departs) == 2:
        alone = compare((a, open_side("reference")))
        own = [cause.id for cause in comparison.causes if cause.side == a.label]
        shared = [structs.replace(c, side=side.label) for c in alone.causes if c.id not in own for side in (a, b)]
    if not trains(a, cell):
        trainer = _reference(accepting(Allowance(a.declares.get(cell, CANONICAL)), alone.causes).conventions)
        notes.append("Neither side has gradients, so the reference trains, with A's conventions.")
        if alone.sections[0].unexplained:
            notes.append("A departs from the reference in an unexplained way, so the trained model may not suit it.")
    elif not trains(b, cell):
        notes.append("B has no gradients, so it only serves.")
    for side, other in ((a, b), (b, a)):
        if other.label == "reference" and cell in side.declares:
            # The comparison's reference did the same, and the verdict must be about what is trained.
            following = _reference(side.declares[cell])
            a, b, trainer = (following if role is other else role for role in (a, b, trainer))
            notes.append(
                f"The reference follows the convention that {side.label} declares for a {cell}. To see what that "
                "convention costs, name torch or cudnn-model in the reference's place."
            )
    return Roles(a, b, trainer, shared, notes)
