"""Forward: the outputs, from the same weights and the same batches."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .....implementations.training.record import OTHER_NOISE, Mending, Named
from .. import weights
from ..activations import Activation
from ..conversions import real_steps
from ..explaining import findings_of_check, findings_of_compare
from ..findings import Finding, Outcome, is_rounding, listed, size_of
from ..learners import Failed, Learner, ask_both
from ..pair import Pair
from . import probes

_EPSILON = {"torch": "eps", "Keras": "epsilon", "TensorFlow": "epsilon", "Flax": "epsilon"}


@dataclass(frozen=True)
class _Suspect:
    """A change that may make the outputs agree."""

    side: Learner
    mending: Mending
    undoing: Mending
    finding: Finding


def compare(pair: Pair, outcome: Outcome) -> None:
    if pair.gradients_agree:
        return _compare_inference(pair, outcome)
    if any(finding.is_fault and finding.cause != "different-data" for finding in pair.shown):
        return None
    if not pair.mapping.complete:
        outcome.findings += _of_b_alone(pair)
    pair.need_mapping()
    _need_a_to_repeat_itself(pair)
    gap = _gap(pair)
    outcome.evidence = f"outputs agree to {gap.size:.0e}"
    pair.forward_agrees = gap.is_rounding
    if gap.is_rounding:
        return None
    outcome.evidence = f"outputs differ by {gap.size:.2g} of their size"
    if _confirm(pair, outcome):
        return None
    if finding := _of_activations(pair):
        outcome.findings.append(finding)
    elif gap.only_in_training:
        summary = "gives A's outputs in inference, and others in training: a layer of one is in the other mode"
        fix = "keep the same layers in inference mode as A; Keras does so with a norm that has trainable=False"
        outcome.findings.append(Finding("training-mode", summary, fix))
    elif findings := list(probes.findings(pair)) or findings_of_compare(pair, outcome):
        outcome.findings += findings
    else:
        outcome.unexplained = (
            f"With the same weights and batch, the {outcome.evidence}.{_endings(pair)}{_only_padded(pair)}"
        )
    return None


def _need_a_to_repeat_itself(pair: Pair) -> None:
    """Raise `Failed` if chance decides A's outputs. It could make the sides differ, and it could make them agree."""
    pair.pair_outputs()
    inputs = pair.views[0].batches[0].inputs
    first, second = (pair.a.ask("outputs", inputs, False) for _ in range(2))
    for name, values in first.items():
        if np.isfinite(values).all() and not is_rounding(size_of(second[name] - values), size_of(values)):
            raise Failed(f"{pair.a.label} gives other outputs each time, from the same weights and batch.")


def _compare_inference(pair: Pair, outcome: Outcome) -> None:
    """No training pass shows what a model does in inference. A replay that fails in training mode shows nothing."""
    pair.need_mapping()
    pair.pair_outputs()
    gap = _gap_on(pair, 0, False)
    if not gap.is_rounding and _gap_on(pair, 0, True).is_rounding:
        outcome.is_about_inference = True
        outcome.unexplained = (
            f"The outputs agree in training, and in inference they differ by {gap.size:.2g} of their size."
        )


def can_agree(pair: Pair) -> bool:
    """As they are, or with something undone. Both sides are left as they were."""
    mended = [len(learner.undoing) for learner in pair.learners]
    agrees = _gap(pair).is_rounding or _confirm(pair, Outcome())
    for learner, count in zip(pair.learners, mended):
        while len(learner.undoing) > count:
            pair.unmend(learner)
    return agrees


def can_train_alike(pair: Pair) -> bool:
    """Noise that is written by hand cannot be switched off, so such a model is called in inference mode."""
    noises = [noise for learner in pair.learners for noise in learner.setup.noise]
    return not any(noise.kind == OTHER_NOISE and not noise.is_layer for noise in noises)


