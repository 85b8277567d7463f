"""The scratch folder of a script, which gets all that the script writes, so that the user's files stay as they are.

There are two ways. An overlay shows the whole file system, with the script's changes laid over it. Where the kernel
refuses that, the script runs in a copy of its folder, and Landlock refuses every write outside the copy.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...cases.errors import Unavailable, one_of
from . import confinement
from .confinement import SHARED_MEMORY, Plan
from .stand_in import StandIn, has_mounts_within

_WAY = "RNNPARITY_FILES"
_BYTES_OF_A_PROJECT, _BYTES_OF_A_CACHE = 128 * 2**20, 8 * 2**20  # the most that is copied
# The variables that name a cache, each with its default.
_CACHES = {
    "XDG_CACHE_HOME": "~/.cache",
    "HF_HOME": "{XDG_CACHE_HOME}/huggingface",
    "TORCH_HOME": "{XDG_CACHE_HOME}/torch",
    "KERAS_HOME": "~/.keras",
    "TFDS_DATA_DIR": "~/tensorflow_datasets",
    "TRITON_CACHE_DIR": "~/.triton/cache",
}
# Only here do new files stay. Elsewhere a new file may be a checkpoint, from which the next run would resume.
_DOWNLOADS = ("{HF_HOME}", "{TORCH_HOME}/hub", "{KERAS_HOME}/datasets", "{KERAS_HOME}/models", "{TFDS_DATA_DIR}")
# The names under which running programs share memory.
_NO_FILES = re.compile(r"sem\.|torch_\d+_|psm_|pym-|__KMP_|nccl-|cuda\.shm|joblib_|pulse-shm|PostgreSQL\.|lttng-")


@dataclass(frozen=True)
class Scratch:
    folder: Path
    way: str

    @property
    def stand_in(self) -> StandIn:
        return StandIn(self.folder / self.way)

    @property
    def plan(self) -> Path:
        return self.folder / "plan.json"

    @property
    def mail(self) -> Path:
        """The folder in which the worker leaves files for the harness."""
        return self.folder / "mail"

    @property
    def launcher(self) -> list[str]:
        """The words before a command that confine it."""
        return [sys.executable, "-I", "-S", confinement.__file__, str(self.plan)]

    def as_seen(self, script: Path) -> Path:
        """Return the path under which the worker finds a script."""
        if self.way == "overlay":
            return script
        return self.stand_in.of(script.resolve())

    def keep_downloads(self) -> None:
        """Have the script's downloads stay. A script that has not yet trained may have left half of one."""
        (self.mail / "trained").touch()

    def limits(self) -> str:
        """Say what a script cannot write, to someone whose script was refused a write."""
        if self.way == "overlay":
            return "Its writes go to an overlay, which cannot take those to some disks, or to files of another owner."
        limits = (
            "It runs in a copy of its folder, since there is no overlay here. It cannot write by an absolute path, "
            "into another folder, over a large file, or into a folder of thousands of files."
        )
        if _holds_files(SHARED_MEMORY):
            limits += f" {SHARED_MEMORY} holds files of yours, so a DataLoader needs num_workers=0."
        return limits


@contextlib.contextmanager
def open_scratch(script: Path) -> Iterator[Scratch]:
    """Prepare the best way that this system allows. The worker must have ended when the block is left."""
    folder = Path(tempfile.mkdtemp(prefix="rnnparity-")).resolve()
    try:
        scratch = _first_that_works(folder, script)
        yield scratch
        if (scratch.mail / "trained").exists():
            for downloads in _DOWNLOADS:
                with contextlib.suppress(OSError):  # it will be downloaded again
                    scratch.stand_in.keep_what_is_new(Path(downloads.format_map(_caches())).resolve())
    finally:
        _remove(folder)


