"""From the ledger to the verdict. Whatever is to change a verdict adds a row, and `verdict_of` decides."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from msgspec import structs

from ...cases.thresholds import FEWEST_AGREEING, LEAST_AGREEING_SHARE
from ...reports.result import FORMAT, Cause, Comparison, Row, RowStatus, Section, SideInfo, Verdict, worst
from .ledger import CAUSE, DATA, OUTPUTS

Record = TypeVar("Record", bound=Comparison)


def verdict_of(rows: Sequence[Row]) -> Verdict:
    statuses = {row.status for row in rows}
    if "differed" in statuses:
        return "different"
    if "failed" in statuses:
        return "error"
    if "open" in statuses or not statuses & {"agreed", "excused"}:
        return "inconclusive"
    if has_too_few_cases(rows) or has_too_little_data(rows):
        return "inconclusive"
    return "equivalent"


def has_too_few_cases(rows: Sequence[Row]) -> bool:
    agreed, total = _counted(rows, OUTPUTS, DATA)
    return agreed < max(min(FEWEST_AGREEING, total), LEAST_AGREEING_SHARE * total)


def has_too_little_data(rows: Sequence[Row]) -> bool:
    """Generated cases that agree do not make up for the user's data."""
    agreed, total = _counted(rows, DATA)
    return agreed < LEAST_AGREEING_SHARE * total


def _counted(rows: Sequence[Row], *checks: str) -> tuple[int, int]:
    """How many rows of those checks count towards a pass, and how many there are."""
    counts: Counter[str] = Counter()
    for row in rows:
        if row.check in checks:
            counts[row.status] += row.count
    return counts["agreed"] + counts["excused"], counts.total()


def with_ledger(section: Section, rows: Sequence[Row]) -> Section:
    return structs.replace(section, ledger=list(rows), verdict=verdict_of(rows))


def with_rows(section: Section, *rows: Row) -> Section:
    """The section with further rows. The reason of one that is open also becomes a note."""
    section = structs.replace(section, notes=[*_open_reasons(rows), *section.notes])
    return with_ledger(section, [*section.ledger, *rows])


def with_causes(section: Section, causes: Sequence[Cause], check: str = CAUSE) -> Section:
    rows = [Row(check=check, status="differed", reason=cause.id) for cause in causes]
    return with_rows(structs.replace(section, causes=[*section.causes, *causes]), *rows)


def with_allowed(section: Section, causes: Sequence[Cause], check: str = CAUSE) -> Section:
    rows = [Row(check=check, status="excused", reason=f"{cause.id} is allowed") for cause in causes]
    return with_rows(structs.replace(section, allowed=[*section.allowed, *causes]), *rows)


def reclassified(section: Section, status: RowStatus, reason: str) -> Section:
    """The section with every difference and failure given another status, for the reason that is named."""
    rows = []
    for row in section.ledger:
        if row.status in ("differed", "failed"):
            row = structs.replace(row, status=status, reason=reason)
        rows.append(row)
    return with_ledger(section, rows)


def summarise(sides: list[SideInfo], sections: list[Section], seed: int, notes: list[str]) -> Comparison:
    empty = Comparison(format=FORMAT, verdict="inconclusive", sides=sides, seed=seed, notes=notes)
    return with_sections(empty, sections)


def with_sections(record: Record, sections: list[Section]) -> Record:
    """The record with those sections, and with all that follows from them."""
    verdicts = [section.verdict for section in sections]
    if record.ledger:
        verdicts.append(verdict_of(record.ledger))
    verdict = worst(verdicts)
    smallest = [section.smallest_case for section in sections if section.verdict == verdict]
    resolutions = [section.resolution for section in sections if section.resolution]
    coarsest = max(resolutions, key=lambda resolution: resolution.share or 0.0, default=None)
    return structs.replace(
        record,
        verdict=verdict,
        sections=sections,
        cases_run=sum(section.cases_run for section in sections),
        causes=_merged([cause for section in sections for cause in section.causes]),
        allowed=_merged([cause for section in sections for cause in section.allowed]),
        smallest_case=next(filter(None, smallest), None),
        location=next((section.location for section in sections if section.location), None),
        resolution=coarsest if verdict == "equivalent" else None,
    )


def with_open_row(record: Record, row: Row) -> Record:
    """The record with a row that belongs to the whole run, and to none of its sections."""
    verdict = worst([record.verdict, verdict_of([row])])
    notes = [*record.notes, row.reason]
    return structs.replace(record, verdict=verdict, ledger=[*record.ledger, row], notes=notes, resolution=None)


def _open_reasons(rows: Sequence[Row]) -> list[str]:
    return [row.reason for row in rows if row.status == "open"]


def _merged(causes: list[Cause]) -> list[Cause]:
    """The same cause in several sections, once."""
    merged: dict[tuple[str, str, str], Cause] = {}
    for cause in causes:
        key = cause.id, cause.side, cause.summary
        before = merged[key].sections if key in merged else []
        merged[key] = structs.replace(cause, sections=before + cause.sections)
    return list(merged.values())
