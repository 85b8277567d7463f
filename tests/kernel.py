"""What this machine's kernel allows, found out without rnnparity, so that a fault of rnnparity skips no test."""

import ctypes
import functools
import os
import shutil
import subprocess
import sys
import tempfile

_OVERLAY = "mkdir a b c && mount -t overlay overlay -o userxattr,volatile,lowerdir=a,upperdir=b,workdir=c a"
_LANDLOCK_CREATE_RULESET = 444


@functools.cache
def allowed_ways():
    """Returns the ways of guarding the user's files that can work here."""
    if sys.platform != "linux":
        return []
    ways = []
    if shutil.which("unshare") and _can_mount_an_overlay("-Urm") and (os.geteuid() or _can_mount_an_overlay("-m")):
        ways.append("overlay")
    if ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1) > 0:
        ways.append("copy")
    return ways


def _can_mount_an_overlay(namespaces):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(["unshare", namespaces, "sh", "-c", _OVERLAY], cwd=folder, capture_output=True)
    return done.returncode == 0