def _first_that_works(folder: Path, script: Path) -> Scratch:
    ways = ["overlay", "copy"]
    if chosen := os.environ.get(_WAY):
        ways = [one_of(_WAY, chosen, [*ways, "unguarded"])]
    projects = list({Path.cwd(), script.resolve().parent})
    refusals = []
    for way in ways:
        scratch = Scratch(folder, way)
        prepare = _prepare_overlay if way == "overlay" else _prepare_copy
        try:
            scratch.mail.mkdir(exist_ok=True)
            scratch.plan.write_text(json.dumps(prepare(scratch, projects)))
            # A process that is refused halfway cannot turn back, so another one tries first.
            subprocess.run(scratch.launcher, capture_output=True, text=True, check=True)
            return scratch
        except OSError as error:
            refusals.append(f"{way}: {error}")
        except subprocess.CalledProcessError as error:
            refusals.append(f"{way}: {error.stderr.strip()}")
    raise Unavailable(
        f"{script} was not run, since nothing here can keep it from changing your files ({'; '.join(refusals)}). That "
        f"needs Linux with user namespaces or Landlock. To run it all the same, set {_WAY}=unguarded. It then runs in "
        "a copy of its folder, but can really overwrite large files, and files elsewhere."
    )


def _prepare_overlay(scratch: Scratch, projects: list[Path]) -> Plan:
    stand_in, user = scratch.stand_in, os.geteuid()
    for project in projects:
        status = project.stat()
        # For an ordinary user, an overlay cannot change what belongs to another user or group.
        is_shared = user != 0 and (status.st_uid, status.st_gid) != (user, os.getegid())
        if is_shared or has_mounts_within(project):
            stand_in.copy_what_is_small(project, _BYTES_OF_A_PROJECT)
    places = [*projects, Path.home().resolve(), scratch.folder.parent, *_caches().values()]
    places = list(filter(os.path.isdir, places))
    for place in places:  # a folder above it may belong to another user
        stand_in.make_folder(place)
    covered = stand_in.make_mount_points(places)
    needed = [str(path) for path in (*projects, scratch.folder)]
    return Plan("overlay", str(stand_in.root), os.getcwd(), {}, [str(scratch.mail)], list(map(str, covered)), needed)


def _prepare_copy(scratch: Scratch, projects: list[Path]) -> Plan:
    stand_in, home = scratch.stand_in, Path.home().resolve()
    temporary = scratch.folder / "tmp"
    temporary.mkdir()
    environment = {"HOME": str(stand_in.of(home)), "PWD": str(stand_in.of(Path.cwd())), "TMPDIR": str(temporary)}
    folders = [home]
    for project in projects:
        folders += stand_in.copy_what_is_small(project, _BYTES_OF_A_PROJECT)
    for variable, cache in _caches().items():
        if os.path.isdir(cache):
            folders += stand_in.copy_what_is_small(cache, _BYTES_OF_A_CACHE)
        else:
            folders.append(next(filter(os.path.isdir, cache.parents)))
        if os.environ.get(variable):
            environment[variable] = str(stand_in.of(cache))
    stand_in.link_the_rest(folders)
    writable = [str(scratch.folder), "/proc"]
    for device in Path("/dev").glob("*"):
        if not device.is_symlink() and str(device) != SHARED_MEMORY:
            writable.append(str(device))
    if not _holds_files(SHARED_MEMORY):  # Landlock cannot allow new files in a folder, and guard the old ones
        writable.append(SHARED_MEMORY)
    return Plan(scratch.way, str(stand_in.root), environment["PWD"], environment, writable, [], [])


def _caches() -> dict[str, Path]:
    caches: dict[str, Path] = {}
    for variable, default in _CACHES.items():
        named = os.environ.get(variable) or default.format_map(caches)
        caches[variable] = Path(os.path.realpath(os.path.expanduser(named)))
    return caches


def _holds_files(folder: str) -> bool:
    """Say whether a folder of shared memory holds something that is the user's to lose."""
    return any(os.access(path, os.W_OK) and not _NO_FILES.match(path.name) for path in Path(folder).glob("*"))


def _remove(folder: Path) -> None:
    """Remove a folder, though an overlay leaves folders in it that are closed even to their owner."""
    for parent, names, _ in os.walk(folder):
        for name in names:
            path = Path(parent, name)
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
