"""Gradients: of every parameter, from the same gradient at the logits; and what the loop then does to them."""

import math

import numpy as np

from .....implementations.training.record import EACH_NORM, GLOBAL_NORM, VALUE, Clipping, Mending, Named
from .. import weights
from ..findings import Finding, Outcome, is_rounding, listed, size_of
from ..learners import Failed, ask_both
from ..pair import Pair
from .forward import can_train_alike, outputs_of

_CLIPS = {
    "torch": {
        GLOBAL_NORM: "call nn.utils.clip_grad_norm_(model.parameters(), {limit:g}) between backward and step",
        EACH_NORM: "call nn.utils.clip_grad_norm_(p, {limit:g}) for each parameter p, between backward and step",
        VALUE: "call nn.utils.clip_grad_value_(model.parameters(), {limit:g}) between backward and step",
    },
    "Keras": {
        GLOBAL_NORM: "give the optimizer global_clipnorm={limit:g}",
        EACH_NORM: "give the optimizer clipnorm={limit:g}",
        VALUE: "give the optimizer clipvalue={limit:g}",
    },
    "TensorFlow": {
        GLOBAL_NORM: "pass the gradients through tf.clip_by_global_norm(gradients, {limit:g})",
        EACH_NORM: "pass each gradient through tf.clip_by_norm(gradient, {limit:g})",
        VALUE: "pass each gradient through tf.clip_by_value(gradient, -{limit:g}, {limit:g})",
    },
    "Flax": {
        GLOBAL_NORM: "chain optax.clip_by_global_norm({limit:g}) before the optimizer",
        EACH_NORM: "clip each gradient to a norm of {limit:g} before the optimizer",
        VALUE: "chain optax.clip({limit:g}) before the optimizer",
    },
}
_CANCELLING = 5  # a gradient is a sum of terms of both signs, so it rounds more coarsely than an output
_SMALLEST = 0.05  # of the largest gradient: one that should be zero, as before a norm, is all rounding


def compare(pair: Pair, outcome: Outcome) -> None:
    if not pair.updates_agree:
        _compare_accumulation(pair, outcome)
    _compare_clipping(pair, outcome)
    if pair.gradients_agree or any(finding.is_fault for finding in pair.shown):
        return
    pair.need_mapping()
    pair.pair_outputs()
    differing, largest, silent = _differing(pair, 0)
    if not pair.forward_agrees:
        _read_silence(pair, silent, outcome)
        raise Failed("The outputs differ, so their gradients cannot agree.")
    # A ReLU that is at zero within rounding may pass one side's gradient and not the other's, but not twice.
    if differing and (again := _differing(pair, 1)[0]):
        names = [name for name in differing if name in again] or differing
        verb = "gets no gradient for" if set(names) <= set(silent) else "has A's outputs, and other gradients for"
        outcome.findings.append(_backward(pair, names, verb))
    outcome.evidence = f"differ by up to {largest:.2g} of their size" if differing else f"agree to {largest:.0e}"


def _read_silence(pair: Pair, silent: list[str], outcome: Outcome) -> None:
    """Where the outputs differ, only a gradient that is missing altogether says anything."""
    cut_off: list[str] = []
    for layer in pair.b.setup.layers:
        trained = [name for name, tensor in layer.tensors.items() if tensor.trainable]
        if trained and set(trained) <= set(silent):
            cut_off += trained
    if cut_off:
        outcome.findings.append(_backward(pair, cut_off, "gets no gradient for"))


def _differing(pair: Pair, batch: int) -> tuple[list[str], float, list[str]]:
    """B's tensors whose gradients differ; the largest relative gap; and the tensors for which only A has a gradient."""
    training = can_train_alike(pair)
    inputs = [view.batches[batch].inputs for view in pair.views]
    cotangents = _cotangents(pair, batch, training)
    of_a, found = ask_both(pair.learners, "gradients", inputs, cotangents, (training, training))
    wanted = pair.mapping.gradients(of_a)
    names = [name for name in wanted if name in found]
    if not names or not all(np.isfinite(one).all() for one in wanted.values()):
        raise Failed(f"{pair.a.label} has no finite gradients to compare.")
    floor = _SMALLEST * max(size_of(wanted[name]) for name in names)
    sizes = {name: max(size_of(wanted[name]), floor) for name in names}
    gaps = {name: size_of(found[name] - wanted[name]) for name in names}
    differing = [name for name in names if not is_rounding(gaps[name], _CANCELLING * sizes[name])]
    if differing and pair.forward_agrees:
        pair.a.ask("load", weights.shaken(pair.generic[0]))
        moved = pair.mapping.gradients(pair.a.ask("gradients", inputs[0], cotangents[0], training))
        pair.a.ask("load", pair.generic[0])
        differing = [name for name in differing if not is_rounding(gaps[name], 0, size_of(moved[name] - wanted[name]))]
    silent = [name for name in differing if not found[name].any()]
    return differing, max(gaps[name] / (sizes[name] or 1) for name in names), silent


