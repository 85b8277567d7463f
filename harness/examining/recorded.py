"""The examination of a trial in which a side cannot be called: its pieces are judged, explained and controlled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec import structs

from ...cases.dtypes import Array
from ...implementations.conventions.catalogue import is_allowed
from ...reports.result import Cause, Resolution, Row, Section, Unexplained
from ...reports.words import output
from ..binding.printed import Forgotten
from ..explaining.models.recorded import Findings, explain_recorded, first_wrong, granting
from ..explaining.models.suspect import Suspect
from ..judging.ledger import CHANGED, question
from ..judging.outcome import Outcome
from ..judging.verdict import has_too_few_cases, with_allowed, with_causes, with_rows
from ..running.models.recorded import Piece, judged_piece
from ..running.models.recorded_controls import changed_control
from ..running.models.trial import ModelTrial
from ..running.tally import Tally
from ..settings import Settings
from . import showing
from .assurance import why_a_is_noisy, with_same_control
from .beginning import beginning_in
from .examination import Progress

_KEPT = 30  # pieces that differ, and pieces that agree
_KEPT_VALUES = 1_000_000


@dataclass(frozen=True)
class Recorded:
    """A trial, and all the problems that it can be judged on."""

    trial: ModelTrial
    pieces: Callable[[ModelTrial], Iterator[Piece]]
    live: int | None  # the side that can be called
    save_deciding: Callable[[Array], str] = lambda values: ""  # writes an input, and says what to do with it
    resolution: Resolution | None = None  # as it was recorded, where neither side can be called


@dataclass
class _Run:
    tally: Tally
    failed: list[tuple[Piece, Outcome]] = field(default_factory=list)
    agreeing: list[Piece] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)


def examine_recorded(recorded: Recorded, settings: Settings, progress: Progress) -> Section:
    trial = recorded.trial
    run = _run(recorded, trial, progress)
    findings, allowed, chance = Findings(), [], ""
    if run.failed and recorded.live == 0:
        chance = why_a_is_noisy(trial)
    if run.failed and recorded.live is not None and not chance:
        progress(f"{trial.name}: looking for the cause", 0, 0)
        findings = explain_recorded(trial, recorded.live, run.failed)
    named = _in_common(findings)
    for suspects in [named] if findings.suspects else [[suspect] for suspect in findings.if_allowed]:
        excused = [suspect for suspect in suspects if is_allowed(suspect.cause.id, settings.allow)]
        if excused and len(excused) < len(suspects):
            allowed = excused
        elif excused and not (again := _run(recorded, granting(trial, excused), progress)).failed:
            run, allowed = again, excused
            break
        elif excused and findings.suspects:  # it fitted the first gap, and a later one is left
            run, allowed, findings = again, excused, Findings()
    causes = [suspect.cause for suspect in named if suspect not in allowed]
    section = _described(recorded, run, causes, findings)
    section = with_allowed(with_causes(section, causes), [suspect.cause for suspect in allowed])
    if chance:
        return with_same_control(section, chance)
    if section.verdict in ("different", "error"):
        return section
    return _controlled(recorded, run, with_rows(section, *run.rows))


def _run(recorded: Recorded, trial: ModelTrial, progress: Progress) -> _Run:
    """It stops once a few pieces differ."""
    run = _Run(Tally(trial))
    try:
        for piece in recorded.pieces(trial):
            outcome = judged_piece(trial, piece)
            run.tally.add(outcome)
            progress(trial.name, run.tally.cases, 0)
            if outcome.status == "agreed" and _has_room(run.agreeing, _KEPT):
                run.agreeing.append(piece)
            if outcome.status == "differed":
                run.failed.append((piece, outcome))
                # The next piece of a long recording would start from a state that B does not have.
                is_long = piece.carried is not None or piece.start
                if is_long or (piece.printed and not _has_room([piece for piece, _ in run.failed], _KEPT)):
                    break
    except Forgotten as reason:
        run.rows.append(question(str(reason)))
    return run


def _has_room(pieces: list[Piece], most: int) -> bool:
    values = sum(array.size for piece in pieces for array in piece.problem.values.values())
    return len(pieces) < most and values < _KEPT_VALUES


def _in_common(findings: Findings) -> list[Suspect]:
    """The suspects whose causes every rival has too."""
    rivals = [{suspect.cause.id for suspect in rival} for rival in findings.rivals]
    return [suspect for suspect in findings.suspects if all(suspect.cause.id in ids for ids in rivals)]


def _described(recorded: Recorded, run: _Run, causes: list[Cause], findings: Findings) -> Section:
    tally, trial = run.tally, run.tally.trial
    assert isinstance(trial, ModelTrial)
    section = structs.replace(showing.counted(tally), notes=list(trial.notes))
    if tally.faulted and not run.failed:
        return structs.replace(section, smallest_case=showing.example(trial, tally.faulted[0]))
    if not run.failed:
        return structs.replace(section, picture=showing.picture(tally.closest) if tally.closest else None)
    piece, outcome = run.failed[0]
    name, step, row = first_wrong(outcome)
    largest = max(tally.widest.values())
    text = f"{output(name)} differs by up to {largest:.2g}, and no known cause gives these outputs"
    if findings.rivals:
        each = [
            " and ".join(f"{s.cause.id} ({s.cause.summary})" for s in fit)
            for fit in (findings.suspects, *findings.rivals)
        ]
        advice = "No input tells them apart. Mend what they have in common, and compare again."
        if findings.deciding is not None:
            advice = recorded.save_deciding(findings.deciding)
        text = f"these fit equally well: {'; or '.join(each)}. {advice}".strip()
    elif findings.was_cut_short:
        text = f"{output(name)} differs by up to {largest:.2g}, and the model is too large to try every known cause"
    unexplained = Unexplained(text=text, tensor=str(name), step=step, rows=[row], largest=largest)
    beginning = next(filter(None, (beginning_in(trial, outcome, piece) for piece, outcome in run.failed)), None)
    smallest = min((outcome for _, outcome in run.failed), key=lambda outcome: outcome.case.activations)
    return structs.replace(
        section,
        unexplained=None if causes and not findings.rivals else unexplained,
        beginning=beginning,
        smallest_case=None if piece.printed else showing.example(trial, smallest),
        picture=showing.picture(outcome),
        reproduced=bool(causes) and not findings.rivals,
    )


def _controlled(recorded: Recorded, run: _Run, section: Section) -> Section:
    trial = run.tally.trial
    assert isinstance(trial, ModelTrial)
    if has_too_few_cases(section.ledger) or not run.agreeing:
        return with_rows(section, question("Too few of the recorded outputs could be judged."))
    if trial.doubt:
        return with_rows(section, question(f"No case differs, but {trial.doubt}."))
    if never := trial.never_judged([row.name for row in run.tally.tensors]):
        return with_rows(
            section, question(f"No case could judge {', '.join(never)}: it is NaN, or rounding decides it.")
        )
    if recorded.live is None:
        if recorded.resolution is None:
            return with_rows(section, question("No planted fault was seen when these were recorded.", CHANGED))
        rows = [Row(check=CHANGED, status="agreed", reason="a planted fault was seen when it was recorded")]
        return with_rows(structs.replace(section, resolution=recorded.resolution), *rows)
    control = changed_control(trial, recorded.live, run.agreeing, run.tally.sight)
    return with_rows(structs.replace(section, resolution=control.resolution), *control.rows)
