"""A recording: what sides computed on some cases, in an npz file. docs/record.md describes the format.

Its arrays are named `SIDE/CASE/TENSOR`. The array `about` holds a JSON text with everything else.
"""

import io
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
from numpy.lib import format as npy

from ...cases.dtypes import Array
from ...cases.errors import UsageError, unknown
from ...reports.result import Resolution

FORMAT = 1
# In place of a case: one call of a whole model as it is made, and the sizes of its outputs.
EXAMPLE, SCALES = "example", "scales"
# Before the name of a tensor of a whole model.
INPUT, OUTPUT, GRADIENT, TWINS = "input/", "output/", "gradient/", "twins/"
LENGTHS = "lengths"
_ABOUT = "about"


class RecordedTensor(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    dtype: str
    shape: list[int | str]  # in one call, with "steps" and "batch" for the axes that are free
    time: int | None = None  # of an input: in the arrays of a case; of an output: in one call
    batch: int | None = None


class RecordedShake(msgspec.Struct, frozen=True, kw_only=True):
    seed: int
    precision: str = ""
    inputs: bool = True
    weights: bool = True
    times: float = 1
    offset: int = 0


class RecordedModel(msgspec.Struct, frozen=True, kw_only=True):
    inputs: list[RecordedTensor]  # the main one first
    outputs: list[RecordedTensor]
    cases: list[str]
    shakes: list[RecordedShake]  # those of each case's twins, in their order
    layout: str | None = None
    frame: int = 0  # samples, if a recording was cut into frames
    ordered: bool = True
    holds_state: bool = False
    bidirectional: bool = False
    causal: bool = False  # later steps do not change earlier outputs
    precision: str = ""
    calibrated: bool = False
    weight_bytes: int = 0
    never_finite: list[str] = []
    resolution: Resolution | None = None  # the fault that was planted in it, and seen on these cases


class About(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    sides: dict[str, dict[str, str]]  # each one's device and versions
    models: dict[str, RecordedModel] = {}  # those of the sides that are whole models


class _Version(msgspec.Struct):
    format: int
    sides: dict[str, object]


class Writer:
    """Each array goes to the file at once, so that memory stays flat."""

    def __init__(self, file: Path | io.BytesIO) -> None:
        self._archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED)

    def add(self, side: str, case: str, arrays: Mapping[str, Array]) -> None:
        for name, array in arrays.items():
            self._write(f"{side}/{case}/{name}", array)

    def finish(self, about: About) -> None:
        self._write(_ABOUT, np.array(msgspec.json.encode(about).decode()))
        self._archive.close()

    def _write(self, name: str, array: Array) -> None:
        # Without a date, so that the same results give the same file.
        entry = zipfile.ZipInfo(f"{name}.npy")
        entry.compress_type = zipfile.ZIP_DEFLATED
        with self._archive.open(entry, "w", force_zip64=True) as stream:
            npy.write_array(stream, np.asarray(array), allow_pickle=False)


def split_recording(spec: object) -> tuple[Path, str] | None:
    """The file and the side in it, if `spec` names a recording as FILE or FILE:SIDE."""
    if not isinstance(spec, str):
        return None
    ends = [len(spec), *(place for place, letter in enumerate(spec) if letter == ":")]
    for end in ends:
        if os.path.isfile(spec[:end]) and _version_of(Path(spec[:end])) is not None:
            return Path(spec[:end]), spec[end + 1 :]
    return None


def _version_of(path: Path) -> int | None:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(f"{_ABOUT}.npy") as stream:
            return msgspec.json.decode(str(npy.read_array(stream, allow_pickle=False)), type=_Version).format
    except Exception:  # any other file is something else, and its own reader says what is wrong with it
        return None


class Recording:
    """One side of a recording. Its arrays are read on demand."""

    def __init__(self, path: Path, side: str) -> None:
        if (version := _version_of(path) or 0) > FORMAT:
            raise UsageError(f"{path} has format {version}, and this rnnparity reads up to {FORMAT}. Upgrade it.")
        self.path, self._archive = path, zipfile.ZipFile(path)
        try:
            about = msgspec.json.decode(str(self._read(f"{_ABOUT}.npy")), type=About)
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is a damaged recording ({error}). Record it again.") from None
        if not side and len(about.sides) != 1:
            listed = " or ".join(f"{path}:{name}" for name in about.sides)
            raise UsageError(f"{path} holds {len(about.sides)} sides. Name one: {listed}.")
        if side and side not in about.sides:
            raise unknown(f"side in {path}", side, about.sides)
        self.side = side or next(iter(about.sides))
        self.versions, self.model = about.sides[self.side], about.models.get(self.side)
        self._members: dict[str, dict[str, str]] = {}
        for member in self._archive.namelist():
            if member.startswith(f"{self.side}/"):
                case, _, name = member.removeprefix(f"{self.side}/").removesuffix(".npy").partition("/")
                self._members.setdefault(case, {})[name] = member
        inputs = {INPUT + tensor.name for tensor in self.model.inputs} if self.model else set()
        for case in (*self.cases, EXAMPLE) if self.model else ():
            if not (self.cases and inputs and inputs <= self._members.get(case, {}).keys()):
                raise UsageError(f"{path} is a damaged recording (it lacks {case}). Record it again.")
        if not self.cases:
            raise UsageError(f"{path} is a damaged recording (it has no case). Record it again.")

    @property
    def cases(self) -> list[str]:
        return self.model.cases if self.model else list(self._members)

    def arrays(self, case: str, prefix: str = "") -> dict[str, Array]:
        """Those whose names start so, without that start."""
        members = {name: member for name, member in self._members.get(case, {}).items() if name.startswith(prefix)}
        return {name.removeprefix(prefix): self._read(member) for name, member in members.items()}

    def _read(self, member: str) -> Array:
        try:
            with self._archive.open(member) as stream:
                return npy.read_array(stream, allow_pickle=False)
        except Exception as error:  # a damaged archive raises its decompressor's own error
            raise UsageError(f"{self.path} is a damaged recording ({error}). Record it again.") from None

    def close(self) -> None:
        self._archive.close()