def _cotangents(pair: Pair, batch: int, training: bool) -> list[Named]:
    """For each side, the gradient at its outputs that is the same random one at the logits."""
    outputs, counted = outputs_of(pair, batch, training), pair.counted(batch)
    at_logits = {key: values * counted[key] for key, values in pair.logits.items()}
    for view in pair.views:
        for key, activation in view.activations.items():
            if "softmax" in activation.kind:
                at_logits[key] = at_logits[key] - at_logits[key].mean(activation.axis, keepdims=True)
    cotangents = []
    for view, own in zip(pair.views, outputs):
        pushed = {key: view.activations[key].pushed(at_logits[key], own[key]) / view.copies for key in own}
        zeros = {output.name: np.zeros(output.shape) for output in view.outputs.values()}
        cotangents.append(view.own(pushed, zeros))
    return cotangents


def _backward(pair: Pair, names: list[str], verb: str) -> Finding:
    fix = "look for a detach, no_grad or stop_gradient after the last of them, a padding_idx, or a hook on the gradient"
    return Finding("backward-only", f"{verb} {listed(names)}", fix + pair.b.line(names[0]), tuple(names))


def _compare_accumulation(pair: Pair, outcome: Outcome) -> None:
    a, b = pair.a.setup, pair.b.setup
    if b.updating.accumulates and not a.updating.accumulates:
        summary = "does not clear its gradients after each update, so the next also has those of the batches before"
        fix = f"call optimizer.zero_grad() after each step{pair.b.line('backward')}"
        outcome.findings.append(Finding("gradients-accumulate", summary, fix, mending=Mending(zeroed=True)))
    elif a.updating.accumulates and not b.updating.accumulates:
        fix = f"A is the one to change: call optimizer.zero_grad() before each backward pass{pair.a.line('backward')}"
        outcome.findings.append(Finding("gradients-accumulate", "clears its gradients, and A never does", fix))
    elif b.updating.forgets and not a.updating.forgets:
        summary = "clears its gradients between the batches of one update, so only the last of them counts"
        fix = f"call optimizer.zero_grad() only after each step{pair.b.line('backward')}"
        outcome.findings.append(Finding("gradients-accumulate", summary, fix))
    elif _adds_up_other_batches(pair):
        passes = a.batching.passes
        summary = f"adds up the gradients of {b.batching.passes} batches for each update, and A of {passes}"
        fix = "update after each batch" if passes == 1 else f"update after every {passes} batches"
        outcome.findings.append(
            Finding("gradients-accumulate", summary, fix + pair.b.line("backward"), changes_batches=True)
        )


def _adds_up_other_batches(pair: Pair) -> bool:
    """With batches of another size too, it is the data stage that holds their product against A's."""
    a, b = pair.a.setup.batching, pair.b.setup.batching
    return a.passes != b.passes and a.own and b.own and pair.feeding.giver.size == pair.feeding.taker.size


def _compare_clipping(pair: Pair, outcome: Outcome) -> None:
    a, b = pair.a.setup.updating.clipping, pair.b.setup.updating.clipping
    if pair.b.setup.updating.clips_scaled and not pair.a.setup.updating.clips_scaled:
        summary = "clips its gradients while the scaler of the loss has them scaled up, so far too much is cut"
        fix = f"call scaler.unscale_(optimizer) before the clipping{pair.b.line('clip')}"
        outcome.findings.append(Finding("gradient-clipping", summary, fix, b.limit))
    if a.kind == b.kind and math.isclose(a.limit, b.limit, rel_tol=2e-3):
        return
    # One side may clip in a way that is not seen. If the other's clipping acted, equal updates show that.
    if pair.traced and pair.updates_agree and not (a.kind and b.kind):
        has_acted = GLOBAL_NORM in (a.kind, b.kind) and pair.traced.followed.traces[0].largest_norm > a.limit + b.limit
        if has_acted:
            return
    fix = _CLIPS[pair.b.setup.framework].get(a.kind, "remove the clipping").format(limit=a.limit)
    where = pair.b.line("clip") or pair.b.line("backward")
    summary = f"{_in_words(b)}, and A {_in_words(a)}"
    outcome.findings.append(Finding("gradient-clipping", summary, fix + where, b.limit, False, Mending(clipping=a)))


def _in_words(clipping: Clipping) -> str:
    return f"clips {clipping.kind} at {clipping.limit:g}" if clipping.kind else "does not clip"
