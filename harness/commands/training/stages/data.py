"""Data: the examples, their scale and labels; the batch size; shuffling; the length of the training."""

from dataclasses import dataclass

import numpy as np

from .....cases.dtypes import Array
from .....implementations.training.record import Batching, Mending
from ..feeding import Feeding
from ..findings import Finding, Outcome
from ..learners import Failed
from ..pair import Pair
from ..rows import Examples, find, fingerprints
from ..traced import Traced

_SIGMAS = 6.0
_SAMPLED = 200  # batches, for statistics
_LONGER = 0.08  # a smaller share may be the last batch of each epoch, which one side drops
_FEWEST_IN_PLACE = 8  # different examples, which chance does not put at the same places
_REARRANGED = "padded on the other side, reversed, or reshaped"
_PREPARE = "prepare B's examples as A does"
_SHUFFLING = {
    "torch": "give the DataLoader shuffle={}",
    "Keras": "give fit shuffle={}, or do the same in its data set",
    **dict.fromkeys(("TensorFlow", "Flax"), "shuffle={}"),
}


@dataclass(frozen=True)
class _Seen:
    """One side's examples."""

    examples: Examples
    prints: Array
    main: list[Array]  # some batches of its main input, in the layout that both share

    @property
    def batching(self) -> Batching:
        return self.examples.batching

    @property
    def counts(self) -> Array:
        """How often each different example came."""
        return np.unique(find(self.prints, self.prints), return_counts=True)[1]

    @property
    def is_endless(self) -> bool:
        """It makes up or augments its examples as it goes."""
        distinct, said = len(self.counts), self.batching.examples
        return distinct > 1.5 * said if said else distinct == len(self.prints) and self.batching.may_be_time_major

    @property
    def unseen(self) -> float | None:
        """How many examples it may have beyond those that were seen. None if that may be any number."""
        counts, batching = self.counts, self.batching
        if self.is_endless or batching.was_cut:
            return None
        if batching.examples:
            is_all = len(self.prints) >= batching.examples - self.examples.size
            return self.examples.size if is_all else None
        if batching.complete or len(self.prints) >= 2 * len(counts):
            # As many as came only once, if it draws them at random.
            return float(self.examples.size + 2 * (counts == 1).sum() * (len(self.prints) > len(counts)))
        return None

    def missing_from(self, other: "_Seen") -> int:
        distinct = self.prints[np.unique(find(self.prints, self.prints))]
        return int((find(distinct, other.prints) < 0).sum())


def compare(pair: Pair, outcome: Outcome) -> None:
    if not all(learner.setup.batching.own for learner in pair.learners):
        outcome.evidence = "both get the same batches"
        outcome.not_covered.append("examples and batching, which only two scripts have")
        return
    if pair.traced:
        _compare_lengths(pair, pair.traced, outcome)
    feeding = pair.feeding
    match = feeding.match
    given = _Seen(match.giver, match.given, [match.convert(one[match.giver.main]) for one in _some(match.giver)])
    taken = _Seen(match.taker, match.taken, [one[match.target] for one in _some(match.taker)])
    a, b = (taken, given) if pair.giver else (given, taken)
    if not np.isfinite(a.prints).all() or not np.isfinite(b.prints).all():
        raise Failed("The examples hold infinite values.")
    _compare_examples(pair, a, b, outcome)
    if not pair.gradients_agree and not any(finding.is_fault for finding in pair.shown):
        _compare_labels(pair, feeding, outcome)
    _compare_sizes(pair, a, b, outcome)
    _compare_order(pair, a, b, outcome)