def outputs_of(pair: Pair, batch: int, training: bool) -> list[Named]:
    inputs = [view.batches[batch].inputs for view in pair.views]
    outputs = ask_both(pair.learners, "outputs", inputs, (training, training))
    return [view.common(own) for view, own in zip(pair.views, outputs)]


@dataclass(frozen=True)
class _Gap:
    size: float  # relative
    is_rounding: bool
    only_in_training: bool = False


def _gap(pair: Pair) -> _Gap:
    pair.pair_outputs()
    in_inference = _gap_on(pair, 0, False)
    if not in_inference.is_rounding:
        return in_inference
    other = _gap_on(pair, 1, can_train_alike(pair))
    if other.is_rounding:
        return _Gap(max(other.size, in_inference.size), True)
    return replace(other, only_in_training=_gap_on(pair, 1, False).is_rounding)


def _gap_on(pair: Pair, batch: int, training: bool) -> _Gap:
    a, b = (_comparable(pair, k, outputs, batch) for k, outputs in enumerate(outputs_of(pair, batch, training)))
    if not all(np.isfinite(values).all() for values in a.values()):
        raise Failed(f"{pair.a.label} returns NaN or infinity.")
    gaps = {key: size_of(a[key] - b[key]) for key in a}
    relative = max(gaps[key] / (size_of(a[key]) or 1) for key in a)
    if all(is_rounding(gaps[key], size_of(a[key])) for key in a):
        return _Gap(relative, True)
    view = pair.views[0]
    pair.a.ask("load", weights.shaken(pair.generic[0]))
    moved = _comparable(pair, 0, view.common(pair.a.ask("outputs", view.batches[batch].inputs, training)), batch)
    pair.a.ask("load", pair.generic[0])
    return _Gap(relative, all(is_rounding(gaps[key], size_of(a[key]), size_of(moved[key] - a[key])) for key in a))


def _comparable(pair: Pair, side: int, outputs: Named, batch: int) -> Named:
    counted = pair.counted(batch)
    return {key: np.where(counted[key], pair.lifted(side, key, values), 0) for key, values in outputs.items()}


def _confirm(pair: Pair, outcome: Outcome) -> bool:
    """The fewest suspects that make the outputs agree stay undone, so that later stages see beneath them."""
    epsilons, axes = list(_of_epsilons(pair)), list(_of_axes(pair))
    for suspects in (*([one] for one in (*epsilons, *axes)), *itertools.product(epsilons, axes)):
        for suspect in suspects:
            pair.mend(suspect.side, suspect.mending, suspect.undoing)
        try:
            pair.forward_agrees = _gap(pair).is_rounding
        except (Failed, ValueError):  # the model does not run that way, or returns another shape
            pair.forward_agrees = False
        if pair.forward_agrees:
            outcome.findings += [suspect.finding for suspect in suspects]
            outcome.evidence += ", and agree once that is undone"
            return True
        for suspect in suspects:
            pair.unmend(suspect.side)
    # Another epsilon is read off the layers, so it stands even beside a gap that it does not explain.
    for suspect in epsilons:
        pair.mend(suspect.side, suspect.mending, suspect.undoing)
        outcome.findings.append(suspect.finding)
    return False


def _of_b_alone(pair: Pair) -> list[Finding]:
    """In batches of one shape, `check` sees only that examples are mixed, and not along which axis."""
    findings = findings_of_check(pair)
    if any(finding.cause == "batch-leak" for finding in findings):
        for suspect in (suspect for suspect in _of_axes(pair) if suspect.side is pair.b):
            pair.mend(suspect.side, suspect.mending, suspect.undoing)
            if not findings_of_check(pair):
                return [suspect.finding]
            pair.unmend(suspect.side)
    return findings


