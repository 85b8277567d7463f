"""The tensors outside the recurrent layers, where a side holds only weights and so cannot be run."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...cases.space import OF_WEIGHTS
from ...implementations.conventions.record import listed
from ...implementations.layers.layer import Model
from ...implementations.loading.programs import find_program
from ...implementations.loading.reading import split_selection
from ...implementations.weights.by_value import Match, Mismatch, ValueComparison, compare_by_value
from ...implementations.weights.likeness import close
from ...implementations.weights.lost import lost_tensors
from ...reports.result import Cause, Section
from ...reports.words import counted
from ..judging.ledger import WEIGHTS, question
from ..judging.verdict import with_allowed, with_causes, with_rows
from ..settings import Settings
from .causes import plain_cause

CAUSE = "different-weights"
NAME = "other tensors"
_KERAS_KERNEL = re.compile(r".*/(kernel(:0)?|dense(_\d+)?/vars/0)")  # [in, out]
_TORCH_KERNEL = re.compile(r".*\.weight")  # [out, in]
_MOST_NAMED = 4
_EXPORTS = ("ONNX", "TFLite")  # they drop, quantise and fold tensors as they see fit


@dataclass(frozen=True)
class OtherTensors:
    sections: tuple[Section, ...] = ()  # one, if some differ or are missing
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Lost:
    """The names of the tensors that a model lacks."""

    certain: list[str]  # it holds the rest of their layers
    possible: list[str]  # it may be meant to hold only a part


def wants_other_tensors(specs: Sequence[object], settings: Settings) -> bool:
    """Where a side holds only weights; unless the user has chosen the layers, or some of them."""
    if settings.scope == "layers" or settings.cell or settings.case or settings.pins.keys() & set(OF_WEIGHTS):
        return False
    files = [spec for spec in specs if isinstance(spec, str)]
    if any(split_selection(spec)[1] for spec in files):
        return False
    return any(isinstance(spec, Mapping) for spec in specs) or any(find_program(spec) is None for spec in files)


def compare_other_tensors(a: Model, b: Model, allow: tuple[str, ...]) -> OtherTensors:
    found = compare_by_value(a.outside, b.outside)
    untransposed = [match for match in found.same if _lacks_its_transpose(match, a, b)]
    same = len({match.a for match in found.same if match not in untransposed})
    pairs = [(match.a, match.b) for match in found.same]
    lost_in_b = _lost(a, b, pairs, found.only_a, found.only_b)
    lost_in_a = _lost(b, a, [pair[::-1] for pair in pairs], found.only_b, found.only_a)

    causes = []
    if found.different:
        causes.append(_cause(found.different, b))
    if names := [match.b for match in untransposed]:
        summary = f"holds {_some(names)} as the original does, though Keras stores [in, out] and torch [out, in]"
        causes.append(plain_cause(CAUSE, b.label, NAME, value=names, summary=summary, fix=f"transpose {_some(names)}"))
    if names := lost_in_b.certain:
        fix = f"copy {_some(names)} from the original"
        causes.append(plain_cause(CAUSE, b.label, NAME, value=names, summary=f"lacks {_some(names)}", fix=fix))
    if names := lost_in_a.certain:
        summary = f"holds {_some(names)}, which the original lacks"
        causes.append(plain_cause(CAUSE, b.label, NAME, value=names, summary=summary, fix=f"remove {_some(names)}"))
    doubts = []
    for model, names in (a, lost_in_a.possible), (b, lost_in_b.possible):
        if names:
            doubts.append(
                f"{model.label} lacks {_some(names)}, and has the other tensors under the same names. "
                "If it is meant to hold only a part, add --scope layers."
            )

    notes = _notes(found, a, b, named={*lost_in_a.certain, *lost_in_b.certain})
    allowed = CAUSE in allow
    if not causes and (allowed or not doubts):
        if same:
            notes.insert(0, f"Outside the recurrent layers, {counted(same, 'tensor')} matched by value.")
        return OtherTensors((), tuple(notes))
    section = Section(
        name=NAME,
        cell="",
        dtype=next(iter(b.outside.values())).dtype.name,
        verdict="inconclusive",
        weights_matched=same,
        weights_differed=len(found.different) + len(untransposed) + len(lost_in_a.certain + lost_in_b.certain),
    )
    if allowed:
        section = with_allowed(section, causes, WEIGHTS)
    else:
        section = with_rows(with_causes(section, causes, WEIGHTS), *(question(doubt, WEIGHTS) for doubt in doubts))
    return OtherTensors((section,), tuple(notes))


def _lost(
    holder: Model, other: Model, same: list[tuple[str, str]], only_here: Sequence[str], only_there: Sequence[str]
) -> _Lost:
    """What the other model lacks of the holder's tensors."""
    if other.kind in _EXPORTS:
        return _Lost([], [])
    certain, possible = [], []
    for tensor in lost_tensors(holder.outside, same, only_here, only_there):
        if tensor.is_of_a_layer and tensor.has_siblings:
            certain.append(tensor.name)
        # A program may be a part of a model, and may hold buffers that no file does.
        elif _holds_only_weights(other) and (tensor.is_of_a_layer or _holds_only_weights(holder)):
            possible.append(tensor.name)
    return _Lost(certain, possible)


