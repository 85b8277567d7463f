"""From a trial that differs to its causes: interrogate each side, fit, and confirm on fresh cases."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from ....cases.case import Case
from ....cases.dtypes import UNIT_ROUNDOFF
from ....cases.problem import Gradient
from ....cases.thresholds import FEWEST_CONFIRMING, THRESHOLD
from ....implementations.conventions.catalogue import CAUSES
from ....implementations.conventions.switches import Allowance
from ....reports.result import Cause
from ...running.calls import outcomes
from ...running.cells.trial import CellTrial
from ...running.tally import Tally
from ...running.trial import Diagnosis
from ..causes import as_change_to_b, causes_of, with_accepted
from ..confirming import fresh
from . import ladder
from .interrogation import Interrogation
from .miniature import miniature

_SQUARE_CASES = 24
_PROOF_CASES = 30
_LARGE_PROOF_CASES = 20
_LARGEST_WITNESS = 2000  # activations


def explain_cells(tally: Tally, cases: list[Case]) -> Diagnosis:
    trial = tally.trial
    assert isinstance(trial, CellTrial)
    if not (tally.differing or tally.may_be_misshapen):
        return Diagnosis()
    diagnosis = replace(diagnose(trial, tally, cases), accept=with_accepted)
    if len(trial.sides) == 1:
        return diagnosis
    return replace(diagnosis, worded=lambda cause: as_change_to_b(cause, trial.sides[0]))


def diagnose(trial: CellTrial, tally: Tally, cases: list[Case]) -> Diagnosis:
    """`cases` are those of the run: the fresh ones are the same with other seeds, so no shape is new."""
    if suspicion := trial.suspicion:
        if agreed := min(_confirm(proof, cases[:_PROOF_CASES])[1] for proof in suspicion.proofs):
            return Diagnosis(suspicion.causes, agreed)
        # That the weights differ needs no more proof than outputs that differ.
        if unlike := [cause for cause in suspicion.causes if not cause.switches]:
            return Diagnosis(unlike if tally.differing else [])
    witnesses = [
        case for case in fresh([outcome.case for outcome in tally.differing]) if case.activations <= _LARGEST_WITNESS
    ]
    fitted, causes, counts = [], [], []
    for index, (side, base) in enumerate(zip(trial.sides, trial.allowances)):
        if index not in tally.departs and not tally.may_be_misshapen:
            continue
        whole = probing(trial.only(index, base))
        for probed in filter(None, (miniature(whole), whole)):
            interrogation = Interrogation(probed)
            allowance = interrogation.fitted(witnesses if probed is whole else [])
            allowance = allowance.switched(finite_padding=base.finite_padding)
            proof = cases if probed is whole else cases[:_LARGE_PROOF_CASES]
            allowance, agreed = _confirm(trial.only(index, allowance), proof)
            if agreed:
                break
        if not agreed and base.roundoff < allowance.roundoff == UNIT_ROUNDOFF["float16"]:
            # Rounding to bfloat16 in one place can look like float16 everywhere, until the cases get longer.
            allowance, agreed = _confirm(
                trial.only(index, allowance.switched(roundoff=UNIT_ROUNDOFF["bfloat16"])), cases
            )
        if (not agreed or allowance == base) and not allowance.activation_error and interrogation.approximations:
            # A faint one shows only on long cases.
            faint, confirmed = _confirm(trial.only(index, allowance.switched(**interrogation.approximations)), cases)
            allowance, agreed = (faint, confirmed) if confirmed else (allowance, agreed)
        found = causes_of(allowance, side, trial.space.cell, trial.name, base)
        fitted += found
        causes += [cause for cause in found if agreed or CAUSES[cause.id].demonstrated]
        counts.append(agreed)
    conventions = vars(Allowance().conventions).keys()
    shared = [c for c in causes if c.switches.keys() <= conventions and sum(_alike(c, o) for o in causes) == 2]
    if not all(counts):
        # The side that is unexplained may well have the other's conventions too.
        causes, shared = [cause for cause in causes if CAUSES[cause.id].demonstrated], []
    causes = [cause for cause in causes if cause not in shared]
    return Diagnosis(causes, min(counts, default=0) if causes else 0, shared=shared, fitted=fitted)


def _alike(a: Cause, b: Cause) -> bool:
    """The same switches, with fitted numbers as near as two fits of one number come."""
    return a.switches.keys() == b.switches.keys() and all(
        math.isclose(value, b.switches[name], rel_tol=1e-6, abs_tol=3e-7)
        if isinstance(value, float)
        else value == b.switches[name]
        for name, value in a.switches.items()
    )


def probing(trial: CellTrial) -> CellTrial:
    """The trial as the probes use it: forward, with finite padding, and with weights of our own where possible."""
    (side,), (allowance,) = trial.sides, trial.allowances
    trial = trial.only(0, allowance.switched(finite_padding=True)).forward()
    if side.user_code and not side.own_weights:
        return replace(trial, weights=(), space=replace(trial.space, trained=False))
    return trial


def _confirm(trial: CellTrial, cases: list[Case]) -> tuple[Allowance, int]:
    """The trial's allowance with what fresh cases showed, and how many of them agree: 0 if any differs."""
    (allowance,) = trial.allowances
    cases = fresh(cases)
    counts, shown = _rerun(trial, cases)
    if counts["faulted"] or counts["undefined"] or counts["unrecorded"]:
        squares = [ladder.squared(case, trial.space, k % 2 == 1) for k, case in enumerate(cases[:_SQUARE_CASES])]
        more, shown_too = _rerun(trial, squares)
        counts, shown = counts + more, shown | shown_too
    if counts["contradicted"] or counts["agreed"] < FEWEST_CONFIRMING:
        return allowance, 0
    return allowance.switched(**dict.fromkeys(shown, True)), counts["agreed"]


def _rerun(trial: CellTrial, cases: list[Case]) -> tuple[Counter[str], set[str]]:
    counts, shown, with_nan = Counter[str](), set(), []
    jobs = ((trial, case) for case in cases if not counts["contradicted"])
    for outcome in outcomes(jobs):
        status: str = "contradicted" if outcome.misshapen else outcome.status
        if status == "differed":
            names = outcome.differing
            if outcome.case.padding == "nan" and all(np.isnan(outcome.got[name]).any() for name in names):
                with_nan.append(replace(outcome.case, padding="garbage"))
                continue
            status = "agreed" if all(isinstance(name, Gradient) for name in names) else "contradicted"
            if status == "agreed":
                counts["gradients"] += 1
                # A fault of the forward pass that is just too faint to see there may show faintly in the gradients.
                if outcome.gap > 8 * THRESHOLD:
                    shown.add("forward_only")
        counts[status] += 1
    if counts["gradients"] and "forward_only" not in shown:
        counts["contradicted"] += 1
    if with_nan:
        more, shown_too = _rerun(trial, with_nan)
        counts, shown = counts + more, shown | shown_too | {"finite_padding"}
    return counts, shown
