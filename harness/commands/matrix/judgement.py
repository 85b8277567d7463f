"""A square against its baseline entry. A known discrepancy must never hide a new one."""

import math
from dataclasses import replace

import msgspec

from ....cases.case import parse_id
from ....reports.matrix import Status
from ....reports.result import Cause, Section
from ...examining.examination import examine
from ...explaining.causes import accepting
from ...running.cells.trial import CellTrial
from ...settings import Settings
from .baseline import Known, KnownCause
from .fingerprint import fixed_cases, noise_level, signed_sums

# Accepting one of these switches means not looking at something, which then gets a fingerprint.
_BLIND = {"forward_only", "single_row", "valid_steps_only", "full_rows_only"}
_FIRM_SIZE = 16
_UPDATE = "If that is intended, run with --update-baseline."


def _firm(needs: dict[str, int | str]) -> dict[str, int]:
    """Small sizes, biases and a state come and go with the values that a seed draws; the others do not."""
    sizes = {name: least for name, least in needs.items() if isinstance(least, int)}
    return {name: n for name, n in sizes.items() if name in ("directions", "ragged", "proj") or n >= _FIRM_SIZE}


def _faults(section: Section) -> set[str]:
    """The type of each exception, and "" for any other fault."""
    return {fault.exception for fault in section.faults}


def _recordable(section: Section) -> bool:
    """A baseline cannot excuse a crash, a hang, or a side that ran nothing."""
    only_raises = section.verdict == "error" and "" not in _faults(section) and section.agreed > 0
    return section.verdict == "different" or only_raises


def entry_for(trial: CellTrial, section: Section, reason: str) -> Known | None:
    """Nothing if the section cannot be listed, or if listing it would let any other fault pass."""
    if not _recordable(section) or section.smallest_case is None:
        return None
    unexplained = section.unexplained
    known = Known(
        side=trial.sides[0].label,
        cell=section.cell,
        dtype=section.dtype,
        causes=[KnownCause(cause.id, cause.value, cause.switches) for cause in section.causes + section.allowed],
        smallest_case=section.smallest_case.id,
        reason=reason,
        unexplained=unexplained.text if unexplained else "",
        needs=_firm(unexplained.needs) if unexplained else {},
        raises=sorted(_faults(section) - {""}),
    )
    accepted = _accepted(trial, known)
    (allowance,) = accepted.allowances
    if unexplained or known.raises or any(cause.switches.keys() & _BLIND for cause in known.causes):
        sums = {case: signed_sums(accepted, case) for case in (parse_id(known.smallest_case), *fixed_cases(trial))}
        if unexplained and not any(math.isfinite(margin) for found in sums.values() for _, margin in found):
            return None
        digits = 16 if known.dtype == "float64" else 9
        known.fingerprint.update({c.id: [float(f"{s:.{digits}g}") for s, _ in found] for c, found in sums.items()})
    noisy = (allowance.jitter or allowance.roundoff != trial.allowances[0].roundoff) and not unexplained
    return msgspec.structs.replace(known, noise=noise_level(accepted)) if noisy else known


def against(known: Known, trial: CellTrial, section: Section, settings: Settings) -> tuple[Status, str, Section]:
    """The square's status, the message, and the section that shows it best."""
    listed = ", ".join(cause.id for cause in known.causes) or ", ".join(known.raises) or "unexplained"
    if section.verdict == "equivalent":
        return "gone", f"The known discrepancy ({listed}) has gone away. {_UPDATE}", section
    if not _recordable(section):
        return section.verdict, "", section
    before = {cause.id: cause.switches for cause in known.causes}
    now = {cause.id: cause.switches for cause in section.causes + section.allowed}
    if section.confirmed_on and now.items() < before.items():
        gone = ", ".join(sorted(before.keys() - now))
        return "gone", f"Of the known causes, {gone} has gone away. {_UPDATE}", section
    new, accepted = f"A new discrepancy, beyond the known one ({listed}). {_UPDATE}", _accepted(trial, known)
    if known.unexplained:
        within = section.unexplained is not None and known.needs.items() <= section.unexplained.needs.items()
        if not within or now.keys() != before.keys() or _faults(section) - set(known.raises):
            return "different", new, section
    else:
        (rest,) = examine([accepted], replace(settings, corpus=None, allow=()))
        if rest.verdict != "equivalent" and (rest.verdict != "error" or _faults(rest) - set(known.raises)):
            return rest.verdict, new if rest.verdict == "different" else "", section if section.confirmed_on else rest
    if changed := _changed(known, accepted):
        return "different", f"The known discrepancy ({listed}) has {changed}. {_UPDATE}", section
    return "known", known.reason or f"Known: {listed}.", section


def _changed(known: Known, accepted: CellTrial) -> str:
    for case_id, stored in known.fingerprint.items():
        sums = signed_sums(accepted, parse_id(case_id))
        if len(sums) != len(stored) or any(abs(total - old) > margin for (total, margin), old in zip(sums, stored)):
            return f"changed on case {case_id}"
    if known.noise and (level := noise_level(accepted)) > 3 * known.noise:
        return f"grown from {known.noise:g} to {level:g}"
    return ""


def _accepted(trial: CellTrial, known: Known) -> CellTrial:
    causes = [Cause(id=cause.id, side=known.side, switches=cause.switches) for cause in known.causes]
    return trial.only(0, accepting(trial.allowances[0], causes))
