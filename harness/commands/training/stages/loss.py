"""Loss: its value, and its gradient at the logits. Both losses get the same made-up logits, and the same labels."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .....cases.dtypes import Array
from .....implementations.training.record import Loss, Mending, Named
from ..activations import Activation
from ..findings import Finding, Outcome, apart, size_of
from ..learners import Failed
from ..pair import Pair
from ..views import View

_CLOSE = 2e-4  # Keras clips probabilities, and both round them to float32
_PADDING = {
    "torch": "set the labels of padded steps to the loss's ignore_index, or divide the masked sum by mask.sum()",
    "Keras": "let the mask reach the loss (mask_zero=True), or give fit a sample_weight that is 0 at padded steps",
    "TensorFlow": "multiply each step's loss by tf.sequence_mask(lengths), and divide the sum by that of the mask",
    "Flax": "multiply each step's loss by the mask, and divide the sum by mask.sum()",
}
_TWICE = {
    "torch": "return the logits: CrossEntropyLoss and BCEWithLogitsLoss apply the {kind} themselves",
    "Keras": "take the activation off the last layer, or leave out from_logits=True",
    "TensorFlow": "give the loss the logits: it applies the {kind} itself",
    "Flax": "return the logits: optax's losses apply the {kind} themselves",
}


def compare(pair: Pair, outcome: Outcome) -> None:
    if pair.gradients_agree or any(finding.cause in ("different-data", "teacher-forcing") for finding in pair.shown):
        return
    a, b = pair.pair_outputs()
    # An activation of another kind is a fault of the forward stage.
    activations = {key: _in_its_place(own, a.activations[key]) for key, own in b.activations.items()}
    for k in (0, 1):
        of_a, of_b = (
            a.loss_at(pair.logits, a.activations, a.batches[k]),
            b.loss_at(pair.logits, activations, b.batches[k]),
        )
        if not math.isfinite(of_a.value) or not size_of(_flat(of_a.gradient)):
            raise Failed(f"The loss of {pair.a.label} is {of_a.value:g}, and has no gradient to compare.")
        outcome.evidence = f"{of_a.value:.6g} and {of_b.value:.6g} on the same outputs"
        findings = _but_for_scale(pair, of_a, of_b)
        if findings is None:
            findings = _otherwise_activated(pair, of_a, of_b, k) or [_formula(pair, of_a, of_b, k)]
        if findings:
            outcome.findings += findings
            return
    if not (of_a.penalty or of_b.penalty) and not math.isclose(of_a.value, of_b.value, rel_tol=1e-3):
        outcome.notes.append("The two losses differ in value and not in gradient, which changes nothing in training.")


def _in_its_place(own: Activation, other: Activation) -> Activation:
    return other if own.rank == other.rank else own


def _flat(gradient: Named) -> Array:
    return np.concatenate([values.ravel() for values in gradient.values()])


def _factor(a: Array, b: Array) -> float | None:
    """The one by which b is a multiple of a."""
    factor = float(a @ b / (a @ a or 1))
    return factor if factor > 0 and size_of(b - factor * a) <= _CLOSE * size_of(b) else None


def _is(factor: float, *others: float) -> bool:
    return any(math.isclose(factor, other, rel_tol=_CLOSE) for other in others)


def _but_for_scale(pair: Pair, of_a: Loss, of_b: Loss) -> list[Finding] | None:
    """None if the two differ in more than their scale and the steps that they count."""
    a, b = _flat(of_a.gradient), _flat(of_b.gradient)
    steps_a, steps_b = _counted_steps(of_a), _counted_steps(of_b)
    both = steps_a & steps_b
    factor = _factor(a[both], b[both])
    if factor is None:
        return None
    # Two sums over batches of different sizes.
    sizes = [view.size * view.learner.setup.batching.passes for view in pair.views]
    same = (1.0, sizes[1] / sizes[0])
    share_a, share_b = steps_a.mean(), steps_b.mean()
    if not np.array_equal(steps_a, steps_b):
        is_as_mean = _is(factor, *same, share_a / share_b)
        return [
            _padding(pair, share_b > share_a),
            *([] if is_as_mean else [_reduction(pair, factor * share_b / share_a)]),
        ]
    if _is(factor, *same):
        return []
    if share_a < 1 and _is(factor, share_a, 1 / share_a):
        counts = "padded steps too" if factor < 1 else "real steps only"
        summary = f"divides its loss by the number of {counts}, so it is {factor:.3g} times A's on this batch"
        fix = _PADDING[pair.b.setup.framework] if factor < 1 else "divide by the number of all steps"
        return [Finding("loss-padding", summary, fix + pair.b.line("loss"), factor)]
    return [_reduction(pair, factor)]


def _counted_steps(loss: Loss) -> Array:
    """For each value of the outputs, whether the loss looks at its step. Only outputs with steps can have padding."""
    counted = {}
    for key, gradient in loss.gradient.items():
        counted[key] = np.ones(gradient.shape, bool)
        if gradient.ndim > 2 and gradient.any():
            steps = [gradient.any(axis, keepdims=True) for axis in range(1, gradient.ndim)]
            counted[key] &= min(steps, key=np.mean)
        elif gradient.ndim == 2 and gradient.any() and gradient[:, 0].all():
            counted[key] &= gradient != 0
    return _flat(counted)


def _padding(pair: Pair, counts_it: bool) -> Finding:
    if counts_it:
        fix = _PADDING[pair.b.setup.framework] + pair.b.line("loss")
        return Finding("loss-padding", "counts padded steps in its loss, which A leaves out", fix)
    fix = f"count every step: use no mask and no ignore_index{pair.b.line('loss')}"
    return Finding("loss-padding", "leaves steps out of its loss that A counts", fix)


def _reduction(pair: Pair, factor: float) -> Finding:
    shape = next(iter(pair.logits.values())).shape
    size = pair.views[1].size
    sums = {
        size: "the batch",
        math.prod(shape[1:]): "each example's outputs",
        size * math.prod(shape[1:]): "all values",
    }
    sums |= {size * math.prod(shape[1:-1]): "the batch and the steps"} if len(shape) > 2 else {}
    summary, fix = f"has {factor:.4g} times A's loss", f"divide it by {factor:.4g}"
    for count, over in sums.items():
        if _is(factor, count):
            summary, fix = f"{summary}: a sum over {over}, where A takes the mean", "take the mean"
        elif _is(1 / factor, count):
            summary, fix = f"{summary}: a mean over {over}, where A takes the sum", "take the sum"
    if pair.b.setup.framework == "torch" and fix.startswith("take"):
        fix += f', with reduction="{fix.split()[-1]}"'
    return Finding(
        "loss-reduction", summary, fix + pair.b.line("loss"), factor, mending=Mending(loss_factor=1 / factor)
    )


def _otherwise_activated(pair: Pair, of_a: Loss, of_b: Loss, batch: int) -> list[Finding]:
    """Whether one side's loss is the other's, once it is given what it expects."""
    for side in (1, 0):
        view = pair.views[side]
        for changed in _other_activations(view, pair.views[1 - side]):
            try:
                loss = view.loss_at(pair.logits, view.activations | changed, view.batches[batch])
            except Failed:  # such as a loss that checks its probabilities
                continue
            rest = _but_for_scale(pair, *((of_a, loss) if side else (loss, of_b)))
            if rest is not None:
                if _applies_it_itself(pair, view, (of_a, of_b)[side], changed, batch):
                    return [_activated_before_the_loss(pair, pair.views[1 - side], changed), *rest]
                return [_misfed(pair, view, changed), *rest]
    return []


def _other_activations(view: View, other: View) -> Iterator[dict[str, Activation]]:
    activated = [key for key, own in view.activations.items() if own.rank == 2]
    if len(activated) > 1:
        yield dict.fromkeys(activated, Activation())
    for key, own in view.activations.items():
        axis = own.axis if own.kind else other.activations[key].axis
        for kind in ("", "log-softmax", "softmax", "sigmoid"):
            if Activation(kind).rank != own.rank:
                yield {key: Activation(kind, axis)}


def _applies_it_itself(pair: Pair, view: View, loss: Loss, changed: dict[str, Activation], batch: int) -> bool:
    """Say whether the loss is a cross-entropy of logits. Its gradient then moves just as their activation does."""
    key, activation = next(iter(changed.items()))
    if view.activations[key].kind or activation.rank < 2:
        return False
    negated = {name: -values for name, values in pair.logits.items()}
    first, second = loss.gradient[key], view.loss_at(negated, view.activations, view.batches[batch]).gradient[key]
    moved = activation.of(pair.logits[key]) - activation.of(negated[key])
    is_counted = first != second
    return _factor(moved[is_counted], (first - second)[is_counted]) is not None


def _activated_before_the_loss(pair: Pair, view: View, changed: dict[str, Activation]) -> Finding:
    """The activation stands in the loop, between the model and the loss."""
    kind, where = next(iter(changed.values())).kind, view.learner.line("loss")
    if view.learner is pair.a:
        summary = f"gives its loss the logits, and A takes a {kind} of them before a loss that applies another"
        return Finding("activation-twice", summary, f"A is the one to change{where}", kind)
    summary = f"takes a {kind} of its logits, and its loss applies another"
    return Finding("activation-twice", summary, f"give the loss the logits, without that {kind}{where}", kind)


def _misfed(pair: Pair, view: View, changed: dict[str, Activation]) -> Finding:
    key, expected = next(iter(changed.items()))
    own, where = view.activations[key], view.learner.line("loss")
    if view.learner is pair.a:
        summary = f"gives its loss what that expects, and A gives its own {own.result} in place of {expected.result}"
        cause = "activation-twice" if own.rank == 2 and not expected.kind else "loss-formula"
        return Finding(cause, summary, f"A is the one to change{where}")
    if own.rank == 2 and not expected.kind:
        summary = f"returns a {own.kind} of its logits, and its loss applies another"
        mending = Mending(unactivated={view.outputs[key].name: view.activations[key].kind for key in changed})
        fix = _TWICE[pair.b.setup.framework].format(kind=own.kind) + where
        return Finding("activation-twice", summary, fix, own.kind, mending=mending)
    summary = f"gives {own.result} to a loss that takes them for {expected.result}"
    return Finding(
        "loss-formula", summary, f"end the model in a {expected.kind}, or use a loss for {own.result}{where}"
    )


def _formula(pair: Pair, of_a: Loss, of_b: Loss, batch: int) -> Finding:
    where = pair.b.line("loss")
    if _ignores_whose_label(pair, 1, of_b, batch) and not _ignores_whose_label(pair, 0, of_a, batch):
        view = pair.views[1]
        shapes = [list(next(iter(arrays.values())).shape) for arrays in (view.own_outputs, view.batches[0].labels)]
        summary = (
            f"holds each output against every label of the batch: its outputs are {shapes[0]}, its labels {shapes[1]}"
        )
        return Finding("loss-broadcast", summary, f"give both the same shape, as with output.squeeze(-1){where}")
    shown = apart(of_b.value, of_a.value)
    summary = f"has another loss: {shown[0]} where A has {shown[1]}"
    if math.isclose(of_a.value, of_b.value, rel_tol=1e-6):
        summary = "has a loss of A's value, with another gradient"
    summary += _hint(of_a.gradient, of_b.gradient)
    return Finding("loss-formula", summary, f"use A's loss{pair.a.line('loss')} in place of B's{where}")


def _ignores_whose_label(pair: Pair, side: int, loss: Loss, batch: int) -> bool:
    view = pair.views[side]
    given = view.batches[batch]
    axes = {name: array.shape.index(view.size) for name, array in given.labels.items() if view.size in array.shape}
    moved = {name: np.roll(given.labels[name], view.copies, axis) for name, axis in axes.items()}
    other = view.loss_at(pair.logits, view.activations, replace(given, labels=given.labels | moved))
    # An absolute error has one slope for all labels on one side of the outputs, and so it seems to ignore them too.
    varied = {key: one for key, one in loss.gradient.items() if np.ptp(np.abs(one)) > _CLOSE * np.abs(one).max()}
    return any(size_of(other.gradient[key] - one) <= _CLOSE * size_of(one) for key, one in varied.items())


def _hint(a: Named, b: Named) -> str:
    factors = [_factor(a[key].ravel(), b[key].ravel()) or (None if b[key].any() else 0.0) for key in a]
    if len(factors) > 1 and None not in factors:
        return f"; it weights the losses of its outputs by {', '.join(f'{factor:.3g}' for factor in factors)} times A's"
    for key in a:
        if a[key].ndim > 1 and a[key].shape[-1] > 1:
            rows = zip(a[key].reshape(-1, a[key].shape[-1]), b[key].reshape(-1, a[key].shape[-1]))
            if not _factor(a[key].ravel(), b[key].ravel()) and all(_factor(*row) for row in rows if row[0].any()):
                return "; it weights examples or classes otherwise"
        levels = np.unique(np.round((b[key] - a[key]) / np.abs(a[key]).max(), 4))
        if 1 < len(levels) <= 4:
            return "; it smooths its labels otherwise"
    return ""
