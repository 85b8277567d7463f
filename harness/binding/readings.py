"""What each side returns: which outputs are state, which are compared, and where they have their axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...cases.errors import UsageError
from ...cases.models.inputs import Axes
from ...cases.problem import Outputs
from ...implementations.layers.tensors import natural
from ...implementations.names import key
from ...implementations.programs.calling import Calling, Reading
from ...implementations.programs.program import Description
from .arrangement import Arrangement
from .first_call import Sizes
from .outputs import Output, find_state, named_alike, output_axes, pair_outputs
from .told import IGNORED, Told

States = list[dict[str, str]]  # for each side: the output that each of its state inputs is fed from


@dataclass(frozen=True)
class Pairing:
    pairs: Sequence[tuple[Output, ...]]
    unpaired: list[list[Output]]  # for each side


def states_of(arrangement: Arrangement, sizes: Sizes, told: Told) -> States:
    """The main input is always data: a denoiser's output fits that too."""
    found, named = [], [given for _, given in told.state] + [n for n, role in told.roles.items() if role == "state"]
    slots = {one.name: slot for one, slot in zip(arrangement.recipe.inputs, arrangement.slots)}
    for side, calling in enumerate(arrangement.callings):
        problem = arrangement.problem(side, *sizes)
        inputs, candidates = {one.name: one for one in problem.inputs}, {}
        for feed in calling.feeds[1:]:
            one = inputs[feed.source]
            # In a frame of a fixed size, an axis of a state may only happen to be as long as the steps.
            takers = [k for k, spec in enumerate(slots[one.name].specs) if spec]
            is_frame = all(map(arrangement.fixed_steps, takers)) and feed.order is None
            has_steps = one.axes.time is not None and not is_frame
            may_be = one.role in ("values", "constant") and not has_steps and feed.name not in told.roles
            if may_be or feed.name in named:
                candidates[feed.name] = feed.placed(problem.values[feed.source])
        found.append(find_state(candidates, arrangement.outputs(side, *sizes), told.state))
    if len(found) == 2 and not told.state:
        found = _fed_back_alike(arrangement, sizes, found)
    for returned, given in told.state:
        if not any(own.get(given) == returned for own in found):
            names = [", ".join(names_of(arrangement, side, sizes)) for side in range(len(found))]
            listed = "; ".join(f"{side.label} has {own}" for side, own in zip(arrangement.sides, names))
            raise UsageError(f"--state {returned}={given} is no output and further input of one side: {listed}.")
    return found


def _fed_back_alike(arrangement: Arrangement, sizes: Sizes, found: States) -> States:
    """Two sides with the same inputs and outputs, place by place, must not be wired by two different guesses.

    A side whose names tell keeps its own wiring, since it may well return its states in another order.
    """
    outputs = [arrangement.outputs(side, *sizes) for side in (0, 1)]
    places = [_in_their_places(side.description, returned) for side, returned in zip(arrangement.sides, outputs)]
    shapes = [[returned[name].shape for name in names] for returned, names in zip(outputs, places)]
    is_by_place = all(side.description.ordered for side in arrangement.sides)
    is_told = [any(named_alike(*pair) for pair in wiring.items()) for wiring in found]
    has_same_inputs = all(None not in slot.specs for slot in arrangement.slots)
    if shapes[0] != shapes[1] or not (is_by_place and has_same_inputs) or all(is_told):
        return found
    lead = max((0, 1), key=lambda side: (is_told[side], len(found[side])))
    inputs = {slot.present[lead].name: slot.present[1 - lead].name for slot in arrangement.slots}
    partners = dict(zip(places[lead], places[1 - lead]))
    mirrored = {inputs[given]: partners[returned] for given, returned in found[lead].items()}
    return [mirrored, found[1]] if lead else [found[0], mirrored]


def _in_their_places(description: Description, outputs: Outputs) -> list[str]:
    """An export lists a name twice where its original returns one tensor twice."""
    declared = [spec.name for spec in description.outputs]
    return declared if set(declared) == set(outputs) else list(outputs)


def names_of(arrangement: Arrangement, side: int, sizes: Sizes) -> list[str]:
    declared = [spec.name for spec in arrangement.sides[side].description.inputs]
    fed = [feed.name for feed in arrangement.callings[side].feeds]
    return list(dict.fromkeys([*declared, *fed, *arrangement.outputs(side, *sizes)]))


def outputs_of(arrangement: Arrangement, side: int, sizes: Sizes) -> list[Output]:
    steps, batch = arrangement.fixed_steps(side) or sizes[0], sizes[1]
    outputs, resized = arrangement.outputs(side, *sizes), {}
    if not arrangement.fixed_batch:
        resized["batch"] = arrangement.outputs(side, steps, batch + 1) or arrangement.outputs(side, steps, 2 * batch)
    if not arrangement.fixed_steps(side):
        resized["time"] = arrangement.outputs(side, 2 * steps, batch)
    own = arrangement.callings[side].feeds[0].own(arrangement.recipe.inputs[0].axes)
    wanted = {"batch": batch, "time": steps} if own.batch is not None else {"time": steps}
    axes = output_axes(outputs, resized, wanted, own)
    names = list(outputs) if arrangement.sides[side].description.ordered else sorted(outputs, key=natural)
    return [Output(name, axes[name], outputs[name]) for name in names]


