"""Causes that two traces show by themselves, without a replay of either script."""

import math
from collections.abc import Iterator

import numpy as np

from ....implementations.training.record import Batching
from ....implementations.weights.mapping import WeightMapping
from ....implementations.weights.record import DENSE, EMBEDDING
from ...judging.training import GRADIENTS
from .findings import Finding, listed
from .pair import Pair
from .traced import Traced

_TIE = {"torch": "set {head}.weight = {table}.weight", "Keras": "compute {head} from the transposed table of {table}"}


def plain_causes(pair: Pair, traced: Traced) -> Iterator[tuple[str, Finding]]:
    """Yield each with its stage."""
    yield from _of_precision(traced)
    if not pair.mapping.complete:
        yield from _of_tying(pair, pair.mapping)
    partings = traced.partings(GRADIENTS)
    if traced.gradients_agree:
        return
    yield from _of_unshifted_labels(pair)
    if partings:
        first = min(partings.values())
        yield from _of_state(pair, traced, first)
        yield from _of_tokens(pair, traced, first)
        yield from _of_the_last_step(pair, traced, first)


def _of_precision(traced: Traced) -> Iterator[tuple[str, Finding]]:
    a, b = (trace.updates[-1].precision for trace in traced.followed.traces)
    if a != b:
        fix = "take out autocast, or the mixed policy" if a == "float32" else f"compute in {a}, as A does"
        fix += "; if that is intended, add --allow reduced-precision, which still catches a larger fault beneath it"
        yield (
            "forward",
            Finding("reduced-precision", f"computes in {b}, and A in {a}", fix, b, is_fault=False, reach=()),
        )


def _of_tying(pair: Pair, mapping: WeightMapping) -> Iterator[tuple[str, Finding]]:
    for side, oriented in ((1, mapping), (0, mapping.reversed())):
        tables = {layers.b.sizes: layers.b for layers in oriented.pairs if layers.b.kind == EMBEDDING}
        heads = [layer for layer in oriented.unpaired_b if layer.kind == DENSE and layer.sizes[::-1] in tables]
        if len(heads) != 1 or any(len(layer.sizes) > 1 for layer in oriented.unpaired_a if layer.used):
            continue
        head, table = heads[0], tables[heads[0].sizes[::-1]]
        if side:
            summary = f"gives {head.name} weights of its own, where A uses those of its embedding again"
            fix = _TIE.get(pair.b.setup.framework, _TIE["Keras"]).format(head=head.name, table=table.name)
            yield "parameters", Finding("weights-untied", summary, fix + pair.b.line(*head.tensors))
        else:
            summary = f"uses its embedding again for its output, where A gives {head.name} weights of its own"
            yield "parameters", Finding("weights-untied", summary, "give the output layer a matrix of its own")


def _of_unshifted_labels(pair: Pair) -> Iterator[tuple[str, Finding]]:
    a, b = (_labels_are_inputs(learner.setup.batching) for learner in pair.learners)
    if b and a is False:
        summary = "has its inputs for its labels, and A has not: they are not shifted by a step"
        fix = f"take the labels one step later than the inputs{pair.b.line('batches') or pair.b.line('loss')}"
        yield "data", Finding("different-data", summary, fix, "unshifted")
    elif a and b is False:
        summary = "has other labels than its inputs, and A has its inputs for its labels"
        yield "data", Finding("different-data", summary, "A is likely the one to change: shift its labels by a step")


def _labels_are_inputs(batching: Batching) -> bool | None:
    """Return None if there are no labels to look at."""
    if not batching.batches or not batching.batches[0].labels:
        return None
    for batch in batching.batches[:8]:
        inputs = [np.sort(array, axis=None) for array in batch.inputs.values()]
        labels = max(batch.labels.values(), key=np.size)
        if not any(np.array_equal(np.sort(labels, axis=None), values) for values in inputs):
            return False
        if not any(_is_a_layout_of(labels, array) for array in batch.inputs.values()):
            return False
    return True


def _is_a_layout_of(labels: np.ndarray, inputs: np.ndarray) -> bool:
    layouts = [inputs, inputs.swapaxes(0, 1)] if inputs.ndim > 1 else [inputs]
    return any(np.array_equal(labels.ravel(), layout.ravel()) for layout in layouts)


def _of_state(pair: Pair, traced: Traced, update: int) -> Iterator[tuple[str, Finding]]:
    a, b = (seen.passes[0].carried for seen in traced.both_at(update))
    when, where = f"update {update + 1:,}", pair.b.line("backward")
    if a and not b:
        summary = f"starts {when} from zeros, and A from the state that the last batch left"
        yield (
            "forward",
            Finding("initial-state-ignored", summary, f"hand the detached state on to the next batch{where}"),
        )
    elif b and not a:
        has_carried = any(seen.passes[0].carried for seen in traced.followed.traces[0].updates[:update])
        summary = f"starts {when} from the state that the last batch left, and A from zeros"
        fix = "set the state to zeros where A does, as at each epoch" if has_carried else "start each batch from zeros"
        yield "forward", Finding("state-leaks-between-calls", summary, fix + where)