def _of_epsilons(pair: Pair) -> Iterator[_Suspect]:
    of_a, of_b, wanted = pair.a.setup.norms, pair.b.setup.norms, {}
    for layers in pair.mapping.pairs:
        a, b = next(iter(layers.a.tensors)), next(iter(layers.b.tensors))
        if a in of_a and b in of_b and not np.isclose(of_a[a].epsilon, of_b[b].epsilon, atol=0):
            wanted[b] = layers.b.name, replace(of_b[b], epsilon=of_a[a].epsilon)
    if not wanted:
        return
    first = next(iter(wanted))
    mending = Mending(norms={name: norm for name, (_, norm) in wanted.items()})
    epsilon, layers_of_b = mending.norms[first].epsilon, listed([layer for layer, _ in wanted.values()])
    summary = f"adds {of_b[first].epsilon:g} to the variance in {layers_of_b}, and A adds {epsilon:g}"
    fix = f"pass {_EPSILON[pair.b.setup.framework]}={epsilon:g}{pair.b.line(*wanted)}"
    finding = Finding("norm-epsilon", summary, fix, of_b[first].epsilon, False, mending)
    yield _Suspect(pair.b, mending, Mending(norms={name: of_b[name] for name in wanted}), finding)


def _of_axes(pair: Pair) -> Iterator[_Suspect]:
    for side in (pair.b, pair.a):
        if side.setup.framework != "torch":
            continue
        tensors = [next(iter(layer.tensors)) for layer in side.setup.layers if layer.kind == "recurrent"]
        modules = {name.rpartition(".")[0]: name for name in tensors}
        for chosen in dict.fromkeys([tuple(modules), *((module,) for module in modules)]) if modules else ():
            mending = Mending(swapped_axes=tuple(modules[module] for module in chosen))
            where = side.line(*mending.swapped_axes)
            if side is pair.b:
                summary = f"runs {listed(chosen)} across the examples of a batch, and not along their steps"
                fix = f"pass batch_first=True to {listed(chosen)}, or drop it if its input has the steps first{where}"
                yield _Suspect(side, mending, mending, Finding("axes-swapped", summary, fix, mending=mending))
            else:
                summary = f"recurs along the steps, and A runs {listed(chosen)} across the examples of a batch"
                fix = f"A is the one to change: pass batch_first=True to {listed(chosen)}{where}"
                yield _Suspect(side, mending, mending, Finding("axes-swapped", summary, fix))


def _of_activations(pair: Pair) -> Finding | None:
    a, b = outputs_of(pair, 0, False)
    for key, output in pair.views[1].outputs.items():
        own, other = output.activation, pair.views[0].outputs[key].activation
        if own.kind == "softmax" and own.axis == 0 and other.axis != 0:
            return Finding(
                "batch-leak", "takes its softmax across the examples of a batch", "take it over the last axis"
            )
        once = replace(own, kind=own.kind.removeprefix("log-")).of(other.logits(a[key]))
        if own.kind and is_rounding(size_of(own.of(once) - b[key]), size_of(b[key])):
            return Finding("activation-twice", f"applies its {own.kind} twice, inside the model", "apply it once")
    return None


def _endings(pair: Pair) -> str:
    for key, output in pair.views[0].outputs.items():
        kinds: list[Activation] = [output.activation, pair.views[1].outputs[key].activation]
        if kinds[0].kind != kinds[1].kind and kinds[0].rank == kinds[1].rank:
            return f" A ends in a {kinds[0].kind}, and B in a {kinds[1].kind}."
    return ""


def _only_padded(pair: Pair) -> str:
    view = pair.views[pair.giver]
    main = np.moveaxis(view.batches[0].inputs[view.examples.main], view.examples.axis, 0)[:: view.copies]
    if main.ndim < 2:
        return ""
    is_padded = ~np.asarray(real_steps(main).all(axis=1))
    a, b = (_comparable(pair, k, outputs, 0) for k, outputs in enumerate(outputs_of(pair, 0, False)))
    if is_padded.all() or not all(is_rounding(size_of((a[k] - b[k])[~is_padded]), size_of(a[k])) for k in a):
        return ""
    return " Only padded examples differ: one side reads on into the padding, or takes its last step from there."
