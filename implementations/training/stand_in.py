"""A folder that stands in for the root of the file system: the stand-in for /home/me is ROOT/home/me."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .confinement import SYSTEM

_MOST_ENTRIES = 2000  # that are copied from a folder; with more, a script would start noticeably later


@dataclass(frozen=True)
class StandIn:
    root: Path

    def of(self, real: Path) -> Path:
        return self.root / real.relative_to(real.anchor)

    def make_folder(self, real: Path) -> None:
        self.of(real).mkdir(parents=True, exist_ok=True)

    def copy_what_is_small(self, folder: Path, most_bytes: int) -> list[Path]:
        """Copy as much of a folder as is cheap, the smallest first. Return the folders that got a stand-in.

        A subfolder is taken with all of its folders or not at all, since `os.walk` would pass over a link within it.
        """
        trees = []
        for entry in _entries(folder):
            if entry.name != ".git" and str(entry) not in SYSTEM and not self.root.is_relative_to(entry):
                trees.append(list(itertools.islice(_tree(entry), _MOST_ENTRIES + 1)))
        taken = [folder]
        for tree in sorted(trees, key=len):
            if len(taken) + len(tree) <= _MOST_ENTRIES:
                taken += tree
        folders = list(filter(os.path.isdir, taken))
        for path in folders:
            self.make_folder(path)
        for size, path in sorted(_with_sizes(taken)):
            most_bytes -= size
            if most_bytes < 0:
                break
            try:
                shutil.copy2(path, self.of(path))
            except OSError:  # it is then treated as a large file is
                self.of(path).unlink(missing_ok=True)
        return folders

    def link_the_rest(self, folders: list[Path]) -> None:
        """Complete these folders, and those above them, with links to whatever has no stand-in."""
        opened = _with_parents(folders)
        for folder in opened:
            self.make_folder(folder)
        for folder in opened:
            for entry in _entries(folder):
                target = entry
                if os.path.islink(entry):
                    target = self.of(Path(os.path.realpath(entry)))
                with contextlib.suppress(FileExistsError):
                    self.of(entry).symlink_to(target)

    def make_mount_points(self, places: list[Path]) -> list[Path]:
        """Return the paths that together cover the file system, each of which now has a stand-in to be mounted on.

        An ordinary user cannot lay an overlay over a folder that has a mount within it, as / has. So such a folder is
        rebuilt from its entries. `places` are found even where a folder above them cannot be listed.
        """
        mounts = _mount_points()
        known = _with_parents([*mounts, *places])
        covered = []
        rebuilt = _with_parents([mount.parent for mount in mounts])
        for folder in rebuilt:
            self.make_folder(folder)
            entries = {*_entries(folder), *(path for path in known if path.parent == folder)}
            for entry in entries - rebuilt:
                if os.path.islink(entry):
                    self.of(entry).symlink_to(os.readlink(entry))
                elif os.path.isdir(entry):
                    self.make_folder(entry)
                    covered.append(entry)
                elif not self.of(entry).exists():
                    self.of(entry).touch()
                    covered.append(entry)
        return sorted(path for path in covered if str(path) not in SYSTEM)

    def keep_what_is_new(self, real: Path) -> None:
        """Make real what was added under a path. Nothing that exists is replaced or removed."""
        written = self.of(real)
        if not os.path.lexists(written) or written.is_char_device():  # such a device is an overlay's mark of a removal
            return
        if not os.path.lexists(real):
            real.parent.mkdir(parents=True, exist_ok=True)
            unfinished = real.with_name(f"{real.name}.{self.root.parent.name}")
            shutil.move(written, unfinished)
            unfinished.rename(real)
        elif real.is_dir() and not written.is_symlink():
            for entry in _entries(written):
                self.keep_what_is_new(real / entry.name)


def has_mounts_within(folder: Path) -> bool:
    return any(folder in mount.parents for mount in _mount_points())


def _mount_points() -> list[Path]:
    """List the mounts, but for those within /dev, /proc and /sys."""
    mounts = []
    with contextlib.suppress(FileNotFoundError):
        for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
            name = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), line.split()[4])
            mount = Path(os.fsdecode(name))
            if os.path.lexists(mount) and not any(str(parent) in SYSTEM for parent in mount.parents):
                mounts.append(mount)
    return mounts


def _with_parents(paths: list[Path]) -> set[Path]:
    found = set(paths)
    for path in paths:
        found.update(path.parents)
    return found


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _tree(path: Path) -> Iterator[Path]:
    """Yield a path and all that lies under it, without links."""
    if os.path.islink(path):
        return
    yield path
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            yield from _tree(path / entry.name)


def _with_sizes(paths: list[Path]) -> Iterator[tuple[int, Path]]:
    for path in filter(os.path.isfile, paths):
        with contextlib.suppress(OSError):
            yield path.stat().st_size, path
