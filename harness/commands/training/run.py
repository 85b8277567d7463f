"""`training`: let both sides train, judge their traces, and have the stages explain what differs."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from ....cases.errors import Unavailable, UsageError
from ....cases.thresholds import PLAIN_GAP
from ....implementations.data.reading import open_data
from ....implementations.training.record import FOREVER, Batching
from ....reports.result import FORMAT, SideInfo
from ....reports.training import Training
from ...examining.examination import Progress, silent
from ...examining.so_far import SoFar
from ...judging.training import CHANGES, GRADIENTS, STATISTICS
from ...settings import Settings
from . import accounting, symptoms
from .attempts import Attempts
from .findings import Finding, Outcome
from .given_data import batches_of
from .learners import Failed, label_of, script_words
from .pair import Pair
from .recording import ranked, record_of
from .stages import data, forward, gradients, loss, noise, parameters, start, update, validation
from .traced import Traced

_MOST_REPLAYED = 1000  # updates of sides that have no loop of their own
STAGES: dict[str, Callable[[Pair, Outcome], None]] = {
    "data": data.compare,
    "parameters": parameters.compare,
    "start": start.compare,
    "forward": forward.compare,
    "noise": noise.compare,
    "loss": loss.compare,
    "gradients": gradients.compare,
    "update": update.compare,
    "validation": validation.compare,
}


@dataclass(frozen=True)
class Examined:
    record: Training
    pair: Pair
    findings: list[Finding]  # ranked


def run_training(
    a: object,
    b: object,
    settings: Settings,
    steps: int | str | None = None,
    progress: Progress = silent,
    so_far: SoFar | None = None,
) -> Training:
    """Raises `UsageError`. A side that cannot run here, or that raises while it trains, gives the verdict `error`."""
    try:
        with ExitStack() as opened:
            return examine(a, b, settings, steps, progress, so_far or SoFar(), opened).record
    except Unavailable as error:
        sides = [SideInfo(name=label_of(spec)) for spec in (a, b)]
        return Training(format=FORMAT, verdict="error", sides=sides, error=str(error))


def examine(
    a: object,
    b: object,
    settings: Settings,
    steps: int | str | None,
    progress: Progress,
    so_far: SoFar,
    opened: ExitStack,
) -> Examined:
    are_scripts = bool(script_words(a) and script_words(b))
    given, notes_on_data = _given_data(settings, are_scripts)
    attempts = Attempts((a, b), settings, _count_of(steps, are_scripts), progress, opened)
    progress("starting both sides", 0, 0)
    pair = attempts.traced_pair() if are_scripts else attempts.replayed_pair(given)
    outcomes = _explained(pair, progress, so_far)
    if pair.traced and _needs_a_twin(pair, pair.traced, outcomes):
        pair.traced = replace(pair.traced, twins=attempts.twins(pair.traced))
    if pair.traced:
        accounting.name_the_rest(pair, pair.traced, outcomes)
        accounting.drop_consequences(pair, pair.traced, outcomes)
        _settle(pair, pair.traced, outcomes)
    outcomes["data"].notes.extend(notes_on_data)
    return Examined(record_of(pair, outcomes, is_final=True), pair, [finding for _, finding in ranked(outcomes)])


def _count_of(steps: int | str | None, are_scripts: bool) -> int | None:
    if steps is None:
        return None
    if are_scripts and str(steps).lower() == "all":
        return FOREVER
    most = FOREVER if are_scripts else _MOST_REPLAYED
    if not str(steps).isdecimal() or not 1 <= int(steps) <= most:
        choices = "a whole number from 1 on, or all" if are_scripts else f"a whole number from 1 to {most:,}"
        raise UsageError(f"steps={steps!r} is out of range: use {choices}.")
    return int(steps)


def _given_data(settings: Settings, are_scripts: bool) -> tuple[Batching | None, list[str]]:
    if settings.data is None:
        return None, []
    if are_scripts:
        raise UsageError("Two scripts bring their own data. Leave out --data; or, to score them on it, use impact.")
    opened = open_data(settings.data)
    return batches_of(opened), list(opened.notes)


def _explained(pair: Pair, progress: Progress, so_far: SoFar) -> dict[str, Outcome]:
    outcomes = {name: Outcome(not_compared="not reached") for name in STAGES}
    for stage, finding in symptoms.plain_causes(pair, pair.traced) if pair.traced else ():
        outcomes[stage].findings.append(finding)
        pair.shown.append(finding)
    for k, (name, compare) in enumerate(STAGES.items()):
        progress(name, k, len(STAGES))
        _run_stage(name, compare, pair, outcomes[name])
        so_far.knows(record_of(pair, outcomes, is_final=False))
        so_far.tell_if_different()
    # It takes the loss to show this one, and the fault lies in the model.
    for finding in [finding for finding in outcomes["loss"].findings if finding.cause == "activation-twice"]:
        outcomes["loss"].findings.remove(finding)
        outcomes["loss"].evidence = "the same, once it is given logits"
        outcomes["forward"].findings.append(finding)
    return outcomes


def _run_stage(name: str, compare: Callable[[Pair, Outcome], None], pair: Pair, outcome: Outcome) -> None:
    outcome.not_compared = ""
    try:
        with np.errstate(all="ignore"):
            compare(pair, outcome)
    except Failed as failure:
        outcome.not_compared = str(failure)
    except (ValueError, LookupError):
        if pair.traced is None:
            raise
        # The traces have been judged. A replay that does not fit these arrays must not take that verdict away.
        outcome.not_compared = "The arrays of the two scripts cannot be laid over each other."
    for learner in pair.learners:
        if reason := learner.setup.unseen.get(name):
            outcome.not_compared = f"{learner.label} {reason}."


def _needs_a_twin(pair: Pair, traced: Traced, outcomes: dict[str, Outcome]) -> bool:
    """B is blamed for a gap only if a cause reproduces it, or if A agrees with itself."""
    findings = accounting.findings_in(outcomes)
    for check in (GRADIENTS, CHANGES, STATISTICS):
        if accounting.unaccounted(pair, traced, check, findings):
            return True
    return bool(traced.partings(GRADIENTS)) and traced.largest_gap(GRADIENTS) < PLAIN_GAP


def _settle(pair: Pair, traced: Traced, outcomes: dict[str, Outcome]) -> None:
    """Where the traces vouch for a stage, it does not matter what its replay could not do or explain."""
    if traced.twins and not traced.partings(GRADIENTS):  # A's twin is as far off, so a replay is too
        outcomes["forward"].unexplained = ""
    if not accounting.add_rows(pair, traced, outcomes):
        return
    for name, outcome in outcomes.items():
        is_unseen = name == "gradients" and any(name in learner.setup.unseen for learner in pair.learners)
        if name == "data" and outcome.not_compared:
            outcome.not_covered.append("shuffling, and the examples beyond those of the run")
        if not is_unseen:
            outcome.not_compared = ""
        if not traced.partings(GRADIENTS) and name != "noise" and not outcome.is_about_inference:
            outcome.unexplained = ""
    count = f"in {len(traced.gaps) - len(traced.unjudged):,} updates"
    if traced.gradients_agree:
        outcomes["forward"].evidence = outcomes["loss"].evidence = "the gradients vouch for it"
        outcomes["gradients"].evidence = f"agree to {traced.largest_gap(GRADIENTS):.0e} {count}"
    if traced.updates_agree:
        outcomes["update"].evidence = f"the weights change alike {count}"
