"""Every convention by its id, and what follows from the table as a whole."""

import functools
from collections.abc import Collection

from ...cases.forms import FORMS
from ...cases.problem import Weights
from . import around, behaviour, formula, layout, lengths, training
from .edits import Edit
from .switches import CANONICAL, Allowance, Conventions, Switches, SwitchValue

GROUPS = {
    "layout": layout.CONVENTIONS,
    "formula": formula.CONVENTIONS,
    "lengths": lengths.CONVENTIONS,
    "behaviour": behaviour.CONVENTIONS,
    "trained models": behaviour.OF_TRAINED_MODELS,
    "around the model": around.CONVENTIONS,
    "training": training.CONVENTIONS,
}
CAUSES = {convention.id: convention for group in GROUPS.values() for convention in group}
# With a batch of 1, swapped axes do the same as a state that is lost at every step. The plainer one goes first.
SEARCHES = tuple(dict.fromkeys((layout.FRAMES, *(one for cause in CAUSES.values() for one in cause.searches))))
NUMBERS = {search.number.switch: search.number for search in SEARCHES if search.number}
# Switches that only refine others, and so go along with any cause.
DETAILS = ("form", "zeroes_padded_input", "unmasked_between_layers", "chunk")
PLACE = ("only_for", "only_layers", "only_direction")  # these go along with the causes that they name


def split(allowance: Allowance, base: Allowance) -> dict[str, Switches]:
    """The switches in which `allowance` departs from `base`, by cause id."""
    changes = allowance.changes(base)
    found = {key: {name: changes[name] for name in one.switches if name in changes} for key, one in CAUSES.items()}
    for cause in ("gate-activation", "cell-activation"):
        functions = [getattr(one.conventions, name) for one in (allowance, base) for name in CAUSES[cause].switches]
        if "hard_sigmoid" not in functions:
            found[cause].pop("slope", None)
    if allowance.flush:
        # The state that is left over takes the place of the given one: that is the leak, not a second cause.
        ignored = found["initial-state-ignored"].pop("ignores_state", "")
        found["state-leaks-between-calls"] |= {"ignores_state": ignored} if ignored else {}
    details, place = ({name: changes[name] for name in names if name in changes} for names in (DETAILS, PLACE))
    return {
        cause: switches | details | (place if cause in allowance.conventions.only_for else {})
        for cause, switches in found.items()
        if switches
    }


def is_allowed(cause: str, allow: Collection[str]) -> bool:
    return cause in allow or CAUSES[cause].part_of in allow


def at_place(conventions: Conventions, index: int, directions: int, layers: int) -> Conventions:
    """Those that hold for the weights at `index`."""
    if not conventions.only_for:
        return conventions
    layer, direction = divmod(index, directions)
    first, last = (k if k >= 0 else layers + k for k in conventions.only_layers)
    if first <= layer <= last and conventions.only_direction in ("", ("forward", "reverse")[direction]):
        return conventions
    switches = {name for cause in conventions.only_for for name in CAUSES[cause].switches}
    return conventions.switched({name: value for name, value in vars(CANONICAL).items() if name in switches})


def is_value(switch: str, value: SwitchValue, cell: str) -> bool:
    """Whether a switch that was read from a file can have this value."""
    default = Allowance().switches[switch]
    if isinstance(default, bool):
        return isinstance(value, bool)
    if isinstance(default, float):
        signed = switch in NUMBERS and not NUMBERS[switch].positive
        return type(value) in (int, float) and (-1e9 if signed else 0) <= value < 1e9  # type: ignore[operator]
    parts = value if isinstance(value, tuple) else (None,)
    unlisted = {
        "chunk": type(value) is int and value > 0,
        "only_for": all(part in list(CAUSES) for part in parts),
        "only_layers": [type(part) for part in parts] == [int, int],
        "only_direction": value in ("forward", "reverse"),
        **dict.fromkeys(("tanh_errors", "sigmoid_errors"), [type(p) for p in parts] == [float] * len(formula.KNOTS)),
    }
    if switch in unlisted:
        return unlisted[switch]
    return any(value == one.get(switch) for search in SEARCHES for form in FORMS for one in search.values(cell, form))


@functools.lru_cache(maxsize=256)
def _edits(cell: str, conventions: Conventions) -> list[Edit]:
    changed = conventions.changes().keys()
    edits = [one.edit for one in CAUSES.values() if one.edit and changed & set(one.switches)]
    return sorted((edit for edit in edits if edit.cell in ("", cell)), key=lambda edit: edit.stage)


def in_use(weights: Weights, cell: str, conventions: Conventions) -> Weights:
    """The canonical weights that a side with these conventions in effect uses."""
    for edit in _edits(cell, conventions):
        weights = edit.apply(weights, cell, conventions)
    return weights


def undone(weights: Weights, cell: str, conventions: Conventions) -> Weights:
    """What to give a side with these conventions, so that it in effect uses `weights`."""
    for edit in reversed(_edits(cell, conventions)):
        weights = edit.undo(weights, cell, conventions)
    return weights


def given_gradients(gradients: Weights, cell: str, conventions: Conventions) -> Weights:
    """The adjoint of `in_use`."""
    for edit in reversed(_edits(cell, conventions)):
        gradients = edit.adjoint(gradients, cell, conventions)
    return gradients


def undone_gradients(gradients: Weights, cell: str, conventions: Conventions) -> Weights:
    """The adjoint of `undone`."""
    for edit in _edits(cell, conventions):
        gradients = edit.undo_adjoint(gradients, cell, conventions)
    return gradients
