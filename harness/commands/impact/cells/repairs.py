"""Which causes can be fixed around B, and B with those fixes applied.

A is the model that exists, so B is made to match it: B's own departures are undone, and A's are reproduced.
"""

from collections.abc import Sequence

from .....cases.case import Case
from .....implementations.conventions.catalogue import CAUSES
from .....implementations.conventions.layout import AXES
from .....implementations.conventions.switches import Allowance
from .....reports.impact.cells import Fix
from .....reports.result import Cause
from ....explaining.causes import accepting
from ....opening.side import Side
from .edits import with_axes_restored, with_weights_edited
from .jobs import Layer, layer_of

_UNUSED = {
    "state": "this model starts from a zero state and never reads the final one",
    "padding": "this model reads only real steps, and its padding is zeros",
    "directions": "this model has one direction",
    "projection": "this model has no projection",
}


def plan_fixes(causes: Sequence[Cause], b: Side, shape: Case) -> list[Fix]:
    """Every cause with what is done about it, B's own first."""
    fixes = []
    for cause in sorted(causes, key=lambda cause: cause.side != b.label):
        obstacle = _obstacle(cause, cause.side == b.label, shape)
        fixes.append(Fix(cause=cause, applied=not obstacle, text=obstacle or _edit(cause, cause.side == b.label)))
    return fixes


def _obstacle(cause: Cause, of_b: bool, shape: Case) -> str:
    known, conventions = CAUSES[cause.id], accepting(Allowance(), [cause]).conventions
    if known.shows_with and not (conventions.loses_state or conventions.crosses_state):
        return f"it costs nothing here, because {_UNUSED[known.shows_with]}"
    if conventions.only_direction == "reverse":
        return f"it costs nothing here, because {_UNUSED['directions']}"
    if mix_up := AXES.get(conventions.axes):
        if mix_up.only:
            return f"only x or only y is affected, so no edit around B helps: {cause.fix}"
        return "" if of_b else "only B is edited; name this side second to measure its repair"
    if known.edit and known.edit.needs_biases and not shape.bias:
        return "the edit needs a bias, and a side takes none"
    by_weights = known.edit and known.edit.reproduces(conventions) and not conventions.only_for
    if not (known.edit and by_weights) or (of_b and not known.edit.reversible(shape.cell, conventions)):
        where = f" In {cause.side} itself" if of_b or not conventions.changes() else " Instead"
        return f"no edit around B makes up for this.{where}: {cause.fix}"
    return ""


def _edit(cause: Cause, of_b: bool) -> str:
    edit, mix_up = CAUSES[cause.id].edit, AXES.get(cause.switches.get("axes", ""))
    if mix_up and mix_up.swaps:
        return "transpose x on its way into B, and y on its way out"
    return edit.imitation.format(cause.value) if edit and not of_b else cause.fix


def repaired(a: Side, b: Side, causes: Sequence[Cause], shared: Sequence[Cause], cell: str) -> Layer:
    """The real side B inside the edits for `causes`.

    What the sides share is reproduced and undone too: where a forget block lies depends on their gate order.
    """
    causes = [*causes, *(cause for cause in shared if CAUSES[cause.id].edit)]
    of_a, of_b = (accepting(Allowance(), [c for c in causes if c.side == side.label]).conventions for side in (a, b))
    layer = with_axes_restored(layer_of(b), AXES[of_b.axes]) if of_b.axes else layer_of(b)
    return with_weights_edited(layer, of_a, of_b, cell)
