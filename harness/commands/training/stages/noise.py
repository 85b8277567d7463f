"""Noise: dropout's rate and place; the mode that the model trains in; the momentum of its norms."""

import math
from dataclasses import replace

from .....implementations.training.record import (
    DROPOUT,
    OTHER_NOISE,
    RECURRENT_DROPOUT,
    SHARED_DROPOUT,
    Mending,
    Noise,
    Setup,
)
from .....implementations.weights.record import WeightedLayer
from .....reports.words import counted
from ....judging.training import CHANGES, GRADIENTS, STATISTICS
from ..findings import Finding, Outcome, listed
from ..learners import Failed
from ..pair import Pair

_SPELLINGS = {
    "torch": {
        DROPOUT: "nn.Dropout({rate:g})",
        SHARED_DROPOUT: "nn.Dropout1d({rate:g}), on [batch, features, steps],",
        RECURRENT_DROPOUT: "a loop over a cell, with one mask of rate {rate:g} on its state (nn.LSTM has none),",
    },
    "Keras": {
        DROPOUT: "Dropout({rate:g})",
        SHARED_DROPOUT: "SpatialDropout1D({rate:g})",
        RECURRENT_DROPOUT: "recurrent_dropout={rate:g}",
    },
    "TensorFlow": {DROPOUT: "tf.nn.dropout(x, rate={rate:g})"},
    "Flax": {DROPOUT: "Dropout({rate:g})", SHARED_DROPOUT: "Dropout({rate:g}, broadcast_dims=(1,))"},
}
_TRAINING_MODE = {
    "torch": "call model.train() at the start of each epoch",
    "Keras": "call the model with training=True",
}


def compare(pair: Pair, outcome: Outcome) -> None:
    a, b = pair.a.setup, pair.b.setup
    outcome.evidence = "none"
    if a.noise or b.noise:
        outcome.evidence = f"noise in {counted(len(a.noise), 'place')} of A, and {len(b.noise)} of B"
    _compare_modes(pair, outcome)
    _compare_momenta(pair, outcome)
    if a.noise and b.noise:
        pair.need_mapping()
    _compare_dropout(pair, outcome)
    if all(any(noise.kind == OTHER_NOISE for noise in setup.noise) for setup in (a, b)):
        if any(noise.kind == OTHER_NOISE and noise.is_layer for noise in (*a.noise, *b.noise)):
            outcome.not_covered.append("the size of the noise that is no dropout")
        raise Failed("Both sides have noise that is no dropout, and whose size cannot be read.")


def _compare_dropout(pair: Pair, outcome: Outcome) -> None:
    of_a, left = (_switched_off(pair, learner.setup) for learner in pair.learners)
    unmatched = []
    for noise in of_a:
        same = [one for one in left if _is_at(pair, noise, one) and _is_like(noise, one)]
        if not same:
            unmatched.append(noise)
            continue
        left.remove(same[0])
        if same[0].always and not noise.always:
            summary = f"keeps its dropout {_place(same[0], pair.b.setup)} on in inference"
            fix = f"give F.dropout training=self.training, or a Keras layer no training=True{_line(same[0])}"
            outcome.findings.append(Finding("training-mode", summary, fix))
    for noise in unmatched:
        near = [one for one in left if _is_at(pair, noise, one)] or [one for one in left if _is_like(noise, one)]
        outcome.findings.append(_in_place_of(pair, noise, near[0]) if near else _lacking(pair, noise))
        left = [one for one in left if one not in near[:1]]
    for noise in left:
        summary = f"has {_named(noise)} {_place(noise, pair.b.setup)}, and A has none there"
        mending = Mending(dropout={noise.line: 0.0}) if noise.rate and noise.line else None
        outcome.findings.append(
            Finding("dropout", summary, f"remove it{_line(noise)}", noise.rate, False, mending, _reach(noise))
        )


def _switched_off(pair: Pair, setup: Setup) -> list[Noise]:
    """Noise that is written by hand stays on, so equal gradients vouch for it."""
    return [noise for noise in setup.noise if noise.is_layer or noise.kind != OTHER_NOISE or not pair.gradients_agree]


def _is_like(a: Noise, b: Noise) -> bool:
    return a.kind == b.kind and math.isclose(a.rate, b.rate, rel_tol=1e-4)


def _is_at(pair: Pair, a: Noise, b: Noise) -> bool:
    if a.after is None or b.after is None:
        return True
    return (not a.after and not b.after) or bool((_in_b(pair, a) or frozenset()) & b.after)


