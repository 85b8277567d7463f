"""Two models' tensors, matched by their values. Neither model has to run."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import Array
from .folding import folds
from .likeness import close, is_part, precision_between, same_tensor, same_values, sizes, transpositions

Named = Mapping[str, Array]


@dataclass(frozen=True)
class Match:
    a: str
    b: str
    precision: str = "float32"  # float16 or bfloat16, if they are the same only up to its rounding


@dataclass(frozen=True)
class Mismatch:
    """Two tensors of one shape, neither of which has its values anywhere on the other side."""

    a: str
    b: str
    gap: float  # the largest
    share: float  # of the values that differ
    correlation: float  # 0 if either is constant
    rearranged: bool  # they hold the same values, in an order that no transposition gives


@dataclass(frozen=True)
class ValueComparison:
    same: tuple[Match, ...]  # a tensor that an export folded from several has a match with each
    different: tuple[Mismatch, ...]
    only_a: tuple[str, ...]  # without a counterpart in value or in shape
    only_b: tuple[str, ...]


def compare_by_value(a: Named, b: Named) -> ValueComparison:
    """Transposes, half-precision storage and folded norms count as the same. Only floating-point tensors are read.

    Leave out the tensors of recurrent layers: between frameworks their gates are reordered and their biases added.
    """
    a, b = _floats(a), _floats(b)
    if _shapes(a) == _shapes(b):
        return _by_name(a, b)
    same = _one_to_one(a, b)
    spare_a = [name for name in a if all(name != match.a for match in same)]
    spare_b = [name for name in b if all(name != match.b for match in same)]
    copies = _copies(a, b, spare_a, spare_b)
    computed = _computed(a, b, _without(spare_a, copies, "a"), _without(spare_b, copies, "b"))
    spare_a, spare_b = _without(spare_a, computed, "a"), _without(spare_b, computed, "b")
    lone_a, lone_b = _without(spare_a, copies, "a"), _without(spare_b, copies, "b")

    # A copy is no fault in itself. But a bias that was left at zero is a copy too, of any other zeros.
    different = _counterparts(a, b, lone_a, lone_b)
    different += _counterparts(a, b, _without(lone_a, different, "a"), [n for n in spare_b if n not in lone_b])
    different += _counterparts(a, b, [n for n in spare_a if n not in lone_a], _without(lone_b, different, "b"))
    blamed = {("a", one.a) for one in different} | {("b", one.b) for one in different}
    copies = [match for match in copies if blamed.isdisjoint({("a", match.a), ("b", match.b)})]
    only_a, only_b = _without(lone_a, different, "a"), _without(lone_b, different, "b")
    return ValueComparison((*same, *copies, *computed), tuple(different), tuple(only_a), tuple(only_b))


def _floats(named: Named) -> dict[str, Array]:
    """In float32 at least, which NumPy computes with."""
    floats = {}
    for name, array in named.items():
        if array.size and "float" in array.dtype.name:
            floats[name] = array if array.itemsize >= 4 else array.astype(np.float32)
    return floats


def _shapes(named: Named) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in named.items()}


def _without(names: list[str], pairs: list[Match] | list[Mismatch], side: str) -> list[str]:
    taken = {getattr(pair, side) for pair in pairs}
    return [name for name in names if name not in taken]


def _by_name(a: Named, b: Named) -> ValueComparison:
    """With the same names and shapes throughout, each tensor has its place: two that were exchanged differ."""
    same, different = [], []
    for name in a:
        precision = precision_between(a[name], b[name])
        if close(a[name], b[name], precision):
            same.append(_match(a, b, name, name, precision))
        else:
            different.append(_mismatch(name, name, a[name], b[name]))
    return ValueComparison(tuple(same), tuple(different), (), ())


def _match(a: Named, b: Named, one: str, other: str, precision: str) -> Match:
    return Match(one, other, "float32" if same_values(a[one], b[other], "float32") else precision)


def _matching(a: Named, b: Named, one: str, other: str) -> Match | None:
    if a[one].size != b[other].size:
        return None
    precision = precision_between(a[one], b[other])
    if same_tensor(a[one], b[other], precision):
        return _match(a, b, one, other, precision)
    return None


def _one_to_one(a: Named, b: Named) -> list[Match]:
    matches, left = [], list(b)
    # Those that have a namesake choose first, so that what is left over is what differs.
    for one in sorted(a, key=lambda name: name not in b):
        for other in sorted(left, key=lambda name: name != one):
            if match := _matching(a, b, one, other):
                matches.append(match)
                left.remove(other)
                break
    return matches


def _copies(a: Named, b: Named, spare_a: list[str], spare_b: list[str]) -> list[Match]:
    """Tensors that one side holds twice and the other once: tied ones, or equal ones that an export has merged."""
    copies = []
    for one in spare_a:
        copies += [match for other in b if (match := _matching(a, b, one, other))][:1]
    for other in spare_b:
        copies += [match for one in a if (match := _matching(a, b, one, other))][:1]
    return copies


def _computed(a: Named, b: Named, lone_a: list[str], lone_b: list[str]) -> list[Match]:
    """Tensors that are parts of the other side's, or were folded from them."""
    if not a or not b:
        return []
    matches = [Match(one, other) for one in lone_a for other in lone_b if _overlap(a[one], b[other])]
    matches += [Match(source, fold.result) for fold in folds(a, b, lone_b) for source in fold.sources]
    matches += [Match(fold.result, source) for fold in folds(b, a, lone_a) for source in fold.sources]
    return list(dict.fromkeys(matches))


def _overlap(one: Array, other: Array) -> bool:
    return is_part(one, other) or is_part(other, one)


def _counterparts(a: Named, b: Named, names_a: list[str], names_b: list[str]) -> list[Mismatch]:
    """Of one shape: a namesake first, then the most alike, then the next in order.

    A number without axes may be any constant of a graph, so it needs a namesake.
    """
    candidates = []
    for one in names_a:
        for other in names_b:
            if sizes(a[one]) == sizes(b[other]) and (one == other or (a[one].ndim and b[other].ndim)):
                views = transpositions(a[one], b[other])
                each = [_mismatch(one, other, view, b[other].squeeze()) for view in views]
                candidates.append(max(each, key=lambda mismatch: abs(mismatch.correlation)))
    candidates.sort(key=lambda one: (one.a != one.b, not one.rearranged, abs(one.correlation) < 0.9))
    chosen: list[Mismatch] = []
    for candidate in candidates:
        if all(candidate.a != one.a and candidate.b != one.b for one in chosen):
            chosen.append(candidate)
    return chosen


def _mismatch(one: str, other: str, a: Array, b: Array) -> Mismatch:
    precision = precision_between(a, b)
    with np.errstate(all="ignore"):
        gaps = np.abs(a - b)
        step = 1 + a.size // 100_000
        correlation = np.corrcoef(a.flat[::step], b.flat[::step])[0, 1] if a.size > 2 else 0.0
    share = float(np.count_nonzero(gaps) / gaps.size)
    rearranged = same_values(a, b, precision)
    return Mismatch(one, other, float(gaps.max()), share, float(np.nan_to_num(correlation)), rearranged)
