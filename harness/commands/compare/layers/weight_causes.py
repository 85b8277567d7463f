"""What is wrong in the weights that B holds, in the names of its file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from .....cases.problem import GATED, Weights
from .....cases.thresholds import COARSEST_STORAGE
from .....implementations.conventions.behaviour import IF_INTENDED
from .....implementations.conventions.catalogue import CAUSES, in_use, split
from .....implementations.conventions.formula import copying_biases
from .....implementations.conventions.record import Finding, Words, listed, placed
from .....implementations.conventions.switches import CANONICAL, Allowance, Switches
from .....implementations.layers.coarse import grid_of, is_rounded_to_four_bits
from .....implementations.layers.layer import Stack
from .....reports.result import Cause
from ....explaining.causes import plain_cause
from .mapping import LayerWeights, Relation, acting, relation


@dataclass(frozen=True)
class Port:
    """B's layers, beside A's weights."""

    label: str
    section: str
    stack: Stack
    own: LayerWeights
    original: LayerWeights

    def finding(self, switches: Switches, index: int = 0) -> Finding:
        layer, direction = divmod(index, self.stack[0].directions)
        keys = self.stack[layer].keys[direction] if self.stack[layer].keys and self.own.form == "torch" else {}
        named = tuple(keys[role] for role in GATED) if keys.keys() >= set(GATED) else ()
        return Finding(Allowance().switched(**switches), self.own.cell, self.own.form, held=True, keys=named)

    def place(self, index: int) -> str:
        layer, direction = divmod(index, self.stack[0].directions)
        parts = [f"the {('forward', 'reverse')[direction]} direction"] if self.stack[0].directions == 2 else []
        return " of ".join(parts + ([self.stack[layer].name] if len(self.stack) > 1 else []))

    def everywhere(self, words: Words) -> Words:
        if len(self.own.weights) == 1:
            return words
        return words._replace(
            fix=f"{words.fix}, and likewise in {'all its layers' if self.stack[1:] else 'the reverse direction'}"
        )

    def reworded(self, cause: Cause, switches: Switches) -> Cause:
        """For a cause that all of its weights have."""
        words = CAUSES[cause.id].worded(self.finding(switches))
        return structs.replace(cause, **self.everywhere(words)._asdict())


def causes_by_direction(port: Port, unit: float) -> tuple[list[Cause], list[Relation]]:
    """Where no one convention maps all the weights exactly. These causes have no switches."""
    weights, count = port.own.weights, len(port.own.weights)
    relations = [relation(port.original.part(k), port.own.part(k), unit) for k in range(count)]
    exchanged = replace(port.own, weights=tuple(weights[k ^ (port.stack[0].directions - 1)] for k in range(count)))
    if all({"w_ih", "w_hh"} <= set(one.unrelated) for one in relations):
        words = {"summary": "holds other weights altogether"}
        if relation(port.original, exchanged, unit).exact:
            words = {"summary": "holds each direction's weights in the other direction", "fix": "exchange the two"}
        return [plain_cause("different-weights", port.label, port.section, **words)], relations
    each = [dict(_faults(port, k, one, unit)) for k, one in enumerate(relations)]
    causes = []
    for key in (key for key in CAUSES if any(key in faults for faults in each)):
        found = {k: faults[key] for k, faults in enumerate(each) if key in faults}
        if len(found) == count and all(words.value == found[0].value for words in found.values()):
            listing = [found[0] if key == "reduced-precision" else port.everywhere(found[0])]
        else:
            listing = [placed(words, port.place(k), only=len(found) == 1) for k, words in found.items()]
        causes += [plain_cause(key, port.label, port.section, **words._asdict()) for words in listing]
    return causes, relations


def _faults(port: Port, index: int, found: Relation, unit: float) -> Iterator[tuple[str, Words]]:
    finding = port.finding(found.switches, index)
    own, original = port.own.part(index), port.original.part(index)
    yield from ((key, CAUSES[key].worded(finding)) for key in split(finding.allowance, Allowance()))
    left = [*found.near, *found.unrelated]
    if "w_ch" in left and original.weights[0].w_ch is None:
        left.remove("w_ch")
        yield "peepholes", Words(None, "has peepholes, and the original has none", CAUSES["peepholes"].imitation)
    if "bias" in left and (surplus := _surplus_bias(relation(own, original, unit), finding)):
        left.remove("bias")
        yield surplus
    if not left:
        return
    mapped = replace(original, weights=(in_use(original.weights[0], own.cell, finding.conventions),))
    wanted, held = (np.concatenate([acting(one)[name] for name in left]) for one in (mapped, own))
    gap = np.abs(wanted - held).max()
    if not found.unrelated and gap < COARSEST_STORAGE * np.abs(wanted).max():
        for whose, layer in (("holds its", own), ("holds in full the original's", original)):
            if grid := grid_of(layer.weights[0], left, layer.cell):
                fix = f"copy the weights without {'printing' if grid == 'digits' else 'quantising'} them; {IF_INTENDED}"
                how = "printed with few digits" if grid == "digits" else "quantised"
                yield "reduced-precision", Words(grid, f"{whose} weights {how}", fix)
                return
    if is_rounded_to_four_bits(own.weights[0], mapped.weights[0], left):
        yield "reduced-precision", Words("int4", "holds its weights in four bits", f"keep more bits; {IF_INTENDED}")
        return
    names = listed(_names(left, mapped.weights[0], own.weights[0], finding))
    correlation = f", correlation {np.corrcoef(wanted, held)[0, 1]:.3f}" if wanted.std() and held.std() else ""
    fix = f"copy {names} from the original" if found.unrelated else CAUSES["different-weights"].fix
    yield "different-weights", Words(None, f"holds other values in {names} (off by up to {gap:.2g}{correlation})", fix)


def _surplus_bias(backwards: Relation, finding: Finding) -> tuple[str, Words] | None:
    """A's biases may follow from B's, though B's do not from A's."""
    conventions, names = CANONICAL.switched(backwards.switches), finding.arrays[2:]
    if "bias" in (*backwards.near, *backwards.unrelated):
        return None
    if conventions.candidate_bias_outside:
        summary = "has a bias inside the candidate's reset gate, where the original has it outside"
        return "gru-candidate-bias", Words(None, summary, copying_biases(finding))
    scales = conventions.bias_scale
    if set(scales) <= {0, 1} and (surplus := [name for name, scale in zip(names, scales) if not scale]):
        summary = f"has values in {listed(surplus)} that the original does not add"
        return "bias-handling", Words("surplus", summary, f"set {listed(surplus)} to zeros")
    if scales != (1, 1):
        return "bias-handling", Words("rescaled", "has the original's biases at another scale", copying_biases(finding))
    return None


def _names(roles: list[str], wanted: Weights, held: Weights, finding: Finding) -> Iterator[str]:
    others = {"w_ih": finding.arrays[0], "w_hh": finding.arrays[1], "w_hr": "the projection", "w_ch": "the peepholes"}
    yield from (others[role] for role in roles if role != "bias")
    if "bias" in roles:
        same = [np.allclose(getattr(wanted.biased(), name), getattr(held.biased(), name)) for name in GATED[2:]]
        yield from [name for name, alike in zip(finding.arrays[2:], same) if not alike] or finding.arrays[2:]


def with_conventions(port: Port, relations: list[Relation], kept: list[Cause]) -> tuple[Weights, ...]:
    """A's weights, with just those of B's conventions that are among the `kept` causes."""
    names = {name for cause in kept for name in CAUSES[cause.id].switches} | {"form"}
    conventions = [CANONICAL.switched({n: v for n, v in one.switches.items() if n in names}) for one in relations]
    weights = [in_use(one, port.own.cell, own) for one, own in zip(port.original.weights, conventions)]
    return tuple(replace(one, w_ch=None) if own.ignores_peepholes else one for one, own in zip(weights, conventions))
