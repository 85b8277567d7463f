"""Linux's Landlock refuses the writes that cannot be redirected: those of compiled code, and of other programs."""

import ctypes
import os
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES = 38
_PATH_BENEATH = 1
# By the version of Landlock: writing, removing and making files; then moving them; then truncating them.
_CHANGES = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}


def write_only_under(folders: list[str]) -> bool:
    """For this thread, and all that it starts. Returns whether the system can enforce that."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)
    version = libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 1:
        return False
    changes = _CHANGES[min(version, max(_CHANGES))]
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("Q", changes), ctypes.c_size_t(8), 0)
    for folder in filter(os.path.isdir, folders):
        opened = os.open(folder, os.O_PATH)
        libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", changes, opened), 0)
        os.close(opened)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    enforced: bool = libc.syscall(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return enforced
