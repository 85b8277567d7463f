"""Parameters: which exist, and which the optimizer moves."""

from .....implementations.training.record import Mending, Setup
from .....implementations.weights.record import Role
from ....judging.training import CHANGES, GRADIENTS, STATISTICS
from ..findings import Finding, Outcome, listed
from ..pair import Pair

_TRAIN = {
    "torch": "give the optimizer all of model.parameters(), with requires_grad on; zero_grad only before backward",
    "Keras": "leave trainable=True, and apply the gradients of all of model.trainable_weights",
    "TensorFlow": "leave it trainable, and among the var_list that the optimizer is given",
    "Flax": "keep it among the parameters that the optimizer updates",
}
_FREEZE = {
    "torch": "call requires_grad_(False) on",
    "Keras": "set trainable=False for",
    "TensorFlow": "set trainable=False for",
    "Flax": "mask the updates of",
}


def compare(pair: Pair, outcome: Outcome) -> None:
    a, b = pair.a.setup, pair.b.setup
    idle: list[str] = []  # B's, where A trains
    lacking: list[str] = []  # A's, that B does not have
    extra: list[str] = []  # B's, that it trains where A does not
    doubled: list[list[str]] = []
    single: list[list[str]] = []
    for layers in pair.mapping.pairs:
        for name in dict.fromkeys([*layers.a.roles, *layers.b.roles]):
            of_a, of_b = _trained(layers.a.roles.get(name), a), _trained(layers.b.roles.get(name), b)
            if of_a and name not in layers.b.roles:
                lacking += of_a
            elif of_a and not of_b:
                idle.append(layers.b.roles[name].pieces[0].tensor.name)
            elif of_b and not of_a:
                extra += of_b
            elif _rate(of_b, b) > 1.5 * _rate(of_a, a) and len(of_b) > len(of_a):
                doubled.append(of_b)
            elif _rate(of_a, a) > 1.5 * _rate(of_b, b) and len(of_a) > len(of_b):
                single.append(of_a)
    # A GRU that resets before the product lacks a bias for that reason, which the forward stage names.
    if _differ_in_reset(pair):
        lacking, extra = [], []
    if pair.updates_agree:  # a rule that cannot be read may make up for any of these
        idle, lacking, extra, doubled, single = [], [], [], [], []
    if idle:
        summary = f"never changes {listed(idle)}, which A trains"
        fix = _TRAIN[b.framework] + pair.b.line("optimizer")
        outcome.findings.append(Finding("not-trained", summary, fix, _once(idle), mending=Mending(trained=_once(idle))))
    if lacking:
        summary = f"has nothing for {listed(lacking)}, which A trains"
        fix, reach = "give that layer its bias or scale", (GRADIENTS, CHANGES, STATISTICS)
        outcome.findings.append(Finding("not-trained", summary, fix, _once(lacking), reach=reach))
    if extra:
        summary = f"trains {listed(extra)}, which A lacks or leaves as it is"
        fix = f"{_FREEZE[b.framework]} {listed(extra)}, or leave it out{pair.b.line(extra[0])}"
        outcome.findings.append(
            Finding("not-trained", summary, fix, _once(extra), mending=Mending(frozen=_once(extra)))
        )
    if doubled:
        outcome.findings.append(_doubled(pair, doubled))
    if single and not any(name in pair.mapping.sources().get(one, ()) for one in idle for name in single[0]):
        names = _once([name for group in single for name in group])
        summary = f"trains one bias where A trains {listed(names)}, so A's sum moves twice as fast"
        outcome.findings.append(
            Finding("two-biases", summary, "double the gradient of B's bias, or freeze one of A's", names, False)
        )
    outcome.evidence = f"{len(b.updating.rules)} tensors trained, in {len(pair.mapping.pairs)} pairs of layers"
    if not outcome.findings:
        pair.need_mapping()


def _trained(role: Role | None, setup: Setup) -> list[str]:
    return [piece.tensor.name for piece in (role.pieces if role else ()) if piece.tensor.name in setup.updating.rules]


def _rate(names: list[str], setup: Setup) -> float:
    """Of their sum. A port may give each of two biases half the rate."""
    return sum(setup.updating.rules[name].settings.get("rate", 1.0) for name in names)


def _once(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _differ_in_reset(pair: Pair) -> bool:
    grus = [layers for layers in pair.mapping.pairs if layers.a.cell == "gru"]
    return any(layers.a.roles.keys() ^ layers.b.roles.keys() == {"inner bias n"} for layers in grus)


def _doubled(pair: Pair, groups: list[list[str]]) -> Finding:
    names, seconds = _once([name for group in groups for name in group]), _once([group[-1] for group in groups])
    summary = f"trains both {listed(groups[0])} where A has one bias, so their sum moves twice as fast"
    if len(seconds) > 1:
        summary += f"; and so in {len(seconds) - 1} more"
    fix = f"zero {listed(seconds)} and call requires_grad_(False) on it, before the optimizer is made"
    if pair.b.setup.framework != "torch":
        fix = "train only one of the two"
    return Finding("two-biases", summary, fix + pair.b.line(seconds[0]), names, False, Mending(frozen=seconds))
