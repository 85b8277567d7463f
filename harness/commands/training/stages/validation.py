"""Validation: its data and mode; when the training ends; and which weights are validated, restored and kept."""

import math

import numpy as np

from .....cases.dtypes import Array
from .....cases.thresholds import SAME_DISTANCE
from .....implementations.training.trace import Origin
from .....reports.words import counted
from ....judging.training import STATISTICS
from ..findings import Finding, Outcome
from ..following import Trace
from ..pair import Pair
from ..rows import main_input
from .data import are_alike, range_of
from .noise import has_modes

_FEWEST_EXAMPLES = 16  # from which a scale can be told
_INFERENCE = {"torch": "call model.eval() before it", "Keras": "call the model with training=False"}


def compare(pair: Pair, outcome: Outcome) -> None:
    if pair.traced is None:
        outcome.evidence = "only two scripts have any"
        return
    a, b = pair.traced.followed.traces
    counts = [len(trace.evaluations) for trace in (a, b)]
    outcome.evidence = f"{counted(counts[0], 'round')} in A, and {counts[1]} in B" if any(counts) else "none"
    if "Flax" in (pair.a.setup.framework, pair.b.setup.framework):
        outcome.not_covered.append("validation in JAX")
    _compare_modes(pair, a, b, outcome)
    _compare_data(pair, a, b, outcome)
    _compare_stopping(pair, outcome)
    _compare_weights(pair, a, b, outcome)
    if not (a.end.finished and b.end.finished):
        outcome.not_covered.append("which weights are kept at the end")


def _compare_modes(pair: Pair, a: Trace, b: Trace, outcome: Outcome) -> None:
    rounds_a, rounds_b = _rounds_in_training(a), _rounds_in_training(b)
    if not rounds_b or not has_modes(pair.b.setup):
        return
    if has_modes(pair.a.setup) and (rounds_b - rounds_a) & a.evaluations.keys():
        fix = _INFERENCE.get(pair.b.setup.framework, "switch dropout off for it")
        summary = "validates in training mode, and A in inference mode"
        outcome.findings.append(Finding("training-mode", summary, fix, reach=(STATISTICS,)))
    elif not rounds_a:
        outcome.notes.append(f"{pair.b.label} validates in training mode, so the scores that it prints are off.")


def _rounds_in_training(trace: Trace) -> set[int]:
    """Return the rounds, each by the number of updates before it, in which every call was made in training mode."""
    return {updates for updates, calls in trace.evaluations.items() if all(call.training for call in calls)}


def _compare_data(pair: Pair, a: Trace, b: Trace, outcome: Outcome) -> None:
    """Two scripts may well score other examples. They may not prepare them otherwise than those that they train on."""
    inputs = [_like_its_batches(pair, side, trace) for side, trace in enumerate((a, b))]
    assert pair.traced is not None
    if not pair.traced.gradients_agree or min(sum(map(len, arrays)) for arrays in inputs) < _FEWEST_EXAMPLES:
        return
    if not are_alike(*inputs) and not any(_holds(rows, inputs[0]) for rows in inputs[1]):
        summary = f"validates on inputs {range_of(inputs[1])}, and A on inputs {range_of(inputs[0])}"
        fix = "prepare the validation examples as A does"
        outcome.findings.append(Finding("different-data", summary, fix, "validation", reach=()))


def _like_its_batches(pair: Pair, side: int, trace: Trace) -> list[Array]:
    """Return the inputs that have the form of a training batch, each with its examples first."""
    batches = pair.learners[side].setup.batching.batches
    if not batches:
        return []
    trained = batches[0].inputs[main_input(batches[0])]
    axis = (pair.feeding.giver if side == pair.giver else pair.feeding.taker).axis
    found = []
    for evaluation in next(iter(trace.evaluations.values()), []):
        if evaluation.inputs.ndim == trained.ndim > axis:
            rows, usual = np.moveaxis(evaluation.inputs, axis, 0), np.moveaxis(trained, axis, 0)
            if rows.shape[1:] == usual.shape[1:]:
                found.append(rows)
    return found


