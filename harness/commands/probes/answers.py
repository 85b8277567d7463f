"""Judging the answers in a probe folder as if their program were a side."""

import zlib
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path

from ....cases.case import Case, parse_id
from ....cases.errors import UsageError
from ....cases.problem import Outputs, Problem
from ....implementations.conventions.switches import Allowance
from ....reports.devices import ELSEWHERE
from ....reports.result import FORMAT as RESULT_FORMAT
from ....reports.result import Comparison
from ....reports.stored import read_json
from ...examining.examination import Progress, silent
from ...opening.opening import open_side
from ...opening.side import Side
from ...opening.workers.runner import InProcess, NotRecorded
from ...running.cells.flushing import is_flush
from ...settings import Settings
from ..compare.plan import Plan, cell_trial
from ..compare.run import carry_out
from .encoding import FORMAT, Encoding
from .folder import MANIFEST, UNFINISHED, Manifest, probe_path

_NAMED = 8


class Recording:
    """An adapter that looks each problem up. One that was asked several times gets its answers in order."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.answers: defaultdict[bytes, deque[Outputs]] = defaultdict(deque)
        self.in_turn: dict[tuple[bytes, bytes], Outputs] = {}  # by the probe before, and the probe
        self.paths: dict[bytes, Path] = {}
        self._flush = b""  # the last probe, if it was one that washes the state out

    def run(self, problem: Problem) -> Outputs:
        probe, before = self.encoding.probe(problem), self._flush
        self._flush = probe if is_flush(problem) else b""
        if (before, probe) in self.in_turn:
            return self.in_turn[before, probe]
        if before or probe not in self.answers:
            raise NotRecorded
        self.answers[probe].rotate(-1)
        return self.answers[probe][-1]

    def about(self) -> dict[str, str]:
        return {"device": ELSEWHERE}


def check_probes(folder: Path, allow: list[str], progress: Progress = silent) -> Comparison:
    if (folder / UNFINISHED).exists():
        raise UsageError(f"Writing {folder} was interrupted. Run `rnnparity probes write` again.")
    if not (folder / MANIFEST).is_file():
        raise UsageError(f"{folder} has no {MANIFEST}. Name the folder that `rnnparity probes write` made.")
    manifest: Manifest = read_json(folder / MANIFEST, Manifest, "a probe manifest", FORMAT)
    try:
        cases = tuple(parse_id(text) for text in manifest.cases)
        space, recording = manifest.space, Recording(manifest.encoding)
        Settings(manifest.cell, manifest.dtype, len(cases), manifest.seed, manifest.layout)
    except UsageError as error:
        raise UsageError(f"{folder / MANIFEST}: {error}") from None
    settings = Settings(cases=len(cases), seed=manifest.seed, allow=tuple(allow), strict=manifest.strict)
    side = Side(str(folder), InProcess(recording), {manifest.cell: space.support}, form=manifest.form)
    sides = [side, open_side("reference")]
    if faults := _load(folder, manifest, recording):
        more = f"; and {len(faults) - _NAMED} more" if len(faults) > _NAMED else ""
        text = f"{'; '.join(faults[:_NAMED])}{more}. Run your program on every .in file, in order, and check again."
        return Comparison(format=RESULT_FORMAT, verdict="error", sides=[one.info() for one in sides], error=text)

    def probe_of(problem: Problem) -> Path | None:
        return recording.paths.get(recording.encoding.probe(problem))

    def replay(case: Case) -> str:
        return f"run your program on {probe_of(trial.problem(case))}"

    trial = replace(cell_trial(manifest.cell, space, (side,), (Allowance(),)), replay=replay, cases=cases)
    if strays := [case for case in cases if probe_of(trial.problem(case)) is None]:
        raise UsageError(f"{folder / MANIFEST} lists {strays[0].id}, which no probe holds. Write the folder again.")
    return carry_out(Plan(sides, [trial]), settings, progress)


def _load(folder: Path, manifest: Manifest, recording: Recording) -> list[str]:
    """Fill the recording, and name every answer that cannot be used."""
    faults: defaultdict[str, list[str]] = defaultdict(list)
    before = b"start"
    for index, checksum in enumerate(manifest.checksums):
        asked, answered = probe_path(folder, index), probe_path(folder, index, "out")
        if (probe := _read(asked)) is None or zlib.crc32(probe) != checksum:
            raise UsageError(f"{asked} is missing or was changed. Bring it back, or write the folder again.")
        answer = _read(answered)
        if fault := "is missing" if answer is None else recording.encoding.fault(probe, answer, manifest.dtype):
            faults[fault].append(answered.name)
        elif answer is not None:
            recording.in_turn[before, probe] = recording.encoding.answer(probe, answer, manifest.dtype)
            recording.answers[probe].append(recording.in_turn[before, probe])
            recording.paths.setdefault(probe, asked)
        before = probe
    return [
        f"{names[0]} {fault}" + (f" (and {len(names) - 1:,} more like it)" if names[1:] else "")
        for fault, names in faults.items()
    ]


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
