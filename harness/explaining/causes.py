"""Between allowances and the causes of a report."""

from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from ...implementations.conventions.catalogue import CAUSES, split
from ...implementations.conventions.record import Finding, place_in_words
from ...implementations.conventions.switches import Allowance
from ...reports.result import Cause
from ..opening.side import Side
from ..running.cells.trial import CellTrial
from ..running.trial import Trial


def causes_of(allowance: Allowance, side: Side, cell: str, section: str, base: Allowance | None = None) -> list[Cause]:
    causes = []
    for key, switches in split(allowance, base or Allowance()).items():
        words = CAUSES[key].worded(Finding(allowance, cell, side.form, keys=side.keys, on_gpu=side.on_gpu))
        stored = {name: list(value) if isinstance(value, tuple) else value for name, value in switches.items()}
        causes.append(plain_cause(key, side.label, section, switches=stored, **words._asdict()))
    return causes


def plain_cause(key: str, side: str, section: str, **changes: object) -> Cause:
    """The cause in the catalogue's own words, but for `changes`."""
    known = CAUSES[key]
    cause = Cause(id=key, side=side, summary=known.summary, origin=known.origin, fix=known.fix, sections=[section])
    return structs.replace(cause, **changes)


def accepting(allowance: Allowance, causes: Iterable[Cause]) -> Allowance:
    """`allowance` with the switches of `causes` set."""
    switches = {name: value for cause in causes for name, value in cause.switches.items()}
    return allowance.switched(**{name: tuple(v) if isinstance(v, list) else v for name, v in switches.items()})


def with_accepted(trial: Trial, causes: list[Cause]) -> CellTrial:
    """The trial with each cause in the allowance of its side."""
    assert isinstance(trial, CellTrial)
    own = ([cause for cause in causes if cause.side == side.label] for side in trial.sides)
    return replace(trial, allowances=tuple(map(accepting, trial.allowances, own)))


def as_change_to_b(cause: Cause, a: Side) -> Cause:
    """A is the original. Where the convention is A's, the fix is for B to follow it."""
    known, conventions = CAUSES[cause.id], accepting(Allowance(), [cause]).conventions
    if cause.side != a.label or known.demonstrated or not conventions.changes():
        return cause
    by_weights = known.edit.imitation if known.edit and known.edit.reproduces(conventions) else ""
    fix = (by_weights or known.imitation or "change B to do the same").format(cause.value)
    if place := cause.id in conventions.only_for and place_in_words(
        conventions.only_layers, conventions.only_direction
    ):
        fix = f"in {place}, {fix}"
    if a.user_code or not a.own_weights:
        fix += f"; or, if {a.label} is the one to change, {cause.fix}"
    return structs.replace(cause, fix=fix)