def _holds_only_weights(model: Model) -> bool:
    is_a_file = bool(model.argument) and model.kind != "model"
    return model.kind == "state dict" or (is_a_file and find_program(model.argument) is None)


def _lacks_its_transpose(match: Match, a: Model, b: Model) -> bool:
    """A square kernel loads either way round, so only the two frameworks' conventions tell which is right."""
    original, port = a.outside[match.a], b.outside[match.b]
    is_square = original.ndim == 2 and original.shape == port.shape == port.shape[::-1]
    names = (match.a, match.b), (match.b, match.a)
    if not (is_square and any(_KERAS_KERNEL.fullmatch(x) and _TORCH_KERNEL.fullmatch(y) for x, y in names)):
        return False
    return close(original, port, match.precision) and not close(original.T, port, match.precision)


def _cause(different: tuple[Mismatch, ...], b: Model) -> Cause:
    names = [mismatch.b for mismatch in different]
    summary = f"holds other values in {_some([_described(mismatch, b) for mismatch in different])}"
    fix = f"copy {_some(names)} from the original"
    if all(mismatch.rearranged for mismatch in different):
        fix += ", with a transpose where it is now reshaped"
    return plain_cause(CAUSE, b.label, NAME, value=names, summary=summary, fix=fix)


def _described(mismatch: Mismatch, b: Model) -> str:
    share = (mismatch.mended != b.outside[mismatch.b]).mean()
    facts = [f"off by up to {mismatch.gap:.2g}"]
    if mismatch.rearranged:
        facts = ["the same values in another order"]
    elif share < 0.5:
        facts.append(f"in {100 * share:.2g}% of its values")
    elif mismatch.correlation:
        facts.append(f"correlation {mismatch.correlation:.3f}")
    if mismatch.a != mismatch.b:
        facts.insert(0, f"against {mismatch.a}")
    return f"{mismatch.b} ({', '.join(facts)})"


def _notes(found: ValueComparison, a: Model, b: Model, named: set[str]) -> list[str]:
    """`named` has the tensors that a cause speaks of already."""
    notes = []
    for precision in sorted({match.precision for match in found.same} - {"float32"}):
        notes.append(f"Outside the recurrent layers, the weights are the same only up to {precision}'s rounding.")
    for model, names in (a, found.only_a), (b, found.only_b):
        # A graph has many constants of one number.
        if tensors := [name for name in names if model.outside[name].ndim and name not in named]:
            notes.append(f"Not compared, since only {model.label} has a tensor of that shape: {_some(tensors)}.")
    return notes


def _some(names: list[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return listed(names)
