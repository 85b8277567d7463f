"""Two implementations of a cell, on generated weights."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from ....cases.case import CELLS, LIMITS
from ....cases.dtypes import rounded
from ....cases.errors import UsageError
from ....cases.generator import MIN_CASES, generate
from ....cases.space import Space, format_pin
from ....cases.traps import find_case
from ...opening.opening import check_specs, open_side
from ...opening.padding import following_code
from ...opening.side import Side, told_apart
from ...opening.surveying import check_bound, keeping_its_weights
from ...settings import Settings
from .plan import Plan, trial_between


def plan_implementations(specs: Sequence[object], settings: Settings, opened: ExitStack) -> Plan:
    check_specs(specs, settings)
    if settings.inputs or settings.assume:
        raise UsageError("--inputs and --assume are for trained models. Name a model file, or drop them.")
    if settings.data is not None or settings.scope or settings.state:
        raise UsageError("--scope, --data and --state are for trained models. Name two, or drop them.")
    if settings.case:
        # A function built for one shape must be recognised at that shape.
        case = find_case(settings.case)
        pins = {name: getattr(case, name) for name in (*LIMITS, "proj", "peepholes")}
        settings = replace(settings, cell=case.cell, dtype=case.dtype, pins=pins)
    sides = told_apart([opened.enter_context(open_side(spec, settings.for_side(k))) for k, spec in enumerate(specs)])
    check_bound(sides, settings)
    if all(side.surveyed and side.surveyed.is_built for side in sides):
        return _between_instances(sides, _with_sizes(sides, settings))
    return plan_cells(sides, settings)


def _with_sizes(sides: Sequence[Side], settings: Settings) -> Settings:
    """An instance has only one size."""
    pins = dict(settings.pins)
    for side in sides:
        for name, size in side.surveyed.sizes.items() if side.surveyed else ():
            if pins.setdefault(name, size) != size:
                raise UsageError(
                    f"{side.label} has {name}={size}, and the other side or a pin has {pins[name]}. "
                    "Use the same sizes, or pass its class."
                )
    return replace(settings, pins=pins)


def _between_instances(sides: Sequence[Side], settings: Settings) -> Plan:
    """Each runs with its own weights, since copying them is half of a port. The reference has those of A."""
    a, b = (side.surveyed and side.surveyed.weights for side in sides)
    assert a and b
    plan = plan_cells(sides, settings)
    (trial,) = plan.trials
    kept = [keeping_its_weights(side) for side in sides]
    support = kept[0].support[trial.space.cell] & kept[1].support[trial.space.cell]
    space = replace(trial.space, support=support, trained=True).pinned(bias=True)
    weights = (a.biased().map(lambda array: rounded(array, space.dtype)),)
    trial = replace(trial_between(trial.name, space, kept, settings), weights=weights)
    alike = np.allclose(a.w_ih, b.w_ih, 1e-3, 1e-5) and np.allclose(a.w_hh, b.w_hh, 1e-3, 1e-5)
    notes = [] if alike else ["The two instances hold different weights, or hold them in different places."]
    return replace(plan, trials=[trial], notes=[*plan.notes, *notes])


def plan_cells(sides: Sequence[Side], settings: Settings) -> Plan:
    """A trial for each cell that both sides have, and notes on the cells left out."""
    for side in sides:
        if side.own_weights:
            raise UsageError(
                f"{side.label} takes no weights. Add parameters such as w_ih, w_hh, b_ih and b_hh, or compare "
                "it with a model file or a live layer that holds the same ones."
            )
    sides, dtype, settings = following_code(sides), settings.dtype or "float32", _with_sizes(sides, settings)
    wanted = [settings.cell] if settings.cell else ["lstm"] if settings.pins.get("proj") else list(CELLS)
    trials, refusals, notes = [], [], []
    for cell in wanted:
        if lacking := [side for side in sides if cell not in side.support]:
            refusals.append(f"{lacking[0].label} has no {cell}; it has {', '.join(lacking[0].support)}.")
            if not any(side.user_code for side in sides):
                notes.append(f"{cell} was not compared: {lacking[0].label} has none.")
            continue
        space = Space(cell, dtype, sides[0].support[cell] & sides[1].support[cell], settings.pins)
        if not (space.support.padded and space.support.outputs and space.support.candidate_biases):
            raise UsageError(
                f"{sides[0].label} and {sides[1].label} have too little in common to be called alike. "
                "Compare each with the reference."
            )
        if any(side.support[cell].peepholes for side in sides if side.label != "reference"):
            space = space.pinned(peepholes=True)
        # The unkind cases have the largest sizes, so pins that cannot work fail here, at once.
        tried = [find_case(settings.case)] if settings.case else list(generate(space, 2 * MIN_CASES, 0))
        missing = [(side, what) for side in sides for case in tried if (what := side.support[cell].lacks(case))]
        if missing:
            side, what = missing[0]
            asked = " ".join(f"--pin {format_pin(*pin)}" for pin in settings.pins.items() if not settings.case)
            hint = f"Change {asked}." if asked and what != dtype else "`rnnparity list` shows what each side has."
            refusals.insert(0, f"{side.label} does not support {what} for {cell}. {hint}")
            notes.append(f"{cell} was not compared: {side.label} does not support {what}.")
            continue
        if not space.support.lengths and (pinned := settings.pins.keys() & {"padding", "padded"}):
            raise UsageError(f"--pin {min(pinned)} needs lengths, which a side does not take. Drop the pin.")
        trials.append(trial_between(cell, space, sides, settings))
    if not trials:
        raise UsageError(refusals[0])
    if settings.cases < MIN_CASES and not settings.case:
        notes.append(f"Every run has at least {MIN_CASES} cases.")
    return Plan(sides, trials, notes)
