"""What kind of file something is. Its first bytes decide; its extension only where a format has no signature."""

import os
import re
import zipfile
from pathlib import Path

from ...cases.errors import UsageError
from ..frameworks.record import Format, Sample
from ..layers.tensors import NoLayers, Oversized
from ..registry import FORMATS, programs

READ = ", ".join(kind.name for kind in FORMATS)
_FOREIGN = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model itself. Run `git lfs pull` to fetch it.",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    b"<!doctype html": "is a web page, not a model. Download the raw file instead of the page that shows it.",
    b"<html": "is a web page, not a model. Download the raw file instead of the page that shows it.",
}


def identify(path: Path) -> Format:
    if path.is_dir():
        raise UsageError(f"{path} is a folder with no TensorFlow checkpoint or Keras model in it. Name the model file.")
    if not path.is_file():
        raise UsageError(f"There is no file {str(path)!r}. Check the path; it is relative to {Path.cwd()}.")
    with path.open("rb") as stream:
        head = stream.read(64)
    if not head:
        raise UsageError(f"{path} is empty. Copy or download it again.")
    for start, message in _FOREIGN.items():
        if head.lstrip(b"\xef\xbb\xbf\r\n ").lower().startswith(start) and head[8:9] != b"{":
            raise UsageError(f"{path} {message}")
    sample = sample_of(path)
    if known := [kind for kind in FORMATS if kind.recognises(sample)]:
        # Any bytes can be a raw buffer, so a format with a signature goes first.
        return min(known, key=lambda kind: ".bin" in kind.suffixes)
    for program in programs():
        if program.recognises(sample):
            trust = " Where you trust it, add --trust, since loading it runs code." if program.runs_code(path) else ""
            raise NoLayers(
                f"{path} is a {program.name} program, whose layers cannot be read from the file. Compare it whole, "
                f"with another whole model.{trust}"
            )
    if sample.members:
        raise UsageError(f"{path} is a zip archive, but not a torch, Keras or npz file. Unpack it and name the model.")
    if re.match(rb"\x80[\x02-\x05]", head):
        raise UsageError(
            f"{path} is a plain Python pickle, which needs code to load, and reading never runs code from a file. "
            "Where you trust it, load it and save the weights with torch.save or numpy.savez."
        )
    claimed = next((kind.name for kind in FORMATS if path.suffix.lower() in kind.suffixes), None)
    what = f"is not the {claimed} file that its name says" if claimed else "is in no format that is read"
    raise UsageError(f"{path} {what}: it starts with {head[:12]!r}. The formats are {READ}.")


def sample_of(path: Path) -> Sample:
    if path.is_dir():
        return Sample(path, b"", frozenset(os.listdir(path)))
    with path.open("rb") as stream:
        head = stream.read(64)
    return Sample(path, head, _members(path) if head.startswith(b"PK\x03\x04") else frozenset())


def _members(path: Path) -> frozenset[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise UsageError(f"{path} is a truncated or damaged zip archive. Copy or download it again.") from None
    if (unpacked := sum(member.file_size for member in members)) > 2**25 + 128 * path.stat().st_size:
        raise Oversized(f"claims huge tensors, {unpacked:,} bytes in only {path.stat().st_size:,}")
    names = {member.filename.rpartition("/")[2] for member in members}
    return frozenset(names)
