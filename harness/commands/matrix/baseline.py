"""The file of known discrepancies."""

from pathlib import Path
from typing import Any

import msgspec

from ....cases.case import CELLS, parse_id
from ....cases.dtypes import DTYPES
from ....cases.errors import UsageError, one_of
from ....implementations.conventions.catalogue import CAUSES, DETAILS, PLACE, is_value
from ....reports.files import write_whole
from ....reports.stored import read_json, to_json

FORMAT = 2
_FEATURES_IN_FORMAT_1 = {"there is padding": "ragged", "there is a projection": "proj"}
_REDO = "Delete the entry, and run --update-baseline."


class KnownCause(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    value: object  # for the reader; `switches` is what is checked
    switches: dict[str, Any]


class Known(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    side: str
    cell: str
    dtype: str
    causes: list[KnownCause]
    smallest_case: str
    reason: str = ""  # the user's own; updates keep it
    unexplained: str = ""  # for the reader
    needs: dict[str, int] = {}  # as in the report, without what comes and goes with the seed
    only_when: list[str] = []  # format 1 had `needs` in words
    noise: float = 0.0  # the typical gap of a side that is known to be coarse or noisy
    raises: list[str] = []  # the types of exception that some cases end in
    # For a discrepancy that no switch reproduces: a weighted sum of the outputs and of the gradients, by case.
    # A case that raises has neither.
    fingerprint: dict[str, list[float]] = {}

    @property
    def key(self) -> tuple[str, str, str]:
        return self.side, self.cell, self.dtype


class _Baseline(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    known: list[Known]


def read_baseline(path: Path) -> dict[tuple[str, str, str], Known]:
    if not path.exists():
        raise UsageError(f"There is no baseline {path}. Check the path, or write it with --update-baseline.")
    entries: dict[tuple[str, str, str], Known] = {}
    for index, known in enumerate(read_json(path, _Baseline, "a baseline", FORMAT).known):
        try:
            _check(known)
            if known.key in entries:
                raise UsageError(f"{' '.join(known.key)} is listed twice. Keep one.")
        except UsageError as error:
            raise UsageError(f"{path}, known[{index}]: {error}") from None
        entries[known.key] = _migrated(known)
    return entries


def _migrated(known: Known) -> Known:
    needs = dict(known.needs)
    for text in known.only_when:
        name, _, size = text.partition(" > ")
        needs |= {name: int(size) + 1} if size.isdecimal() else {_FEATURES_IN_FORMAT_1.get(text, text): 1}
    return msgspec.structs.replace(known, needs=needs, only_when=[])


def _check(known: Known) -> None:
    one_of("cell", known.cell, CELLS)
    one_of("dtype", known.dtype, DTYPES)
    for text in (known.smallest_case, *known.fingerprint):
        if ((case := parse_id(text)).cell, case.dtype) != (known.cell, known.dtype):
            raise UsageError(f"The case {text} is not a {known.cell} in {known.dtype}. {_REDO}")
    if not known.causes and not ((known.unexplained or known.raises) and known.fingerprint):
        raise UsageError(f"It has no causes and no fingerprint. {_REDO}")
    for cause in known.causes:
        one_of("cause", cause.id, CAUSES)
        own = [name for one in CAUSES.values() if cause.id in (one.id, one.part_of) for name in one.switches]
        if not cause.switches.keys() & set(own):
            raise UsageError(f"The switches of {cause.id} lack {' or '.join(own)}. {_REDO}")
        for name, value in cause.switches.items():
            one_of(f"switch of {cause.id}", name, (*own, *DETAILS, *PLACE, "ignores_state"))
            if not is_value(name, tuple(value) if isinstance(value, list) else value, known.cell):
                raise UsageError(f"The switch {name} of {cause.id} cannot be {value!r}. {_REDO}")


def write_baseline(path: Path, entries: list[Known]) -> None:
    write_whole(path, to_json(_Baseline(FORMAT, sorted(entries, key=lambda known: known.key))))