def paired(arrangement: Arrangement, outputs: list[list[Output]], states: States, told: Told) -> Pairing:
    """A state is compared through the outputs that follow from it, and directly where both sides hold it alike."""
    wanted = [[one for one in own if one.name not in told.ignored] for own in outputs]
    if not all(wanted):
        raise UsageError(f"With every output {IGNORED}, nothing is left to compare. Drop a --bind.")
    left = [[one for one in own if one.name not in fed.values()] or list(own) for own, fed in zip(wanted, states)]
    if len(outputs) == 1:
        return Pairing([(one,) for one in left[0]], [[]])
    ordered = [_is_by_place(side.description, own) for side, own in zip(arrangement.sides, outputs)]
    pairs = pair_outputs(left, told.pairs, ordered)
    if len(left[0]) == len(left[1]) and (len(left[0]) == 1 or [a.name for a in left[0]] == [b.name for b in left[1]]):
        pairs, left = pairs + list(zip(*left)), [[], []]  # they differ in their shapes
    taken = [{pair[k].name for pair in pairs} for k in (0, 1)]
    fed_back = [
        [one for one in own if one.name in set(fed.values()) - done] for own, fed, done in zip(wanted, states, taken)
    ]
    for slot in arrangement.slots:
        # Under other names, two states may well be laid out differently.
        fed = [own.get(spec.name) if spec else None for spec, own in zip(slot.specs, states)]
        alike = len({key(spec.known_as or spec.name) for spec in slot.present}) == 1 or not slot.named_as_state
        found = [[one for one in own if one.name == name] for own, name in zip(fed_back, fed)]
        if all(found) and (alike or slot.data is not None):
            pairs.append((found[0][0], found[1][0]))
    for k in (0, 1):
        # One side only returns the final state that the other is fed back.
        if not states[k] and left[k]:
            own = [fed_back[0], fed_back[1]]
            own[k] = left[k]
            for a, b in pair_outputs(own, told.pairs, ordered):
                pairs.append((replace(a, is_final=True), replace(b, is_final=True)))
    taken = [{pair[k].name for pair in pairs} for k in (0, 1)]
    unpaired = [[one for one in own if one.values.size and one.name not in done] for own, done in zip(left, taken)]
    return Pairing(pairs, unpaired)


def _is_by_place(description: Description, outputs: list[Output]) -> bool:
    """Code that returns a dict is read by its keys, so the order of those means nothing."""
    has_keys = not description.outputs and not all(one.name.partition(".")[0] == "output" for one in outputs)
    return description.ordered and not has_keys


def doubt_of(arrangement: Arrangement, pairing: Pairing) -> str:
    if not any(pairing.unpaired):
        return ""
    each = []
    for side, own in zip(arrangement.sides, pairing.unpaired):
        if own:
            each.append(f"only {side.label} returns {', '.join(f'{one.name} {list(one.shape)}' for one in own)}")
    names = [one.name for own in pairing.unpaired for one in own]
    ignoring = " ".join(f"--bind {name}={IGNORED}" for name in names[:4])
    if all(pairing.unpaired):
        first = "=".join(own[0].name for own in pairing.unpaired)
        return f"{' and '.join(each)}. If they belong together, add --bind {first}; to leave them out, {ignoring}"
    return f"{each[0]}. To leave that out, add {ignoring}"


def with_readings(
    arrangement: Arrangement, outputs: list[list[Output]], pairing: Pairing, states: States
) -> list[Calling]:
    callings = []
    labels: list[str] = []
    for pair in pairing.pairs:
        name = pair[0].name
        labels.append(f"{name} as {pair[-1].name}" if name in labels else name)
    for k, calling in enumerate(arrangement.callings):
        sides = (pair[k] for pair in pairing.pairs)
        readings = tuple(Reading(one.name, label, one.axes, one.is_final) for one, label in zip(sides, labels))
        state = tuple((returned, given) for given, returned in states[k].items())
        callings.append(
            replace(calling, readings=readings, state=state, known=frozenset(one.name for one in outputs[k]))
        )
    return callings


def in_order(arrangement: Arrangement, pairing: Pairing) -> tuple[list[Axes], dict[str, str], list[str]]:
    """How to read B's outputs, those that are in the wrong order, and notes.

    Axes in another order are a fault, unless the inputs have them so too, or fixed sizes leave no choice.
    """
    axes, misordered, notes = [], {}, []
    permuted = any(
        feed.order != other.feeds[0].order
        for feed in arrangement.callings[0].feeds[:1]
        for other in arrangement.callings
    )
    fixed = arrangement.fixed_batch and any(arrangement.fixed_steps(side) for side in (0, 1))
    for a, b in pairing.pairs:
        same_words = set(a.order) == set(b.order)
        # Two decoders may return sequences of other lengths.
        alike = a.shape == b.shape or (a.values.ndim == b.values.ndim and a.values.dtype.kind in "iu")
        axes.append(a.axes if alike and not permuted and (fixed or not same_words) else b.axes)
        if axes[-1] is b.axes and a.order != b.order and same_words and not permuted:
            words = f"as [{', '.join(b.order)}], not [{', '.join(a.order)}]"
            if fixed:
                notes.append(f"{arrangement.sides[1].label} returns {b.name} {words}, as its fixed sizes say.")
            else:
                misordered[a.name] = words
    return axes, misordered, notes
