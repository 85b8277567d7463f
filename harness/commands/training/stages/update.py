"""Update: the optimizer's settings and its schedule; and the change of the weights under the same gradients."""

import math
from dataclasses import replace

import numpy as np

from .....implementations.training.record import BY_HAND, Mending, Named, Rule, Setup
from ..findings import Finding, Outcome, listed, size_of
from ..learners import ask_both
from ..pair import Pair
from . import epsilon, repeats, schedule

_SPELLINGS = {
    "torch": {"rho": "alpha", "epsilon": "eps", "beta_1": "betas[0]", "beta_2": "betas[1]", "l2": "weight_decay"},
    "Keras": {},
    "TensorFlow": {"rho": "decay", "beta_1": "beta1", "beta_2": "beta2"},
    "Flax": {"rho": "decay", "epsilon": "eps", "beta_1": "b1", "beta_2": "b2"},
}
_SWITCHES = ("nesterov", "amsgrad", "centered", "maximize")
_JUDGED_APART = ("epsilon", "l2", "weight_decay", "rate")
_CLOSE = 1e-3  # Keras computes Adam's corrections in float32
_EPSILONS = 40  # Keras's Adam starts with an epsilon that is 32 times its own


def compare(pair: Pair, outcome: Outcome) -> None:
    rules = _paired_rules(pair)
    kinds = {(a.kind, b.kind) for a, b in rules.values() if a.kind != b.kind}
    for kind_a, kind_b in kinds:
        if BY_HAND not in (kind_a, kind_b) and not pair.updates_agree:
            _add(pair, outcome, f"updates with {kind_b}, and A with {kind_a}", f"use {kind_a}, with A's settings")
    if not kinds:
        _compare_settings(pair, rules, outcome)
    for summary, fix in schedule.differences(pair, outcome):
        _add(pair, outcome, summary, fix)
    _compare_habits(pair, outcome)
    repeats.compare(pair, outcome)
    outcome.evidence = "the optimizers have the same settings" if rules and not kinds else ""
    pair.need_mapping()
    if rules and not kinds and (found := epsilon.difference(pair, rules)):
        _add(pair, outcome, *found)
    if pair.updates_agree or any(BY_HAND in both for both in kinds):
        return
    weights = _same_weights(pair)
    _compare_decay(pair, rules, weights, outcome)
    if pair.traced is None or not pair.traced.is_mostly_judged:
        _compare_changes(pair, rules, weights, outcome)


def _paired_rules(pair: Pair) -> dict[str, tuple[Rule, Rule]]:
    """A's and B's, by the tensors of B that both train."""
    of_a, of_b = pair.a.setup.updating.rules, pair.b.setup.updating.rules
    paired = {}
    for name, sources in pair.mapping.sources().items():
        trained = [source for source in sources if source in of_a]
        if name in of_b and trained:
            paired[name] = of_a[trained[0]], of_b[name]
    if not paired and of_a and of_b:
        return {next(iter(of_b)): (next(iter(of_a.values())), next(iter(of_b.values())))}
    return paired


def _add(pair: Pair, outcome: Outcome, summary: str, fix: str, cause: str = "optimizer-settings") -> None:
    mending = None
    if cause == "optimizer-settings":
        rules = pair.b.setup.updating.rules | {name: a for name, (a, _) in _paired_rules(pair).items()}
        mending = Mending(updating=replace(pair.a.setup.updating, rules=rules))
    where = pair.b.line("optimizer" if mending else "loss")
    outcome.findings.append(Finding(cause, summary, fix + where, is_fault=mending is None, mending=mending))


def _for(names: list[str], rules: dict[str, tuple[Rule, Rule]]) -> str:
    return "" if len(names) == len(rules) else f" for {listed(names)}"


