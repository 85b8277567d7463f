"""Asks two models which of their inputs each output depends on. That needs nothing but calls of them."""

from collections.abc import Iterator

import numpy as np

from .....cases.dtypes import Array
from ..findings import Finding, is_rounding, size_of
from ..pair import Pair


def findings(pair: Pair) -> Iterator[Finding]:
    a, b = (_recurs_across_examples(pair, side) for side in (0, 1))
    if b and not a:
        summary = "recurs across the examples of a batch: each example's output depends on those before it"
        fix = "give the recurrent layer its input with the steps where it expects them, as time_major says"
        yield Finding("axes-swapped", summary, fix)
    ignored = [name for name in _lengths(pair, 1) if not _moves(pair, 1, name)]
    if ignored and any(_moves(pair, 0, name) for name in _lengths(pair, 0)):
        summary = "gives the same outputs whatever the lengths are, and A does not"
        yield Finding("lengths-ignored", summary, "hand the lengths to the recurrent layer")
    elif not _lengths(pair, 1) and _reads_padding(pair, 1) and not _reads_padding(pair, 0):
        summary = "reads on into the padding, and A stops at each example's length"
        yield Finding("lengths-ignored", summary, "hand the lengths to the recurrent layer")


def _changed_rows(pair: Pair, side: int, name: str, values: Array) -> Array:
    """Return for each example whether its outputs change when an input gets other values."""
    view = pair.views[side]
    inputs = view.batches[0].inputs
    before, after = (
        view.common(view.learner.ask("outputs", given, False)) for given in (inputs, inputs | {name: values})
    )
    key = next(iter(before))
    size = size_of(before[key]) / np.sqrt(len(before[key]))
    return np.array([not is_rounding(size_of(old - new), size) for old, new in zip(before[key], after[key])])


def _recurs_across_examples(pair: Pair, side: int) -> bool:
    view = pair.views[side]
    name, axis = view.examples.main, view.examples.axis
    main = np.moveaxis(view.batches[0].inputs[name], axis, 0)
    if len(main) < 4 * view.copies:
        return False
    middle, changed = len(main) // view.copies // 2, main.copy()
    changed[middle * view.copies : (middle + 1) * view.copies] = main[0]
    rows = _changed_rows(pair, side, name, np.moveaxis(changed, 0, axis))
    return bool(rows[middle + 1 :].any() and not rows[:middle].any())


def _lengths(pair: Pair, side: int) -> list[str]:
    view = pair.views[side]
    inputs = view.batches[0].inputs
    longest = max(inputs[view.examples.main].shape)
    whole = {name: array for name, array in inputs.items() if array.shape == (view.size,) and array.dtype.kind == "i"}
    return [name for name, array in whole.items() if 0 < array.min() < array.max() <= longest]


def _moves(pair: Pair, side: int, name: str) -> bool:
    lengths = pair.views[side].batches[0].inputs[name]
    return bool(_changed_rows(pair, side, name, np.full_like(lengths, lengths.min())).any())


def _reads_padding(pair: Pair, side: int) -> bool:
    view = pair.views[side]
    main = view.batches[0].inputs[view.examples.main]
    is_padding = ~main.any(axis=-1, keepdims=True)
    if main.ndim != 3 or main.dtype.kind != "f" or not is_padding.any() or not _lengths(pair, 0):
        return False
    return bool(_changed_rows(pair, side, view.examples.main, np.where(is_padding, 1, main).astype(main.dtype)).any())
