"""A probe folder: its manifest, and writing it."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ....cases.case import Case
from ....cases.errors import UsageError, one_of
from ....cases.forms import FORMS
from ....cases.generator import MIN_CASES
from ....cases.problem import Problem
from ....cases.space import Space, Support, format_pin, parse_pins
from ....implementations.conventions.record import Probe
from ....implementations.conventions.switches import Allowance
from ....reports.files import check_writable, write_whole
from ....reports.stored import to_json
from ...examining.examination import FRESH_CASES
from ...examining.selection import cases_of
from ...examining.showing import PICTURE
from ...explaining.cells import approximation, behaviour, ladder
from ...explaining.cells.explain import probing
from ...explaining.confirming import fresh
from ...opening.opening import open_side
from ...running.cells.flushing import flushing
from ...running.cells.trial import CellTrial
from ...settings import Settings
from ..compare.plan import cell_trial
from .encoding import FORMAT, Encoding

MANIFEST = "probes.json"
UNFINISHED = "probes.unfinished"  # is there while the folder is being written
MAX_CASES = 2000
FEATURES = ("lengths", "state", "stacked", "bidirectional", "projection", "final-state")
DEFAULT_FEATURES = ("state", "final-state")


class Manifest(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int
    cell: str
    dtype: str
    form: str
    layout: str
    features: list[str]
    pins: list[str]
    seed: int
    strict: bool
    cases: list[str]
    checksums: list[int]  # CRC-32 of 0000.in, 0001.in, …

    @property
    def encoding(self) -> Encoding:
        return Encoding(one_of("form", self.form, FORMS), self.layout == "batch-major", self.space.support.outputs)

    @property
    def space(self) -> Space:
        has = {one_of("feature", name, FEATURES) for name in self.features}
        flags = {name: name in has for name in FEATURES[:5]}
        outputs = ("y", "h", "c") if "final-state" in has else ("y",)
        support = Support(outputs=outputs, gradients=False, **flags)  # type: ignore[arg-type]
        return Space(self.cell, self.dtype, support, parse_pins(self.pins))


def probe_path(folder: Path, index: int, suffix: str = "in") -> Path:
    return folder / f"{index:04}.{suffix}"


def write_probes(folder: Path, settings: Settings, form: str, added: list[str], dropped: list[str]) -> int:
    """Returns the number of probes. Answers to an earlier set stay, and `check` finds them stale."""
    if settings.cases > MAX_CASES:
        raise UsageError(f"cases={settings.cases} is past the limit of {MAX_CASES} for a probe folder.")
    pins = settings.pins
    implied = {"stacked": pins.get("layers", 1) > 1, "bidirectional": pins.get("directions", 1) > 1}
    implied |= {"projection": bool(pins.get("proj")), "lengths": bool(pins.get("lengths"))}
    wanted = {*DEFAULT_FEATURES, *(name for name, on in implied.items() if on)}
    wanted = (wanted | {one_of("feature", n, FEATURES) for n in added}) - {
        one_of("feature", n, FEATURES) for n in dropped
    }
    manifest = Manifest(
        format=FORMAT,
        cell=settings.cell or "lstm",
        dtype=settings.dtype or "float32",
        form=one_of("form", form, ("torch", "keras", "onnx")),
        layout=settings.layout or "time-major",
        features=[name for name in FEATURES if name in wanted],
        pins=[format_pin(*pin) for pin in pins.items()],
        seed=settings.seed,
        strict=settings.strict,
        cases=[],
        checksums=[],
    )
    trial = cell_trial(manifest.cell, manifest.space, (open_side("reference"),), (Allowance(),))
    cases = list(cases_of(trial, settings))
    if lacking := next(filter(None, map(trial.space.support.lacks, cases[: MIN_CASES + 2])), ""):
        raise UsageError(f"The pins ask for {lacking}, which these probes leave out. Change --pin or --without.")
    _prepare(folder)
    write_whole(folder / UNFINISHED, "")
    encoding = manifest.encoding
    for index, problem in enumerate(_script(trial, cases)):
        write_whole(probe_path(folder, index), probe := encoding.probe(problem))
        manifest.checksums.append(zlib.crc32(probe))
    count = len(manifest.checksums)
    for path in folder.iterdir():
        if re.fullmatch(r"\d{4,}\.in", path.name) and int(path.stem) >= count:
            path.unlink()
    manifest.cases.extend(case.id for case in cases)
    write_whole(folder / MANIFEST, to_json(manifest))
    (folder / UNFINISHED).unlink()
    return count


def _prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {folder}: {error.strerror}. Choose another path.") from None
    check_writable(folder / MANIFEST)
    if any(folder.glob("[0-9]*.in")) and not any((folder / name).exists() for name in (MANIFEST, UNFINISHED)):
        raise UsageError(f"{folder} holds numbered .in files but no {MANIFEST}. Choose an empty folder.")


def _script(trial: CellTrial, cases: list[Case]) -> Iterator[Problem]:
    """Every call that the comparison and the diagnosis will want to look up."""
    for case in (*cases, *fresh(cases[:FRESH_CASES]), trial.space.fit(PICTURE)):
        yield from [trial.problem(case)] * (2 if case.twice else 1)
    trial = probing(trial)
    yield from behaviour.repeated_calls(trial)
    for _, problem, changed in behaviour.row_pairs(trial):
        yield from (problem, changed) * behaviour.ROW_REPEATS
    for probe in list(Probe)[: Probe.LONG.value]:
        for problem in ladder.problems(ladder.LADDER[probe], trial):
            yield from (problem, ladder.nudged(problem, False))
    # What it takes to judge a program whose rows leak into each other, or whose calls do.
    yield from (trial.problem(trial.space.fit(case, batch=1)) for case in cases[:MIN_CASES])
    with_state = [
        problem for probe in (Probe.STATE, Probe.RECURRENCE) for problem in ladder.problems(ladder.LADDER[probe], trial)
    ]
    for problem in (*map(trial.problem, cases[:MIN_CASES]), *with_state):
        yield from (*flushing(problem), problem)
    yield from ladder.problems(ladder.LADDER[Probe.DEEP], trial)
    yield from (problem for calls in approximation.sweeps(trial) for problem in calls)