def _of_tokens(pair: Pair, traced: Traced, update: int) -> Iterator[tuple[str, Finding]]:
    """With teacher forcing a decoder is given the labels, and without it what it has just predicted."""
    a, b = (seen.passes[0].tokens for seen in traced.both_at(update))
    if min(len(a), len(b)) < 3 or traced.batches_part_at == update:
        return
    same = [np.array_equal(np.sort(of_a), np.sort(of_b)) for of_a, of_b in zip(a, b)]
    if same[0] and not all(same) and a[same.index(False)].size == b[same.index(False)].size:
        summary = f"feeds its decoder other tokens than A does, from the same batch, first in update {update + 1:,}"
        fix = f"feed the label or the last prediction at the same steps as A does{pair.b.line('backward')}"
        yield "forward", Finding("teacher-forcing", summary, fix)


def _of_the_last_step(pair: Pair, traced: Traced, update: int) -> Iterator[tuple[str, Finding]]:
    """A direction of which only the first step is used has no gradient for its recurrent kernel."""
    sizes = traced.followed.measured[update].gradient_sizes
    for part in traced.parts.values():
        if part.kind != "recurrent kernel" or not part.layer.trainable:
            continue
        of_inputs = sizes.get(part.key.replace("recurrent kernel", "kernel"), (0, 0))
        is_reverse = any(word in part.layer.name for word in ("reverse", "backward", "bw"))
        if is_reverse and sizes[part.key][0] and not sizes[part.key][1] and of_inputs[1]:
            summary = f"uses only the first step that {part.layer.name} computes, which has seen one input"
            fix = "take the final states h_n of both directions; or out[:, -1, :H] joined with out[:, 0, H:]"
            yield "forward", Finding("reverse-last-step", summary, fix + pair.b.line(*part.names(1)))


def of_gradients(pair: Pair, traced: Traced, partings: dict[str, int]) -> Finding | None:
    """Name what is left of a gap in the gradients, where no replay of the first step shows it."""
    update = min(partings.values())
    measured, (a, b) = traced.followed.measured[update], traced.both_at(update)
    keys = [key for key, first in partings.items() if first == update]
    when, where = _from(update), pair.b.line("loss") or pair.b.line("backward")
    if idle := _idle(pair, traced, measured.gradient_sizes, keys, when):
        return idle
    if measured.factor and measured.factor > 0:
        summary = f"has {measured.factor:.4g} times A's gradients{when}"
        return Finding("loss-reduction", summary, f"divide its loss by {measured.factor:.4g}{where}", measured.factor)
    if measured.factor:
        summary = f"has {measured.factor:.4g} times A's gradients{when}, so it climbs where A descends"
        return Finding("loss-formula", summary, f"turn the sign of the loss, or of what backward is given{where}")
    of_a, of_b = a.passes[-1].outputs, b.passes[-1].outputs
    if not of_a.any() or not np.allclose(of_a, of_b, rtol=1e-4, atol=0):
        return None
    if math.isclose(a.loss, b.loss, rel_tol=1e-5):
        names = [name for key in keys for name in traced.parts[key].names(1)]
        summary = f"has A's outputs and loss, and other gradients for {listed(names)}{when}"
        return Finding("backward-only", summary, f"look for a detach, a no_grad or a hook on the gradient{where}")
    summary = f"has A's outputs and another loss{when}: {b.loss:.7g}, where A has {a.loss:.7g}"
    return Finding("loss-formula", summary, f"use A's loss and labels{pair.a.line('loss')} in place of B's{where}")


def of_changes(pair: Pair, traced: Traced, partings: dict[str, int]) -> Finding:
    """Name what is left of a gap in the updates, where no setting that can be read shows it."""
    update = min(partings.values())
    measured, (a, b) = traced.followed.measured[update], traced.both_at(update)
    keys = [key for key, first in partings.items() if first == update]
    when, where = _from(update), pair.b.line("optimizer") or pair.b.line("backward")
    if a.rate is not None and b.rate is not None and not math.isclose(a.rate, b.rate, rel_tol=1e-5):
        summary = f"has another schedule: at update {update + 1:,} its rate is {b.rate:.6g}, and A's {a.rate:.6g}"
        return Finding(
            "optimizer-settings", summary, f"change the rate at the same updates as A{where}", is_fault=False
        )
    if idle := _idle(pair, traced, measured.change_sizes, keys, when):
        return idle
    names = [name for key in keys for name in traced.parts[key].names(1)]
    ratios = [measured.change_sizes[key][1] / measured.change_sizes[key][0] for key in keys]
    how = "otherwise than A"
    if max(ratios) < 1.01 * min(ratios) and abs(ratios[0] - 1) > 0.01:
        how = f"{ratios[0]:.3g} times as far as A"
    summary = f"moves {listed(names)} {how}{when}, from the same weights and gradients"
    fix = f"compare the rate, the decay, the clipping and the formula of the two updates{where}"
    return Finding("optimizer-settings", summary, fix, is_fault=False)


def _idle(
    pair: Pair, traced: Traced, sizes: dict[str, tuple[float, float]], keys: list[str], when: str
) -> Finding | None:
    """Return a finding if only one side has anything for each of the parts."""
    if any(all(sizes[key]) for key in keys):
        return None
    names = tuple(name for key in keys for name in traced.parts[key].names(1))
    if sizes[keys[0]][0]:
        summary = f"does not train {listed(names)}{when}, which A trains"
        fix = "keep requires_grad or trainable on as long as A does, and clear gradients only after the step"
    else:
        summary, fix = f"trains {listed(names)}{when}, which A leaves as it is", "freeze it when A does"
    return Finding("not-trained", summary, fix + pair.b.line("backward"), names)


def _from(update: int) -> str:
    return f" from update {update + 1:,} on" if update else ""