def _holds(rows: Array, others: list[Array]) -> bool:
    """Say whether the first of some examples is among the others, in any layout."""
    first = np.sort(rows[0], axis=None)
    sorted_rows = [np.sort(other.reshape(len(other), -1)) for other in others if other[0].size == first.size]
    return any(np.isclose(other, first, rtol=1e-4).all(axis=1).any() for other in sorted_rows)


def _compare_stopping(pair: Pair, outcome: Outcome) -> None:
    """Only the settings of Keras's own callback can be read. Any other shows where it acts."""
    a, b = pair.a.setup.stopping, pair.b.setup.stopping
    if a and b and a != b:
        names = [name for name in a if a[name] != b[name]]
        summary = f"stops early with {_settings(b, names)}, and A with {_settings(a, names)}"
        fix = f"give EarlyStopping {_settings(a, names)}"
        outcome.findings.append(Finding("early-stopping", summary, fix, is_fault=False))
    elif bool(a) != bool(b):
        outcome.not_covered.append("early stopping, where it did not act in this run")


def _settings(stopping: object, names: list[str]) -> str:
    assert isinstance(stopping, dict)
    return ", ".join(f"{name}={stopping[name]!r}" for name in names)


def _compare_weights(pair: Pair, a: Trace, b: Trace, outcome: Outcome) -> None:
    assert pair.traced is not None
    is_alike = pair.traced.updates_agree
    for update, of_a, of_b in pair.traced.side_by_side():
        if _differ(of_a.origin, of_b.origin, is_alike):
            return _add(outcome, f"starts update {update + 1:,} from {_named(of_b.origin)}", of_a.origin, of_b.origin)
    for updates in sorted(a.evaluations.keys() & b.evaluations.keys()):
        used = [[seen.origin for seen in trace.evaluations[updates]] for trace in (a, b)]
        if all(_differ(of_a, of_b, is_alike) for of_a in used[0] for of_b in used[1]):
            return _add(outcome, f"validates {_named(used[1][0])} after update {updates:,}", used[0][0], used[1][0])
    if not (a.end.finished and b.end.finished):
        return None
    kept_a, kept_b = _kept(a, b), _kept(b, a)
    if _differ(kept_a, kept_b, is_alike):
        _add(outcome, f"keeps {_named(kept_b)}", kept_a, kept_b)
    return None


def _kept(trace: Trace, other: Trace) -> Origin | None:
    """A script keeps the weights that it ends with; or those that it saved last, if the other has a choice too."""
    end = trace.end
    other_chooses = other.end.origin is not None or other.end.saved_at is not None
    if end.origin is None and end.saved_at not in (None, len(trace.updates)) and other_chooses:
        return Origin(end.saved_at, math.nan)
    return end.origin


def _differ(a: Origin | None, b: Origin | None, updates_agree: bool) -> bool:
    if a is None or b is None:
        return a is not b
    if a.update is not None or b.update is not None:
        return a.update != b.update
    return updates_agree and not math.isclose(a.distance, b.distance, rel_tol=SAME_DISTANCE)


def _named(origin: Origin | None) -> str:
    if origin is None:
        return "its latest weights"
    if origin.update is None:
        return f"weights that no update left, as an average does ({origin.distance:.3g} from the latest)"
    return f"the weights of update {origin.update:,}"


def _add(outcome: Outcome, summary: str, of_a: Origin | None, of_b: Origin | None) -> None:
    fix = "choose, restore and average the weights as A does: by the same score, in the same direction"
    is_average = any(origin is not None and origin.update is None for origin in (of_a, of_b))
    summary += f", and A {_named(of_a)}"
    outcome.findings.append(Finding("kept-weights", summary, fix, follows_scores=not is_average))
