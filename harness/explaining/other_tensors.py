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
from ...reports.result import Cause, Section
from ...reports.words import counted
from ..settings import Settings
from .causes import plain_cause

CAUSE = "different-weights"
NAME = "other tensors"
_KERAS_KERNEL = re.compile(r".*/(kernel(:0)?|dense(_\d+)?/vars/0)")  # [in, out]
_TORCH_KERNEL = re.compile(r".*\.weight")  # [out, in]
_MOST_NAMED = 4


@dataclass(frozen=True)
class OtherTensors:
    sections: tuple[Section, ...] = ()  # one, if some differ
    notes: tuple[str, ...] = ()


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
    notes = _notes(found, a, b)
    if not (found.different or untransposed):
        if same:
            notes.insert(0, f"Outside the recurrent layers, {counted(same, 'tensor')} matched by value.")
        return OtherTensors((), tuple(notes))
    causes = [_cause(found.different, b)] if found.different else []
    if untransposed:
        names = [match.b for match in untransposed]
        summary = f"holds {_some(names)} as the original does, though Keras stores [in, out] and torch [out, in]"
        causes.append(plain_cause(CAUSE, b.label, NAME, value=names, summary=summary, fix=f"transpose {_some(names)}"))
    allowed = CAUSE in allow
    section = Section(
        name=NAME,
        cell="",
        dtype=next(iter(b.outside.values())).dtype.name,
        verdict="equivalent" if allowed else "different",
        causes=[] if allowed else causes,
        allowed=causes if allowed else [],
        weights_matched=same,
        weights_differed=len(found.different) + len(untransposed),
    )
    return OtherTensors((section,), tuple(notes))


def _lacks_its_transpose(match: Match, a: Model, b: Model) -> bool:
    """A square kernel loads either way round, so only the two frameworks' conventions tell which is right."""
    one, other = a.outside[match.a], b.outside[match.b]
    is_square = one.ndim == 2 and one.shape == other.shape == other.shape[::-1]
    names = (match.a, match.b), (match.b, match.a)
    if not (is_square and any(_KERAS_KERNEL.fullmatch(x) and _TORCH_KERNEL.fullmatch(y) for x, y in names)):
        return False
    return close(one, other, match.precision) and not close(one.T, other, match.precision)


def _cause(different: tuple[Mismatch, ...], b: Model) -> Cause:
    summary = f"holds other values in {_some([_described(one, b) for one in different])}"
    fix = f"copy {_some([one.b for one in different])} from the original"
    if all(one.rearranged for one in different):
        fix += ", with a transpose where it is now reshaped"
    return plain_cause(CAUSE, b.label, NAME, value=[one.b for one in different], summary=summary, fix=fix)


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


def _notes(found: ValueComparison, a: Model, b: Model) -> list[str]:
    notes = []
    for precision in sorted({match.precision for match in found.same} - {"float32"}):
        notes.append(f"Outside the recurrent layers, the weights are the same only up to {precision}'s rounding.")
    for model, names in (a, found.only_a), (b, found.only_b):
        # A graph has many constants of one number.
        if tensors := [name for name in names if model.outside[name].ndim]:
            notes.append(f"Not compared, since only {model.label} has a tensor of that shape: {_some(tensors)}.")
    return notes


def _some(names: list[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return listed(names)
