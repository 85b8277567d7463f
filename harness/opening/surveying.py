"""A side made of what a survey has found of a user's code."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from ...cases.case import CELLS, GATES, PADDED
from ...cases.errors import Unavailable, UsageError, one_of
from ...cases.problem import TORCH_NAMES, Problem
from ...cases.space import Pins, Support
from ...implementations.user_code.signature import Signature
from ...implementations.user_code.storage import Stored, holder_of
from ...implementations.user_code.usage import ROLES, Survey, Surveyed, Usage, UsedProblem
from ...reports.result import Recognised
from ..settings import Settings
from .side import Side
from .workers.runner import Through

_AXES = {"T": "steps", "B": "batch", "I": "input"}
_MASKS = {"bool": "true at real steps", "float": "1.0 at real steps", "inverted": "true in the padding"}
_PARTS = {"w_ih": "the input weights", "w_hh": "the recurrent weights", "b_ih": "the bias", "b_hh": "the second bias"}


def survey(side: Side, signature: Signature, settings: Settings) -> Surveyed:
    bound = {name: text for name, text in settings.pairs("bind") if name in signature.parameters}
    kinds = {name: ROLES[text] for name, text in bound.items() if text in ROLES}
    constants = {name: _value(name, text) for name, text in bound.items() if name not in kinds}
    for pins in _pins_to_try(settings):
        asked = Survey(settings.cell or "", settings.layout or "", settings.form or "", pins, kinds, constants)
        if (reply := side.run(asked)).failure:
            raise Unavailable(f"{side.label} {reply.failure.text.rstrip('.')}, during trial calls.")
        assert isinstance(reply.found, Surveyed)
        found = reply.found
        if not found.trouble:
            break
    return found


def _pins_to_try(settings: Settings) -> list[Pins]:
    """A replay pins its case, which says nothing of the code. And up to 4 units can be mistaken for gates."""
    pins = settings.pins
    if settings.case:
        return [{}, pins]
    if pins.get("hidden", 5) < 5:
        return [{name: size for name, size in pins.items() if name not in ("input", "hidden")}, pins]
    return [pins]


def check_bound(sides: Sequence[Side], settings: Settings) -> None:
    signatures = [side.runner.introduction().signature for side in sides if side.user_code and settings.bind]
    for name, _ in settings.pairs("bind"):
        one_of("parameter in --bind", name, [own for one in signatures if one for own in one.parameters])


def _value(name: str, text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        roles = ", ".join(ROLES)
        raise UsageError(f"--bind {name}={text} is neither a role ({roles}) nor a value such as 0.5 or True.") from None


def as_surveyed(side: Side, surveyed: Surveyed, settings: Settings) -> Side:
    usage = surveyed.usage
    assert usage is not None and usage.returns is not None
    support = Support(
        dtypes=surveyed.dtypes,
        outputs=tuple(name for name in "yhc" if name in usage.returns or (name == "y" and usage.is_step)),
        states=usage.states,
        lengths=usage.takes("lengths", "mask"),
        padded=tuple(PADDED) if usage.takes("mask") else (settings.padding or "right",),
        state=bool(usage.states),
        stacked=False,
        bidirectional=False,
        bias=usage.has_bias,
        candidate_biases=usage.candidate_biases,
        gradients=usage.library != "numpy",
    )
    found = Recognised(
        cell=usage.cell,
        one_step=usage.is_step,
        arguments={name: _meaning(role, usage) for name, role in usage.roles.items() if "weight" not in role},
        returns={
            name: "result" + "".join(f"[{key!r}]" for key in usage.returns[name])
            for name in "yhc"
            if name in usage.returns
        },
        weights={_shown_name(one, usage): _recipe(one, usage.cell) for one in usage.stored},
        untested=list(surveyed.untested),
    )
    holders = {part: holder_of(usage.stored, part) for part in _PARTS}
    keys = tuple(names[0] if len(names) == 1 else _PARTS[part] for part, names in holders.items())
    keys = keys[:3] if holders["b_ih"] == holders["b_hh"] else keys
    side = replace(
        side, support=dict.fromkeys([usage.cell] if usage.cell else CELLS, support), form=settings.form or "torch"
    )
    return _called_as(replace(side, surveyed=surveyed, found=found, keys=keys, own_weights=False), usage)


def keeping_its_weights(side: Side) -> Side:
    """An instance that runs with its own weights, whatever a problem holds."""
    assert side.surveyed and side.surveyed.usage
    support = {
        cell: replace(one, gradients=False, bias=True, candidate_biases=Support().candidate_biases)
        for cell, one in side.support.items()
    }
    return _called_as(
        replace(side, support=support, own_weights=True), replace(side.surveyed.usage, keeps_weights=True)
    )


def _called_as(side: Side, usage: Usage) -> Side:
    def with_usage(problem: Problem) -> Problem:
        return problem if isinstance(problem, UsedProblem) else UsedProblem(**vars(problem), usage=usage)

    return replace(side, runner=Through(side.runner, with_usage))


def _meaning(role: str, usage: Usage) -> str:
    def shape(axes: str) -> str:
        return f"[{', '.join(_AXES[axis] for axis in axes)}]"

    state = ", ".join(name[0] for name in usage.state)
    return {
        "x": f"x {shape(usage.axes)}",
        "h0": "h",
        "c0": "c",
        "state": state if usage.bare_state else f"({state}{'' if usage.state[1:] else ','})",
        "mask": f"a mask {shape(usage.axes.replace('I', ''))}, {_MASKS[usage.mask]}",
        "lengths": "the lengths",
    }.get(role, f"the size of {role}")


def _shown_name(one: Stored, usage: Usage) -> str:
    inside = next((name for name, role in usage.roles.items() if role == "weights"), "")
    key = {"dict": f"[{one.name!r}]", "attributes": f".{one.name}"}.get(usage.container, one.name)
    return f"{inside}{key}" if inside else one.name


def _recipe(one: Stored, cell: str) -> str:
    """For example `hstack(weight_hh[z], weight_ih[z]).T`."""
    runs: list[tuple[tuple[str, ...], list[str]]] = []
    for block in one.blocks:
        if not runs or runs[-1][0] != block.parts or block.gate in runs[-1][1]:
            runs.append((block.parts, []))
        runs[-1][1].append(block.gate)
    pieces = []
    for parts, gates in runs:
        arrays = [TORCH_NAMES[part] + (f"[{', '.join(gates)}]" if len(GATES[cell]) > 1 else "") for part in parts]
        pieces.append(" + ".join(arrays) if one.shape or not arrays[1:] else f"hstack({', '.join(arrays)})")
    made = f"concatenate({', '.join(pieces)})" if pieces[1:] else pieces[0]
    if len(one.shape) > 1:
        return f"({made}).reshape{one.shape}"
    return f"{made}.T" if one.transposed else made
