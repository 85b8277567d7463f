"""A plan: all that the later steps need, as data."""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ....cases.case import Case
from ....cases.problem import Problem
from ....cases.space import Space
from ....cases.traps import find_case
from ....implementations.conventions import CANONICAL
from ....implementations.conventions.switches import Allowance
from ....implementations.data.reading import arguments_of
from ....reports.result import Link, Scope, Section
from ...explaining.cells.explain import explain_cells
from ...opening.side import Side
from ...opening.workers.runner import Through
from ...running.cells.trial import CellTrial
from ...running.trial import Trial
from ...settings import Settings

if TYPE_CHECKING:
    from ....implementations.layers.layer import Layer
    from ...opening.kinds import Opened

_COSTLY = 256  # units in a layer


class _Data:
    """Stands for arrays that were passed in Python, in the call that replays a case."""

    def __repr__(self) -> str:
        return "data"


_DATA = _Data()


@dataclass(frozen=True)
class WholeModels:
    """Two whole models as they were opened, and the settings that they were planned with."""

    pair: Sequence["Opened"]
    settings: Settings
    opened: ExitStack  # it closes any further side that is started for them


@dataclass(frozen=True)
class Plan:
    sides: Sequence[Side]
    trials: Sequence[Trial]
    notes: list[str] = field(default_factory=list)
    scope: Scope = "cell"
    partial: str = ""  # why only the layers are compared, where the sides hold more
    fell_back: bool = False  # two whole models could not be run whole
    binding: Sequence[Link] = ()
    pairs: Sequence[tuple["Layer", "Layer"]] = ()  # of two models: the layers that are held against each other
    doubt: str = ""  # why the sides would not be equivalent even if every trial agrees
    findings: Sequence[Section] = ()  # what was settled without running anything
    whole: WholeModels | None = None  # of two whole models, so that their layers can be compared too


def trial_between(name: str, space: Space, sides: Sequence[Side], settings: Settings) -> CellTrial:
    """Only sides other than the reference are run. A declared convention holds unless the other side lacks it."""
    judged = tuple(side for side in sides if side.label != "reference") or (sides[0],)
    if space.pins.get("peepholes"):
        judged = tuple(map(_with_own_peepholes, judged))
    declared = {side.declares.get(space.cell, CANONICAL) for side in judged}
    conventions = declared.pop() if len(declared) == 1 else CANONICAL
    allowances = tuple(Allowance(conventions, side.roundoff(space.dtype)) for side in judged)
    cases = (find_case(settings.case),) if settings.case else ()
    trial = cell_trial(name, space, judged, allowances)
    units = space.pins.get("hidden")
    trial = replace(trial, stops_early=isinstance(units, int) and units >= _COSTLY)
    return replace(trial, replay=replay_line(sides, settings), cases=cases, explains=not cases)


def cell_trial(name: str, space: Space, sides: tuple[Side, ...], allowances: tuple[Allowance, ...]) -> CellTrial:
    return CellTrial(name, space, sides, allowances, explain=explain_cells)


def _with_own_peepholes(side: Side) -> Side:
    if side.own_weights or any(support.peepholes for support in side.support.values()):
        return side

    def without(problem: Problem) -> Problem:
        return replace(problem, weights=tuple(replace(one, w_ch=None) for one in problem.weights))

    return replace(side, runner=Through(side.runner, without))


def replay_line(
    sides: Sequence[Side], settings: Settings, alone: bool = False, **more: object
) -> Callable[[Case], str]:
    """A command that runs one case again; or a Python call, if a side has no name on the command line."""
    shown = [sides[0], *(side for side in sides[1:] if side.label != "reference")]
    layout = "batch-major" if settings.layout == "batch-major" else None
    options = {
        "assume": list(settings.assume),
        "layout": layout,
        "form": settings.form,
        "padding": settings.padding,
        "bind": list(settings.bind),
        "scope": settings.scope,
        "trust": settings.trust,
        "weights": settings.weights,
        "python": list(settings.python),
        **more,
    }
    options = {name: value for name, value in options.items() if value}
    if all(side.argument for side in shown) and _DATA not in options.values():
        words = [side.argument for side in shown]
        for name, value in options.items():
            for one in value if isinstance(value, list) else [value]:
                words += [f"--{name}"] if one is True else [f"--{name}", str(one)]
        if alone:
            return lambda case: shlex.join(["rnnparity", "check", *words, "--case", case.id])
        return lambda case: shlex.join(["rnnparity", "replay", case.id, *words])
    names = ", ".join(map(_in_python, shown, ["model"] if alone else "ab"))
    keywords = "".join(f", {name}={value!r}" for name, value in options.items())
    return lambda case: f"{'check' if alone else 'compare'}({names}, case={case.id!r}{keywords})"


def whole_replay_line(sides: Sequence[Side], settings: Settings) -> Callable[[Case], str]:
    data: object = [os.fspath(argument) for argument in arguments_of(settings.data)] or _DATA
    if isinstance(data, list) and len(data) == 1:
        data = data[0]
    more = {"data": None if settings.data is None else data, "state": list(settings.state), "step": settings.step}
    more |= {"hop": settings.hop, "frame": settings.frame}
    return replay_line(sides, settings, len(sides) == 1, layout=settings.layout, **more)


def _in_python(side: Side, letter: str) -> str:
    if side.argument:
        return repr(side.argument)
    return side.label if side.label.isidentifier() and not side.own_weights else letter
