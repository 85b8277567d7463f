"""The ways in which people write a cell, in the order in which a survey tries them."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from .hints import hint
from .usage import Usage

Kinds: TypeAlias = dict[str, str]  # for each argument: a role, or else state, matrix or bias
Shapes: TypeAlias = tuple[tuple[int, ...], ...]

# A step runs on a whole sequence too, by broadcasting, but does not recur there. So sequences go first.
AXES = {
    "": ("TBI", "BTI", "BI", "TI", "I", "IB", "IBT"),
    "time-major": ("TBI", "BI", "TI", "I", "IB"),
    "batch-major": ("BTI", "BI", "TI", "I", "IB"),
}
# By the number of gates: how many of them each array may hold. Code that slices also runs on more gates than it has.
_MATRICES = {
    1: ((1, 1), (1,)),
    3: ((3, 3), (3,), (1,) * 6, (1,) * 3, (2, 1), (2, 2, 1, 1), (2, 1, 2, 1), (3, 2, 1)),
    4: ((4, 4), (4,), (1,) * 8, (1,) * 4),
}
_BIASES = {
    1: ((1, 1), (1,), ()),
    3: ((3, 3), (3,), (1,) * 6, (1,) * 4, (1,) * 3, (3, 1), (2, 1), (2, 2, 1, 1), (2, 1, 2, 1), ()),
    4: ((4, 4), (4,), (1,) * 8, (1,) * 4, ()),
}
_COUNTS = {(len(m), len(b)) for gates, listed in _MATRICES.items() for m in listed for b in _BIASES[gates]}


def assignments(names: Sequence[str], known: Kinds, has_weights: bool) -> Iterator[Kinds]:
    """Kinds for the arguments that have none. The data comes before or after the weights, and never among them."""
    free, have = [name for name in names if name not in known], Counter(known.values())
    for padding, states in itertools.product(((), ("lengths",), ("mask",)), (2, 1, 0)):
        data = (*(() if have["x"] else ("x",)), *("state",) * states, *padding)
        for front in range(len(data), -1, -1) if len(data) <= len(free) else ():
            rest = free[front : len(free) - len(data) + front]
            places = [name for name in free if name not in rest]
            for order, pattern in itertools.product(dict.fromkeys(itertools.permutations(data)), patterns(len(rest))):
                kinds = known | dict(zip(places, order)) | dict(zip(rest, pattern))
                if _is_complete(Counter(kinds.values()), has_weights):
                    yield {name: kinds[name] for name in names}


def patterns(count: int) -> list[tuple[str, ...]]:
    """Which of so many weights are matrices: any of a few; of many, the first, the last, or some of each group."""
    if count <= 6:
        return [*itertools.product(("matrix", "bias"), repeat=count), *([("weights",)] if count == 1 else [])]
    found = []
    for matrices, groups in itertools.product(range(count + 1), (1, 2, 3, 4, 6, 8)):
        if (matrices, count - matrices) in _COUNTS and not (matrices % groups or count % groups):
            group = ("matrix",) * (matrices // groups) + ("bias",) * ((count - matrices) // groups)
            found += [group * groups, group[::-1] * groups]
    return list(dict.fromkeys(found))


def _is_complete(counts: Counter[str], has_weights: bool) -> bool:
    states = counts["state"] + counts["h0"] + counts["c0"]
    if counts["x"] != 1 or states > 2 or counts["lengths"] > 1 or counts["mask"] > 1:
        return False
    arrays = counts["matrix"], counts["bias"]
    if has_weights or counts["weights"]:
        return arrays == (0, 0) and counts["weights"] == (not has_weights)
    return arrays in _COUNTS


def usages(kinds: Kinds, base: Usage) -> Iterator[Usage]:
    """With each form of the state and of the mask. A tuple goes first, since `state[0]` also runs on an array."""
    roles = {name: "weight" if kind in ("matrix", "bias") else kind for name, kind in kinds.items()}
    states = sorted((name for name in roles if roles[name] == "state"), key=lambda name: name.lower().startswith("c"))
    left = [role for role in ("h0", "c0") if role not in roles.values()]
    usage = replace(base, roles=roles)
    if len(states) == 1 and len(left) == 2:
        forms = [replace(usage, state=("h0", "c0")), replace(usage, state=("h0",))]
        forms.append(replace(usage, state=("h0",), bare_state=True))
    else:
        forms = [replace(usage, roles=roles | dict(zip(states, left)))]
    if base.is_step and (usage.takes("lengths", "mask", "steps") or not forms[0].states):
        return
    masks = ["bool", "float"] if usage.takes("mask") else ["bool"]
    masks += ["inverted" for name, role in roles.items() if role == "mask" and "pad" in name.lower()]
    for stacked, mask, form in itertools.product((False, True) if forms[0].states else (False,), masks, forms):
        yield replace(form, stacked=stacked, mask=mask)


def is_usual(usage: Usage, known: Kinds) -> bool:
    """On batches, with plain states, and with no padding or dict of weights that a name does not suggest."""
    rare = [role for name, role in usage.roles.items() if name not in known and role in ("lengths", "mask", "weights")]
    tuple_of_one = usage.state == ("h0",) and not usage.bare_state
    return usage.axes in ("TBI", "BTI", "BI") and not (usage.stacked or rare or tuple_of_one)


def kinds_of_keys(keys: Sequence[str]) -> list[Kinds]:
    """Of the first few keys whose names tell nothing, each may be a matrix or a bias."""
    kinds = {key: "bias" if hint(key) == "bias" else "matrix" for key in keys}
    untold = [key for key in keys if hint(key) not in ("matrix", "bias")][:4]
    return [kinds | dict(zip(untold, one)) for one in itertools.product(("matrix", "bias"), repeat=len(untold))]


@functools.cache
def weight_shapes(inputs: int, hidden: int, columns: bool, counts: tuple[int, ...] = ()) -> list[tuple[Shapes, Shapes]]:
    """The shapes of a cell's matrices, and of its biases, with `counts` of each. `columns` if its vectors are."""
    found: list[tuple[Shapes, Shapes]] = []
    for gates, splits in _MATRICES.items():
        biases: list[Shapes] = [((2, 3 * hidden),)] if gates == 3 else []  # Keras's, before `bias[0]` takes a number
        biases += [tuple((k * hidden, 1) if columns else (k * hidden,) for k in one) for one in _BIASES[gates]]
        matrices: list[Shapes] = []
        for split in splits:
            count, joined = len(split), sum(split) == gates
            orders = [(inputs, hidden) * count, (inputs,) * (count // 2) + (hidden,) * count]
            orders += [(hidden, inputs) * count, (hidden,) * (count // 2) + (inputs,) * count]
            flips = itertools.product((1, -1), repeat=2) if count == 2 else ((1,) * count, (-1,) * count)
            for flip, widths in itertools.product(flips, [(inputs + hidden,) * count] if joined else orders):
                matrices.append(tuple((k * hidden, width)[::way] for k, width, way in zip(split, widths, flip)))
        found += itertools.product(dict.fromkeys(matrices), biases)
    return [pair for pair in found if counts in ((), tuple(map(len, pair)))]