def _compare_settings(pair: Pair, rules: dict[str, tuple[Rule, Rule]], outcome: Outcome) -> None:
    differing: dict[tuple[str, float, float], list[str]] = {}
    shared = _shared_biases(pair)
    for name, (a, b) in rules.items():
        for key in dict.fromkeys([*a.settings, *b.settings]):
            values = a.settings.get(key, 0.0), b.settings.get(key, 0.0)
            if key.startswith("beta") or key == "rho":
                is_same = math.isclose(1 - values[0], 1 - values[1], rel_tol=1e-3)
            else:
                is_same = math.isclose(*values, rel_tol=1e-4)
            if not is_same and (key not in _JUDGED_APART or (key == "rate" and name not in shared)):
                differing.setdefault((key, *values), []).append(name)
    for (key, a_value, b_value), names in differing.items():
        if key == "rate":
            summary = f"has {b_value / (a_value or math.nan):.3g} times A's relative learning rate{_for(names, rules)}"
            _add(pair, outcome, summary, "give its groups of parameters A's rates")
            continue
        own = _SPELLINGS[pair.b.setup.framework].get(key, key)
        shown = [bool(value) if key in _SWITCHES else f"{value:g}" for value in (a_value, b_value)]
        _add(
            pair, outcome, f"has {own}={shown[1]}{_for(names, rules)}, where A has {shown[0]}", f"set {own}={shown[0]}"
        )


def _shared_biases(pair: Pair) -> set[str]:
    """B's tensors where the sides add up different numbers of biases. Their rates are the parameters stage's."""
    names = set()
    for layers in pair.mapping.pairs:
        for key, role in layers.b.roles.items():
            if key in layers.a.roles and len(role.pieces) != len(layers.a.roles[key].pieces):
                names |= {piece.tensor.name for piece in role.pieces}
    return names


def _compare_habits(pair: Pair, outcome: Outcome) -> None:
    a, b = pair.a.setup.updating, pair.b.setup.updating
    has_state = any(rule.kind != "SGD" or rule.settings.get("momentum") for rule in b.rules.values())
    if a.restarts != b.restarts and has_state and not pair.updates_agree:
        who = (
            "makes a new optimizer as it goes, and A keeps one" if b.restarts else "keeps one optimizer, and A does not"
        )
        _add(pair, outcome, f"{who}: a new one has lost its averages", "make the optimizer once, before the loop")
    if a.alters_weights and b.alters_weights:
        outcome.not_compared = "Both sides constrain their weights, and how cannot be compared."
        outcome.not_covered.append("the constraints on the weights, where they did not act")
    elif a.alters_weights:
        _add(pair, outcome, "lacks the constraint that A has on its weights", "apply it after each update")
    elif b.alters_weights:
        _add(
            pair,
            outcome,
            "changes its weights outside the optimizer, and A does not",
            "remove that constraint or decay",
        )


def _same_weights(pair: Pair) -> tuple[Named, Named]:
    """Two biases each get the value of the other side's one: no output is computed, and so each decays alike."""
    of_a = pair.generic[0]
    of_b = pair.generic[1] | pair.mapping.gradients(of_a)
    return of_a | pair.mapping.reversed().gradients(of_b), of_b


def _compare_decay(
    pair: Pair, rules: dict[str, tuple[Rule, Rule]], weights: tuple[Named, Named], outcome: Outcome
) -> None:
    """An L2 penalty in the loss is the same as torch's weight_decay, and under plain SGD so is a decoupled decay."""
    penalties: list[Named] = [{}, {}]
    if all(learner.setup.is_replayable for learner in pair.learners):
        views = pair.views
        pair.load(weights)
        penalties = [view.loss_at(pair.logits, view.activations, view.batches[0]).penalty for view in views]
    zeros = {name: np.zeros(values.shape) for name, values in weights[0].items()}
    of_a, of_b = pair.mapping.gradients(zeros | penalties[0]), penalties[1]
    coupled: list[str] = []
    decoupled: list[str] = []
    for name, (a, b) in rules.items():
        values = weights[1][name]
        of_a.setdefault(name, np.zeros(values.shape))  # A lacks a part of it
        pulls = of_a[name] + _decays(a)[0] * values, of_b.get(name, 0) + _decays(b)[0] * values
        if size_of(pulls[0] - pulls[1]) > _CLOSE * max(map(size_of, pulls)):
            coupled.append(name)
        if not math.isclose(_decays(a)[1], _decays(b)[1], rel_tol=1e-4):
            decoupled.append(name)
    if not coupled and not decoupled:
        return
    name = (coupled + decoupled)[0]
    a, b = rules[name]
    said = _decay_in_words(a, of_a[name], weights[1][name]), _decay_in_words(b, of_b.get(name), weights[1][name])
    summary = f"has {said[1]}{_for(list(dict.fromkeys(coupled + decoupled)), rules)}, where A has {said[0]}"
    if not decoupled and not any(any(_decays(rule)) for one in coupled for rule in rules[one]):
        _add(pair, outcome, summary, "add the same penalty to the loss as A does", "loss-formula")
    else:
        _add(pair, outcome, summary, _decay_fix(pair.b.setup, a, bool(of_a[name].any())))


