"""What the user has said with `--bind` and `--state`. It beats every name and every experiment."""

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from ...cases.errors import UsageError, unknown
from ...cases.models.inputs import ROLES, Role
from ..opening.side import Side
from ..settings import Settings

IGNORED = "ignored"
_ROLES: dict[str, Role] = {role: role for role in ROLES} | {"x": "values", "h": "state", "c": "state"}


@dataclass(frozen=True)
class Told:
    pairs: list[tuple[str, str]] = field(default_factory=list)  # of inputs or of outputs
    roles: dict[str, Role] = field(default_factory=dict)
    values: dict[str, object] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)  # outputs
    state: list[tuple[str, str]] = field(default_factory=list)  # an output, and the input that it is fed back as
    on_first_look: Callable[[float], None] | None = None  # who wants to hear of that


def read_told(settings: Settings, sides: Sequence[Side]) -> Told:
    """On the right of `--bind`, one of B's names goes before a role of that name."""
    told, last = Told(state=settings.pairs("state"), on_first_look=settings.on_first_look), sides[-1].description
    names_in_b = [spec.name for spec in (*last.inputs, *last.outputs)] if len(sides) == 2 else []
    for name, text in settings.pairs("bind"):
        if text in names_in_b:
            told.pairs.append((name, text))
        elif text in _ROLES:
            told.roles[name] = _ROLES[text]
        elif text == IGNORED:
            told.ignored.append(name)
        else:
            try:
                told.values[name] = ast.literal_eval(text)
            except (ValueError, SyntaxError):
                told.pairs.append((name, text))
    return told


def check_names(told: Told, sides: Sequence[Side], names: Sequence[Collection[str]]) -> None:
    """`names` are each side's inputs and outputs."""
    for pair in told.pairs:
        if len(sides) == 1:
            raise UsageError(f"--bind {'='.join(pair)}: {unknown('role', pair[1], ROLES)}")
        for side, name, known in zip(sides, pair, names):
            if name not in known:
                raise UsageError(f"--bind {'='.join(pair)}: {unknown(f'name in {side.label}', name, known)}")
    every = list(dict.fromkeys(name for known in names for name in known))
    for name in (*told.roles, *told.values, *told.ignored):
        if name not in every:
            raise unknown("name in --bind", name, every)
