"""The binding, as the report shows it."""

from ...cases.models.inputs import BATCH, STEPS
from ...reports.result import Link
from ..running.models.trial import ModelTrial
from .arrangement import Arrangement
from .readings import Pairing


def links_of(trial: ModelTrial, arrangement: Arrangement, pairing: Pairing) -> list[Link]:
    links = []
    for (
        slot,
        one,
    ) in zip(arrangement.slots, trial.recipe.inputs):
        names, shape = [], list(one.shape)
        for spec, calling in zip(slot.specs, trial.callings):
            fed_from = {given: f"{returned} → {given}" for returned, given in calling.state}
            names.append(fed_from.get(spec.name, spec.name) if spec else "")
        if any(feed.source == one.name and len(feed.order or shape) < len(shape) for feed in trial.callings[0].feeds):
            shape.remove(STEPS)  # A takes one step in a call
        shape = [size if size in (STEPS, BATCH) or isinstance(size, int) else "any" for size in shape]
        links.append(Link(role="text" if one.is_text else one.role, names=names, shape=shape))
    for pair in pairing.pairs:
        roles = {pair[0].axes.time: STEPS, pair[0].axes.batch: BATCH}
        sizes = [roles.get(axis, size) for axis, size in enumerate(pair[0].shape)]
        links.append(Link(role="output", names=[one.name for one in pair], shape=sizes))
    return links


def order_notes(arrangement: Arrangement, pairing: Pairing) -> list[str]:
    """A caller who goes by the interpreter's indices has to know where they are not the original's order."""
    if len(arrangement.sides) == 1 or arrangement.sides[1].description.ordered:
        return []
    a, b = (side.description for side in arrangement.sides)
    slots = [slot for slot in arrangement.slots if None not in slot.specs]
    arguments = [spec.name for spec in a.inputs]
    slots.sort(key=lambda slot: arguments.index(name) if (name := slot.name.partition(".")[0]) in arguments else 0)
    partners = {"inputs": [slot.present[1].name for slot in slots], "outputs": [pair[1].name for pair in pairing.pairs]}
    notes = []
    for what, specs in (("inputs", b.inputs), ("outputs", b.outputs)):
        listed = [spec.name for spec in specs if spec.name in partners[what]]
        if listed != partners[what] and len(listed) == len(partners[what]):
            notes.append(
                f"{arrangement.sides[1].label} lists its {what} as {', '.join(listed)}. In the original's order they "
                f"are {', '.join(partners[what])}: call it by name, and not by index."
            )
    return notes


def guesses_of(arrangement: Arrangement) -> tuple[str, ...]:
    """What no name and no option has settled, each with the option that would."""
    guesses = []
    by_order = [" = ".join(spec.name for spec in slot.present) for slot in arrangement.slots if slot.by_order]
    if len(by_order) > 1:
        guesses.append(f"Only their order paired {', '.join(by_order)}. If that is wrong, add --bind A_NAME=B_NAME.")
    layout, main = arrangement.layout, arrangement.slots[0].name
    if not arrangement.layout_told and layout.time is not None and layout.batch is not None:
        guesses.append(f"Axis {layout.time} of {main} was guessed to be its steps. If that is wrong, add --layout.")
    return tuple(guesses)