def _decays(rule: Rule) -> tuple[float, float]:
    """That which is added to the gradient, and that which is not."""
    l2, decay = rule.settings.get("l2", 0.0), rule.settings.get("weight_decay", 0.0)
    if rule.kind == "SGD" and not rule.settings.get("momentum"):
        return l2 + decay, 0.0
    return l2, decay


def _decay_in_words(rule: Rule, penalty: np.ndarray | None, values: np.ndarray) -> str:
    parts = []
    if penalty is not None and penalty.any():
        factor = float((penalty * values).sum() / np.square(values).sum())
        is_l2 = size_of(penalty - factor * values) <= _CLOSE * size_of(penalty)
        parts.append(f"an L2 penalty of {factor / 2:.3g} in its loss" if is_l2 else "a penalty in its loss")
    if l2 := rule.settings.get("l2"):
        parts.append(f"weight_decay={l2:g}, added to the gradient")
    if decay := rule.settings.get("weight_decay"):
        parts.append(f"weight_decay={decay:g}, decoupled")
    return " and ".join(parts) or "no decay"


def _decay_fix(b: Setup, a: Rule, has_penalty: bool) -> str:
    l2, decay = a.settings.get("l2", 0.0), a.settings.get("weight_decay", 0.0)
    if has_penalty:
        return "decay only the tensors that A penalises: an L2 penalty of p is torch's weight_decay=2*p"
    if decay and b.framework == "torch" and a.kind == "Adam":
        return f"use AdamW with weight_decay={decay:g}"
    if decay and b.framework == "torch" and _decays(a)[1]:
        return f"set weight_decay=0, and multiply the weights by 1 - lr * {decay:g} before each step"
    if l2 and b.framework != "torch":
        return f"use no weight_decay, and put an L2 penalty of {l2 / 2:g} on every tensor"
    return f"set weight_decay={l2 + decay:g}"


def _compare_changes(
    pair: Pair, rules: dict[str, tuple[Rule, Rule]], weights: tuple[Named, Named], outcome: Outcome
) -> None:
    """The settings say why two optimizers differ, and this says whether. Epsilon is nothing beside these gradients."""
    stream, mapping = np.random.default_rng(3), pair.mapping
    given: list[list[Named]] = [[], []]
    for _ in range(max(pair.steps, 3)):
        drawn = {
            name: stream.choice([-1, 1], one.shape) * stream.uniform(1, 3, one.shape)
            for name, one in weights[0].items()
        }
        of_b = mapping.gradients(drawn)
        of_a = drawn | mapping.reversed().gradients(of_b)
        for gradients, learner, values in zip(given, pair.learners, (of_a, of_b)):
            gradients.append({name: values[name] for name in learner.setup.updating.rules if name in values})
    rate = min(max(pair.a.setup.updating.rates.values()), 1.0) or 1e-3
    pair.load(weights)
    firsts = [view.batches[0] for view in pair.views]
    of_a, found = ask_both(pair.learners, "follow", firsts, given, (rate, rate))
    wanted = mapping.gradients({name: of_a[name] for name in pair.a.setup.updating.rules})
    gaps, differing = [0.0], []
    for name, (a, b) in rules.items():
        if name not in wanted:
            continue
        # Relative rates have been compared.
        change = wanted[name] * b.settings.get("rate", 1.0) / (a.settings.get("rate", 1.0) or math.inf)
        gap = size_of(found[name] - change)
        close = _CLOSE + _EPSILONS * max(rule.settings.get("epsilon", 0.0) for rule in (a, b))
        gaps.append(gap / (size_of(change) or 1))
        if gap > close * size_of(change) + 1e-6 * size_of(weights[1][name]):
            differing.append(name)
    outcome.evidence = f"{len(given[0])} updates {'differ by' if differing else 'agree to'} {max(gaps):.0e}"
    if differing and not outcome.findings and not outcome.not_compared:
        summary = f"moves {listed(differing)} otherwise under the same gradients, by {max(gaps):.2g} of the change"
        _add(pair, outcome, summary, "no setting that can be read says why: compare the two optimizers' formulas")
