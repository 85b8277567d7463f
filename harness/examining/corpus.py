"""A folder of shrunk failures, replayed first on later runs. One file each, so that parallel runs never collide."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from ...cases.case import Case, parse_id
from ...cases.errors import UsageError
from ...cases.space import Space
from ...reports.files import check_writable, write_whole
from ...reports.stored import read_json, to_json

FORMAT = 1


class Saved(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    case: str
    found_in: str = ""


def read_corpus(folder: Path) -> list[Case]:
    """The saved cases. Makes the folder if it is new, so that a bad path is refused before the run."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot use {folder} as a corpus: {error.strerror}. Name a folder.") from None
    check_writable(folder / "case.json")
    cases = []
    for path in sorted(folder.glob("case-*.json")):
        saved = read_json(path, Saved, "a saved case", FORMAT)
        try:
            cases.append(parse_id(saved.case))
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
    return cases


def applicable(cases: Sequence[Case], space: Space, strict: bool) -> list[Case]:
    space = replace(space, trained=False)  # so that a saved case keeps its regime
    return [case for case in cases if (strict or not case.edge) and space.fit(case) == case]


def save(folder: Path, case: Case, found_in: str) -> None:
    path = folder / f"case-{hashlib.sha256(case.id.encode()).hexdigest()[:12]}.json"
    if not path.exists():
        write_whole(path, to_json(Saved(FORMAT, case.id, found_in)))