def _in_b(pair: Pair, noise: Noise) -> frozenset[str] | None:
    """B's tensors for the layers that A's noise follows."""
    if noise.after is None:
        return None
    layers = [layers.b for layers in pair.mapping.pairs if noise.after & layers.a.tensors.keys()]
    return frozenset(name for layer in layers for name in layer.tensors)


def _in_place_of(pair: Pair, a: Noise, b: Noise) -> Finding:
    wanted = replace(a, after=_in_b(pair, a))
    summary = f"has {_named(b)} {_place(b, pair.b.setup)}, and A has {_named(a)} {_place(a, pair.a.setup)}"
    place = "" if wanted.after is None else f" {_place(wanted, pair.b.setup)}"
    fix = f"use {_spelled(pair, a)}{place} in its place{_line(b)}"
    mending = Mending(dropout={b.line: a.rate}) if a.kind == b.kind and b.line and _is_at(pair, a, b) else None
    return Finding("dropout", summary, fix, b.rate, False, mending)


def _lacking(pair: Pair, noise: Noise) -> Finding:
    wanted = replace(noise, after=_in_b(pair, noise))
    summary = f"lacks the {_named(noise)} that A has {_place(noise, pair.a.setup)}"
    place = "where A has it" if wanted.after is None else _place(wanted, pair.b.setup)
    fix = f"add {_spelled(pair, noise)} {place}{pair.b.line(*sorted(wanted.after or ())[:1])}"
    return Finding("dropout", summary, fix, 0.0, is_fault=False, reach=_reach(noise))


def _reach(noise: Noise) -> tuple[str, ...]:
    """Noise that is written by hand is not switched off, and so shows in the traces."""
    return (GRADIENTS, CHANGES, STATISTICS) if noise.kind == OTHER_NOISE and not noise.is_layer else ()


def _named(noise: Noise) -> str:
    return f"{noise.kind} ({noise.rate:g})" if noise.rate else noise.kind


def _spelled(pair: Pair, noise: Noise) -> str:
    return _SPELLINGS[pair.b.setup.framework].get(noise.kind, _named(noise)).format(rate=noise.rate)


def _place(noise: Noise, setup: Setup) -> str:
    if noise.after is None:
        return f"at {noise.line}" if noise.line else "in its model"
    layers: list[WeightedLayer] = [layer for layer in setup.layers if noise.after & layer.tensors.keys()]
    if not layers:
        return "on the input"
    return f"{'in' if noise.kind == RECURRENT_DROPOUT else 'after'} {listed([layer.name for layer in layers])}"


def _line(noise: Noise) -> str:
    return f" ({noise.line})" if noise.line else ""


def _compare_modes(pair: Pair, outcome: Outcome) -> None:
    a, b = (setup.inference_from if has_modes(setup) else None for setup in (pair.a.setup, pair.b.setup))
    if a is None and b is not None:
        when = f"from update {b + 1:,} on" if b else "from the start"
        summary = f"trains in inference mode {when}, without dropout or the statistics of a batch"
        fix = _TRAINING_MODE.get(pair.b.setup.framework, "train in training mode") + pair.b.line("backward")
        outcome.findings.append(Finding("training-mode", summary, fix, b, mending=Mending(training_mode=True)))
    elif a is not None and b is None and has_modes(pair.b.setup):
        summary = f"trains in training mode, and A in inference mode from update {a + 1:,} on"
        outcome.findings.append(
            Finding("training-mode", summary, "A is likely the one to change; or use inference mode")
        )


def has_modes(setup: Setup) -> bool:
    return any(not noise.always for noise in setup.noise) or any(norm.momentum for norm in setup.norms.values())


def _compare_momenta(pair: Pair, outcome: Outcome) -> None:
    of_a, of_b = pair.a.setup.norms, pair.b.setup.norms
    wanted, names = {}, []
    for layers in pair.mapping.pairs:
        a, b = next(iter(layers.a.tensors)), next(iter(layers.b.tensors))
        if a in of_a and b in of_b and not math.isclose(of_a[a].momentum or 0, of_b[b].momentum or 0, rel_tol=1e-4):
            wanted[b] = replace(of_b[b], momentum=of_a[a].momentum)
            names.append(layers.b.name)
    if not wanted:
        return
    first = next(iter(wanted))
    share, own = wanted[first].momentum or 0.0, of_b[first].momentum or 0.0
    summary = f"moves the running statistics of {listed(names)} by {own:g} of each batch's, and A by {share:g}"
    momentum = share if pair.b.setup.framework == "torch" else 1 - share
    fix = f"pass momentum={momentum:g}: torch's is one minus Keras's{pair.b.line(*wanted)}"
    outcome.findings.append(Finding("training-mode", summary, fix, own, False, Mending(norms=wanted), (STATISTICS,)))