def _some(examples: Examples) -> list[dict[str, Array]]:
    return examples.batches[:: max(1, len(examples.batches) // _SAMPLED)]


def _compare_examples(pair: Pair, a: _Seen, b: _Seen, outcome: Outcome) -> None:
    only_b, only_a = b.missing_from(a), a.missing_from(b)
    count_a, count_b = (seen.batching.examples or len(seen.counts) for seen in (a, b))
    shared = len(b.counts) - only_b
    is_other = any(seen.unseen is not None and extra > seen.unseen for seen, extra in ((a, only_b), (b, only_a)))
    is_other = is_other and not (a.is_endless or b.is_endless)
    outcome.evidence = f"{shared:,} examples in common"
    where = pair.b.line("batches")
    is_other = is_other and not pair.gradients_agree
    if (
        not pair.gradients_agree
        and shared <= 0.01 * min(len(a.counts), len(b.counts))
        and (summary := _other_values(a, b))
    ) or (not pair.gradients_agree and (summary := _partly_other_values(a, b))):
        outcome.findings.append(Finding("different-data", summary, _PREPARE + where, changes_batches=True))
    elif a.batching.examples and b.batching.examples and abs(count_a - count_b) >= min(a.examples.size, count_a / 100):
        summary = f"trains on {count_b:,} examples, and A on {count_a:,}"
        fix = f"train on the same split as A; validation_split keeps the last rows out of training{where}"
        outcome.findings.append(
            Finding("different-data", summary, fix, count_b, is_fault=False, reach=(), changes_batches=True)
        )
    elif is_other:
        summary = (
            f"trains on other examples of a like scale: {shared:,} of the {len(b.counts):,} that were seen are A's"
        )
        summary += f", and A has {len(a.counts):,}"
        outcome.findings.append(
            Finding("different-data", summary, f"use A's data and split{where}", is_fault=False, changes_batches=True)
        )
    elif (a.unseen is None or b.unseen is None) and not (a.batching.complete and b.batching.complete):
        outcome.not_covered.append("the examples beyond those of the run")


def _other_values(a: _Seen, b: _Seen) -> str:
    """How examples differ of which none is the other side's."""
    is_binary = len(np.unique(a.main[0])) <= 2
    if not is_binary and _share_with_the_same_values(a, b) > 0.05:
        return f"has A's values at other places in each example: {_REARRANGED}"
    shapes = [seen.main[0].shape[1:] for seen in (a, b)]
    if shapes[0] != shapes[1] and not (a.examples.of_any_length or b.examples.of_any_length):
        return f"has examples of shape {list(shapes[1])}, and A of {list(shapes[0])}"
    if are_alike(a.main, b.main):
        return ""
    return f"has inputs {range_of(b.main)}, and A {range_of(a.main)}"


def _partly_other_values(a: _Seen, b: _Seen) -> str:
    """Say how examples differ, where the others stand at the same places of the same batches.

    Padding on the other side changes only the short examples, and a smaller vocabulary only those with rare words.
    """
    count = min(len(a.prints), len(b.prints))
    of_a, of_b = find(a.prints[:count], a.prints), find(b.prints[:count], a.prints)
    is_new = of_b < 0
    are_in_place = np.mean(of_a[~is_new] == of_b[~is_new]) > 0.99 if not is_new.all() else False
    if not are_in_place or not is_new.any() or len(np.unique(of_a[~is_new])) < _FEWEST_IN_PLACE:
        return ""
    if _share_with_the_same_values(a, b) > 0.99 and len(np.unique(a.main[0])) > 2:
        return f"has A's values at other places in {is_new.mean():.0%} of the examples: {_REARRANGED}"
    return (
        f"has other values in {is_new.mean():.0%} of the examples, such as number {is_new.argmax() + 1:,} that it meets"
    )


def _share_with_the_same_values(a: _Seen, b: _Seen) -> float:
    """Return the share of B's examples that hold the values of one of A's, in any order."""
    sorted_a, sorted_b = (fingerprints([-np.sort(-np.abs(_flat(one))) for one in seen.main]) for seen in (a, b))
    return float(np.mean(find(sorted_b, sorted_a) >= 0))


def _flat(rows: Array) -> Array:
    return rows.reshape(len(rows), -1).astype(float)


def are_alike(a: list[Array], b: list[Array]) -> bool:
    """By the sum and the size of each example, which padding with zeros leaves alone."""
    for measure in (np.sum, np.linalg.norm):
        one, other = (np.concatenate([measure(_flat(rows), axis=1) for rows in side]) for side in (a, b))
        error = np.sqrt(one.var() / len(one) + other.var() / len(other))
        if abs(one.mean() - other.mean()) > max(_SIGMAS * error, 0.03 * np.abs(one).mean()):
            return False
    return True


def range_of(batches: list[Array]) -> str:
    values = np.concatenate([rows.ravel().astype(float) for rows in batches])
    return f"from {values.min():.3g} to {values.max():.3g} (mean {values.mean():.3g}, spread {values.std():.3g})"


def _compare_labels(pair: Pair, feeding: Feeding, outcome: Outcome) -> None:
    """And the inputs beside the main one."""
    for name, route in feeding.routes.items():
        if route.is_derived or name == feeding.match.target:
            continue
        given = [route.convert(batch[route.source]) for batch in _some(feeding.giver)]
        taken = [batch[name] for batch in _some(feeding.taker)]
        a, b = (taken, given) if pair.giver else (given, taken)
        what = "labels" if name in feeding.taker.labels else f"values of {route.source if pair.giver else name}"
        ranges = f"B's are {range_of(b)}, and A's {range_of(a)}"
        agreement = route.agreement
        if pair.traced and agreement is not None and agreement >= 0.99:
            agreement = feeding.agreement_in(pair.traced.first_parting or 0, name)
        if agreement is not None and agreement < 0.99:
            summary = f"has other {what} for {1 - agreement:.0%} of the same examples"
            if range_of(a) != range_of(b):
                summary += f"; {ranges}"
            fix = f"keep the {what} in step with the inputs when shuffling, and encode them as A does"
            outcome.findings.append(Finding("different-data", summary, fix + pair.b.line("batches")))
        elif route.agreement is None and min(one.min() for one in (*a, *b)) >= 0 and not are_alike(a, b):
            outcome.findings.append(Finding("different-data", f"has other {what}; {ranges}", _PREPARE))


def _compare_sizes(pair: Pair, a: _Seen, b: _Seen, outcome: Outcome) -> None:
    size_a, size_b = (seen.examples.size * seen.batching.passes for seen in (a, b))
    line = pair.b.setup.lines.get("batches", "")
    outcome.evidence += f", {size_b:,} for each update"
    if size_a != size_b and a.examples.size != b.examples.size:
        mending = Mending(batches_line=line, batch_size=size_a // b.batching.passes)
        summary = f"takes {size_b:,} examples for each update, and A {size_a:,}"
        fix = f"use batch_size={mending.batch_size}{pair.b.line('batches')}"
        outcome.findings.append(
            Finding("batching", summary, fix, size_b, False, mending if line else None, changes_batches=True)
        )
    if pair.traced and _has_one_size(pair) and any(trace.end.finished for trace in pair.traced.followed.traces):
        return
    if a.batching.updates is None or b.batching.updates is None:
        outcome.not_covered.append("the length of the training")
        return
    ratio = _examples_met(b) / _examples_met(a)
    in_epochs = ratio * (a.batching.examples or len(a.counts)) / (b.batching.examples or len(b.counts))
    if a.batching.updates != b.batching.updates and all(abs(np.log(share)) > _LONGER for share in (ratio, in_epochs)):
        summary = f"makes {b.batching.updates:,} updates in all, and A {a.batching.updates:,}"
        outcome.findings.append(Finding("batching", summary, f"train {1 / ratio:.2g} times as long", is_fault=False))


def _has_one_size(pair: Pair) -> bool:
    """Say whether both take as many examples for an update, or may well do so."""
    try:
        giver, taker = pair.feeding.giver, pair.feeding.taker
    except Failed:
        return True
    return giver.size * giver.batching.passes == taker.size * taker.batching.passes or pair.gradients_agree


def _has_other_epochs(pair: Pair) -> bool:
    """Say whether something else is found that makes the two take other numbers of updates."""
    a, b = pair.a.setup.batching, pair.b.setup.batching
    has_other_data = a.examples is not None and b.examples not in (None, a.examples)
    return has_other_data or not _has_one_size(pair)


def _compare_lengths(pair: Pair, traced: Traced, outcome: Outcome) -> None:
    a, b = traced.followed.traces
    counts = [len(trace.updates) for trace in (a, b)]
    if counts[0] == counts[1] or _has_other_epochs(pair):
        return
    shown = [f"{count:,}" if trace.end.finished else f"more than {count - 1:,}" for count, trace in zip(counts, (a, b))]
    summary = f"makes {shown[1]} updates in all, and A {shown[0]}"
    if traced.followed.epoch_limits:
        summary += ", with their epochs cut short alike"
    chooses = any(trace.end.origin or trace.end.saved_at not in (None, len(trace.updates)) for trace in (a, b))
    if chooses or pair.a.setup.stopping or pair.b.setup.stopping:
        fix = "stop by the same score as A, in the same direction, with the same patience and number of epochs"
        outcome.findings.append(Finding("early-stopping", summary, fix, counts[1], is_fault=False))
        return
    fix = "train for as many epochs as A, and keep or drop the last small batch of each as A does"
    outcome.findings.append(Finding("batching", summary, fix, counts[1], is_fault=False, changes_batches=True))


def _examples_met(seen: _Seen) -> float:
    """In the whole training."""
    batching = seen.batching
    return (batching.updates or 0) * batching.passes * len(seen.prints) / len(batching.batches)


def _compare_order(pair: Pair, a: _Seen, b: _Seen, outcome: Outcome) -> None:
    shuffles_a, shuffles_b = _shuffles(a, b), _shuffles(b, a)
    if any(len(seen.counts) <= seen.examples.size and seen.unseen is not None for seen in (a, b)):
        return  # one batch holds everything
    if shuffles_a is None or shuffles_b is None:
        outcome.not_covered.append("shuffling")
    elif shuffles_a != shuffles_b:
        words = {True: "shuffles its examples for each epoch", False: "meets the same batches in every epoch"}
        line = pair.b.setup.lines.get("batches", "")
        fix = _SHUFFLING[pair.b.setup.framework].format(shuffles_a) + pair.b.line("batches")
        if not line:
            fix = "draw a new order of the examples for each epoch" if shuffles_a else "keep the examples in order"
        mending = Mending(batches_line=line, shuffled=shuffles_a) if line else None
        summary = f"{words[shuffles_b]}, and A {words[shuffles_a]}"
        outcome.findings.append(Finding("batching", summary, fix, shuffles_b, False, mending))


def _shuffles(seen: _Seen, other: _Seen) -> bool | None:
    if seen.batching.shuffled is not None:
        return seen.batching.shuffled
    size, order = seen.examples.size, find(seen.prints, seen.prints)
    window = order[: max(size, 8)]
    again = [start for start in np.flatnonzero(order == order[0])[1:] if start + len(window) <= len(order)]
    if any(np.array_equal(order[start : start + len(window)], window) for start in again):
        return False
    if np.isin(window, order[len(window) :]).mean() > 0.9 and len(order) > 1.2 * len(seen.counts):
        return True
    if seen.batching.has_drawn_order:
        return None
    places = find(seen.prints[: len(window)], other.prints)
    if other.batching.examples and np.array_equal(places, np.arange(len(window))):
        return False
    return None
