"""A model against a model: the weights say what the cause would be, and running confirms it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .....cases.dtypes import UNIT_ROUNDOFF
from .....cases.errors import UsageError
from .....cases.problem import Weights
from .....cases.thresholds import THRESHOLD
from .....implementations.conventions.catalogue import CAUSES, is_allowed, split
from .....implementations.conventions.switches import Allowance, Switches
from .....implementations.layers.coarse import half_type_of
from .....implementations.layers.layer import Layer, Stack, all_weights, spelled, stack_name
from .....implementations.layers.tensors import coarsest
from .....reports.result import Cause
from ....explaining.causes import causes_of, with_accepted
from ....opening.hosting import Host, support_of, turned
from ....running.cells.trial import CellTrial, Suspicion
from ....settings import Settings
from .mapping import LayerWeights, relation, relative_gap
from .trials import choose_dtype, layer_trial
from .weight_causes import Port, causes_by_direction, with_conventions


def units(pairs: Sequence[tuple[Layer, Layer]]) -> Iterator[tuple[Stack, Stack]]:
    """Each pair alone, except the layers of a live stack with code of its own, which runs only whole."""
    groups: dict[object, list[tuple[Layer, Layer]]] = {}
    for pair in pairs:
        whole = next((layer.live for layer in pair if layer.live and not layer.live.plain), pair)
        groups.setdefault(whole, []).append(pair)
    for group in groups.values():
        yield tuple(a for a, _ in group), tuple(b for _, b in group)


def between_layers(hosts: Sequence[Host], pair: Sequence[Stack], settings: Settings) -> CellTrial:
    stacks, notes = _comparable(pair, hosts)
    name = " vs ".join(dict.fromkeys(map(stack_name, stacks)))
    support = support_of(stacks[0]) & support_of(stacks[1])
    dtype = choose_dtype([*stacks[0], *stacks[1]], support, settings)
    held_as = list(map(half_type_of, stacks))
    stored = coarsest([dtype, *held_as])
    sides = [replace(host.side(stack, dtype), declares={}) for host, stack in zip(hosts, stacks)]
    if all(stack[0].backwards for stack in stacks):
        sides = list(map(turned, sides))

    views = [tuple(_as_cell_of(layer.folded(), stacks) for layer in stack) for stack in stacks]
    weights = [LayerWeights(view[0].cell, all_weights(view), view[0].conventions, view[0].form) for view in views]
    port = Port(sides[1].label, name, stacks[1], weights[1], weights[0])
    switches, roundoff = _mapping(weights, UNIT_ROUNDOFF[dtype], UNIT_ROUNDOFF[stored])
    allowances = [Allowance(one.conventions, roundoff) for one in weights]
    allowances[1] = allowances[1].switched(**switches or {})
    shared, coarse = _shared(allowances), int(held_as[1] == stored)
    if roundoff and not switches and (lent := _lent(stacks, coarse, weights[coarse].weights)):
        # At a half type's roundoff, most cases of a trained model are chaotic.
        notes.append(
            f"The weights are the same up to {stored}'s rounding. Both sides ran with those of "
            f"{sides[coarse].label}, so what that rounding costs was not measured."
        )
        return replace(between_layers(hosts, lent, settings), notes=tuple(notes))
    if roundoff:
        notes.append(f"The weights are the same only up to {stored}'s rounding, so outputs are judged at that.")
    found = [c for one, side in zip(allowances, sides) for c in causes_of(one, side, views[0][0].cell, name, shared)]
    held = split(Allowance().switched(**switches or {}), Allowance())
    found = [port.reworded(c, switches or {}) if c.side == port.label and c.id in held else c for c in found]
    allowed = [cause for cause in found if is_allowed(cause.id, settings.allow)]

    # Weights that are a few roundings apart are the same if the outputs are; further apart, they never are.
    if switches is None and relative_gap(*weights) > THRESHOLD * UNIT_ROUNDOFF[dtype]:
        unlike, relations = causes_by_direction(port, UNIT_ROUNDOFF[stored])
        accepted = [cause for cause in unlike if _accepts(cause, settings)]
        kept = [cause for cause in unlike if cause not in accepted]
        lent = _lent(stacks, 0, with_conventions(port, relations, kept)) if accepted else None
        if lent and all(CAUSES[cause.id].edit and cause.value not in ("surplus", "rescaled") for cause in kept):
            trial = between_layers(hosts, lent, settings)
            notes.append(f"Both sides ran with the weights of {sides[0].label}.")
            return replace(trial, allowed=(*accepted, *trial.allowed), notes=tuple(notes))
        found, allowed = unlike + found, (accepted if lent else []) + allowed

    trials = [layer_trial(view, dtype, support, sides, settings) for view in (views[0], views[int(switches is None)])]
    causes = [cause for cause in found if cause not in allowed]
    proofs = tuple(trial.only(k, allowances[k]) for k, trial in enumerate(trials))
    doubts = [*_unlike(stacks, [side.label for side in sides])]
    doubts += [f"{cause.side} {cause.summary}" for cause in causes if cause.id != "reduced-precision"]
    return replace(
        with_accepted(replace(trials[0], allowances=(shared, shared)), allowed),
        name=name,
        suspicion=Suspicion(causes, proofs) if causes else None,
        doubt="; ".join(doubts),
        allowed=tuple(allowed),
        notes=tuple(notes),
    )


def _accepts(cause: Cause, settings: Settings) -> bool:
    """Rounded weights are different ones too."""
    return cause.id in settings.allow or (cause.id == "reduced-precision" and "different-weights" in settings.allow)


def _lent(stacks: Sequence[Stack], lender: int, weights: tuple[Weights, ...]) -> list[Stack] | None:
    """Both sides, with `weights` from the lender in the other. Code of a user's own cannot be given any."""
    own, other = stacks[lender], stacks[1 - lender]
    if any(layer.live and not layer.live.plain for layer in other):
        return None
    count = own[0].directions
    borrowed = tuple(
        replace(layer.folded(), weights=weights[k * count : (k + 1) * count], dtype=own[0].dtype, live=None)
        for k, layer in enumerate(other)
    )
    if borrowed[0].peepholes and not other[0].peepholes:
        borrowed = tuple(replace(layer, runtime="reference") for layer in borrowed)
    return [borrowed, own] if lender else [own, borrowed]


