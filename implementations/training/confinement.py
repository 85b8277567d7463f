"""The program that shuts a new process off from the user's files, and then becomes the worker.

    python -I -S confinement.py PLAN [COMMAND ...]

It is a program because only a process with a single thread can be confined as a whole, and importing NumPy starts
threads. It imports nothing of rnnparity, and so it starts in a few milliseconds.
"""

import contextlib
import ctypes
import json
import os
import stat
import struct
import sys
from typing import NamedTuple

SYSTEM = ("/dev", "/proc", "/sys")
SHARED_MEMORY = "/dev/shm"

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 4096, 16384, 1 << 18
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES, _PATH_BENEATH = 38, 1
# By the version of Landlock: writing, removing and making files; then moving them; then truncating them.
_CHANGES = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}
_WRITING_A_FILE = 0x4002


class Plan(NamedTuple):
    """How a process is to be confined. All paths are absolute."""

    way: str  # "overlay", "copy" or "unguarded"
    root: str  # the folder that stands in for /, and gets all changes
    folder: str  # the working directory
    environment: dict[str, str]
    writable: list[str]  # where a write is real
    covered: list[str]  # the folders that get an overlay, and the files that are shown read-only
    needed: list[str]  # the folders for which being read-only is not good enough


def enter(file: str) -> None:
    """Confine this process, and all that it starts, by the plan in a file. Raise OSError if the system refuses."""
    with open(file) as stream:
        plan = Plan(*json.load(stream))
    if plan.way != "unguarded" and sys.platform != "linux":
        raise OSError("this is not Linux")
    if plan.way == "overlay":
        _lay_over(plan)
    if plan.way == "copy":
        _write_only_under(plan.writable)
    os.chdir(plan.folder)
    os.environ.update(plan.environment)


def _lay_over(plan: Plan) -> None:
    """Give this process mounts that no other can see, and make the stand-in its root."""
    options = "volatile," + _unshare()
    _mount("none", "/", _RECURSIVE | _PRIVATE)
    # A worker that is started again cannot use the work folders of the one before.
    work = f"{plan.root}-work-{os.getpid()}"
    for number, path in enumerate(plan.covered):
        try:
            _overlay(path, plan.root + path, f"{work}/{number}", plan.root + path, options)
        except OSError:
            if any(f"{folder}/".startswith(f"{path}/") for folder in plan.needed):
                raise
            _show_read_only(path, plan.root + path)
    for path in SYSTEM:
        _mount(path, plan.root + path, _BIND | _RECURSIVE)
    if os.path.isdir(SHARED_MEMORY):  # a DataLoader's batches pass through it, so its changes stay in memory
        memory = f"{work}/memory"
        os.makedirs(memory)
        _mount("tmpfs", memory, 0, "tmpfs")
        os.mkdir(f"{memory}/changes")
        _overlay(SHARED_MEMORY, f"{memory}/changes", f"{memory}/work", plan.root + SHARED_MEMORY, options)
    for path in plan.writable:
        _mount(path, plan.root + path, _BIND)
    _show_sockets(plan.root)
    os.chroot(plan.root)


def _unshare() -> str:
    """Enter a new mount namespace, and return the options that an overlay needs in it."""
    user, group = os.geteuid(), os.getegid()
    if user == 0:  # in a user namespace, root could no longer read the files of other users
        _call("unshare", _NEW_MOUNTS)
    else:
        _call("unshare", _NEW_MOUNTS | _NEW_USERS)
        identity = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in identity.items():
            with open(f"/proc/self/{name}", "w") as stream:
                stream.write(text)
    with open("/proc/self/uid_map") as stream:
        has_all_users = stream.read().split() == ["0", "0", str(2**32 - 1)]
    return "redirect_dir=on,metacopy=off" if has_all_users else "userxattr"


def _overlay(real: str, changes: str, work: str, target: str, options: str) -> None:
    os.makedirs(work)
    with contextlib.ExitStack() as opened:
        for name, folder in (("lowerdir", real), ("upperdir", changes), ("workdir", work)):
            descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)  # its name might hold a comma or a colon
            opened.callback(os.close, descriptor)
            options += f",{name}=/proc/self/fd/{descriptor}"
        _mount("overlay", target, 0, "overlay", options)


def _show_read_only(real: str, target: str) -> None:
    try:
        locked = os.statvfs(real).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        _mount(real, target, _BIND)
    except OSError:  # it is gone, or it is not this user's to see
        return
    _mount("none", target, _REMOUNT | _BIND | _READ_ONLY | locked)


def _show_sockets(root: str) -> None:
    """Show the sockets of local servers, such as a database, which cannot be reached through an overlay."""
    with open("/proc/net/unix", errors="surrogateescape") as table:
        names = {line.rstrip("\n").split(maxsplit=7)[-1] for line in table}
    for name in names:
        with contextlib.suppress(OSError):
            if os.path.isabs(name) and stat.S_ISSOCK(os.stat(name).st_mode):
                _mount(name, root + os.path.realpath(name), _BIND)


def _write_only_under(paths: list[str]) -> None:
    """Have Landlock refuse every other write."""
    version = _call("syscall", _CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    changes = _CHANGES[min(version, max(_CHANGES))]
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("Q", changes), ctypes.c_size_t(8), 0)
    for path in filter(os.path.exists, paths):
        allowed = changes if os.path.isdir(path) else changes & _WRITING_A_FILE
        descriptor = os.open(path, os.O_PATH)
        _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, descriptor), 0)
        os.close(descriptor)
    _call("prctl", _NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode())


def _call(function: str, *arguments: object) -> int:
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments)
    if result < 0:
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


if __name__ == "__main__":
    plan_file, *command = sys.argv[1:]
    program = os.path.abspath(command[0]) if command else ""  # before the working directory changes
    try:
        enter(plan_file)
    except OSError as refusal:
        sys.exit(str(refusal))
    if program:
        os.execv(program, [program, *command[1:]])
