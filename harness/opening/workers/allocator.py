"""Settings of the allocator, for the processes that are rnnparity's own."""

import contextlib
import ctypes
import os

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's numbers for them
_MEGABYTE = 2**20


def keep_freed_memory() -> None:
    """Each large case frees what the next one needs. Getting it back from the system costs as much as filling it."""
    # NumPy reads this on import. The system clears each huge page whole, however little of it is used.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    with contextlib.suppress(OSError, AttributeError, TypeError):  # only glibc has it
        set_option = ctypes.CDLL(None).mallopt
        set_option(_MMAP_MAX, 0)
        set_option(_TRIM_THRESHOLD, 512 * _MEGABYTE)


def return_freed_memory() -> None:
    """After a step that needed much more than the next ones will."""
    with contextlib.suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