def _comparable(pair: Sequence[Stack], hosts: Sequence[Host]) -> tuple[list[Stack], list[str]]:
    """An ONNX node always returns both directions; merging them is left to other nodes, which are not compared."""
    stacks, notes = list(pair), []
    for k, (layer, *_) in enumerate(pair):
        if any(one.conventions != layer.conventions for one in pair[k]):
            raise UsageError(f"The layers of {stack_name(pair[k])} have unlike conventions. Compare it as a function.")
        merge = layer.declared.merge or layer.extras.get("merge_mode")
        if merge and pair[1 - k][0].runtime == "onnx":
            notes.append(f"The directions were compared before {hosts[k].model.label} merges them ({merge}).")
            live = layer.live if layer.live and not layer.live.plain else None
            stacks[k] = (replace(layer, declared=replace(layer.declared, merge=""), extras={}, live=live),)
    return stacks, notes


def _as_cell_of(layer: Layer, stacks: Sequence[Stack]) -> Layer:
    """Beside a plain RNN with another activation, ReLU is a convention and not a cell."""
    if layer.cell != "rnn-relu" or stacks[0][0].cell == stacks[1][0].cell:
        return layer
    return replace(layer, cell="rnn-tanh", declared=replace(layer.declared, candidate="relu"))


def _mapping(weights: Sequence[LayerWeights], computed: float, stored: float) -> tuple[Switches | None, float]:
    """The switches that map A's weights onto B's exactly, if any do; and the coarser roundoff that it takes."""
    for unit in dict.fromkeys((computed, stored)):
        if (found := relation(weights[0], weights[1], unit)).exact:
            return found.switches, unit if unit > computed else 0.0
    return None, 0.0


def _shared(allowances: Sequence[Allowance]) -> Allowance:
    first, second = (split(allowance, Allowance()) for allowance in allowances)
    return Allowance().switched(**{n: v for cause, s in first.items() if second.get(cause) == s for n, v in s.items()})


def _unlike(stacks: Sequence[Stack], labels: Sequence[str]) -> Iterator[str]:
    """Differences for which the reference has no switch."""
    for k in (0, 1):
        for one, other in zip(stacks[k], stacks[1 - k]):
            if one.backwards and not other.backwards:
                yield f"only {labels[k]} runs this layer in reverse"
            if own := {n: v for n, v in one.unmodelled.items() if not np.array_equal(v, other.unmodelled.get(n, ""))}:
                yield f"{labels[k]} has {spelled(own)}, unlike the other side"
