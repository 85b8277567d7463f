"""What a reader should know about a run beside its verdict."""

import itertools
from collections.abc import Iterator

from ...cases.generator import edge_cases
from ...cases.problem import Gradient
from ...implementations.conventions import CANONICAL
from ...implementations.conventions.switches import Allowance
from ...reports.result import Cause, Row
from ...reports.words import counted
from ..explaining.causes import causes_of
from ..judging.ledger import COVERAGE, GRADIENTS, VALUES, question
from ..judging.outcome import Outcome
from ..judging.verdict import has_too_few_cases, has_too_little_data
from ..running.calls import outcomes
from ..running.cells.trial import CellTrial
from ..running.models.trial import ModelTrial
from ..running.tally import Tally
from ..running.trial import Trial
from ..settings import Settings

_NOTABLE_LOSS = 1e-6  # less than this is what any formula loses in float32


def declared(trial: Trial) -> list[Cause]:
    """The conventions of their own that sides are judged under."""
    cell, found = trial.space.cell, []
    for side, allowance in zip(trial.sides, trial.allowances if isinstance(trial, CellTrial) else ()):
        own = side.declares.get(cell, CANONICAL)
        if own.changes().items() <= allowance.switches.items():
            found += causes_of(Allowance(own), side, cell, trial.name)
    return found


def edges(tally: Tally, settings: Settings) -> dict[str, str]:
    """What goes wrong on each edge that has no agreed answer, where that does not decide the verdict."""
    trial, found = tally.trial, {}
    # Of a trained layer, these would only describe its framework.
    has_code = any(side.user_code or not side.own_weights for side in trial.sides)
    if (
        tally.verdict == "equivalent"
        and isinstance(trial, CellTrial)
        and trial.explains
        and has_code
        and not settings.strict
    ):
        for outcome in outcomes((trial, case) for case in edge_cases(trial.space, settings.seed)):
            if what := _edge_finding(trial, outcome):
                found[outcome.case.edge] = what
    return found


def reservations(tally: Tally, settings: Settings) -> Iterator[Row]:
    """What keeps a trial without a difference from passing."""
    trial, rows = tally.trial, tally.ledger.rows
    if settings.strict and tally.printed:
        yield Row(check=COVERAGE, status="failed", reason="a side prints, and --strict was given")
    if has_too_few_cases(rows):
        yield question("Too few cases count. Try a wider dtype, more --cases, or fewer steps (--pin steps=8).")
    elif has_too_little_data(rows):
        yield question("Too little of your data was judged: its outputs are empty or NaN, or rounding decides them.")
    if not trial.explains:
        return
    if trial.doubt:
        yield question(f"No case differs, but {trial.doubt}.")
    elif tally.counts["agreed"] and (never := trial.never_judged([row.name for row in tally.tensors])):
        yield question(f"No case could judge {', '.join(never)}: it is NaN, or rounding decides it.")


def notes(tally: Tally, shared: list[Cause], on_edges: dict[str, str]) -> list[str]:
    trial, found = tally.trial, []
    for side, causes in itertools.groupby(declared(trial), lambda cause: cause.side):
        found.append(f"{side} is judged under its own convention ({', '.join(cause.id for cause in causes)}).")
    found += [side.warning for side in trial.sides if side.warning]
    if isinstance(trial, ModelTrial) and tally.verdict == "different" and not trial.is_sequel:
        found += trial.guesses
    if shared:
        found.append(f"The sides both depart from the reference in {', '.join(dict.fromkeys(c.id for c in shared))}.")
    elif tally.counts["both depart"]:
        found.append("The two sides agree with each other, but both depart from the reference.")
    for index, (case, text) in tally.printed.items():
        found.append(
            f"{trial.sides[index].label} prints {text.strip()[:80]!r}, first on case {case.id} "
            "(decides the verdict only with --strict)."
        )
    if skipped := tally.counts["gradients not judged"]:
        found.append(f"Gradients were not judged in {counted(skipped, 'case')}: too near a kink, or overflowing.")
    if skipped := tally.counts["undefined"]:
        found.append(f"{counted(skipped, 'case')} had no meaning under the accepted conventions, and did not count.")
    if skipped := tally.counts["refused"]:
        found.append(f"{counted(skipped, 'case')} had sizes or values that a model rejects, and did not count.")
    if skipped := tally.counts["not finite"]:
        found.append(f"{trial.sides[0].label} is not finite in {counted(skipped, 'case')}, which did not count.")
    if not isinstance(trial, CellTrial):
        remarks = (row for row in tally.ledger.rows if row.check in (VALUES, GRADIENTS) and row.reason)
        found += [f"In {counted(row.count, 'case')}, {row.reason}." for row in remarks if row.status != "differed"]
    if tally.losses and tally.verdict == "equivalent" and _NOTABLE_LOSS < max(tally.losses[1:]) < 1:
        gap, *own = tally.losses
        each = " and ".join(
            f"{name} loses {loss:.1g}" for name, loss in zip(tally.closest.whose if tally.closest else "AB", own)
        )
        found.append(f"In float64 they agree to {gap:.1g} of an output's size. In their own precision, {each}.")
    if skipped := tally.counts["unrecorded"]:
        found.append(f"The probes hold no calls that could judge {counted(skipped, 'case')} with that allowed.")
    return found + [f"With {edge}, {what} (decides the verdict only with --strict)." for edge, what in on_edges.items()]


def _edge_finding(trial: Trial, outcome: Outcome) -> str:
    for index, failure in outcome.failures.items():
        return f"{trial.sides[index].label} {f'raised {failure.exception}' if failure.exception else failure.text}"
    names = dict.fromkeys("the gradients" if isinstance(name, Gradient) else name for name in outcome.differing)
    return f"there is a difference in {', '.join(names)}" if names else ""
