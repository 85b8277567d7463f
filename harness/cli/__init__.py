"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import contextlib
import errno
import gc
import itertools
import os
import signal
import sys

from .earlier import EarlierReports

_INTERRUPTED = 130
_WORKERS = {"compare": 2, "impact": 2, "check": 1, "record": 1}  # the most that a command is sure to want


def main() -> None:
    earlier = EarlierReports(sys.argv[1:])
    try:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, _hang_up)
        _run()
    except (KeyboardInterrupt, SystemExit) as ending:
        if isinstance(ending, SystemExit) and ending.code != _INTERRUPTED:
            raise
        earlier.remove()
        sys.exit(_INTERRUPTED)
    finally:
        gc.freeze()  # Python would look through all objects once more as it ends


def _run() -> None:
    gc.set_threshold(50_000)  # imports make many objects that never die, and cases leave few cycles
    from ...cases.errors import Unavailable, UsageError
    from ..opening.workers.allocator import keep_freed_memory

    keep_freed_memory()
    # The reference shares the machine with its workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with _workers_for(sys.argv[1:]):
            from .app import app, keep_only

            keep_only(sys.argv[1:2])
            app(prog_name="rnnparity")
    except (UsageError, Unavailable) as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 3)
    except MemoryError:
        _fail("Out of memory. Use smaller sizes or fewer jobs.", 3)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            _fail(f"{error.strerror}. Free some, also in the folder for temporary files (TMPDIR).", 3)
        # Python would exit with 1, which means "different".
        import traceback

        _fail("This is a fault in rnnparity itself. Please report it.", 3, traceback.format_exc())


def _workers_for(arguments: list[str]) -> contextlib.AbstractContextManager[None]:
    """Most of a small run is its processes starting, so the workers start before the arguments are even parsed."""
    if len(arguments) < 2 or arguments[0] not in _WORKERS or "--help" in arguments:
        return contextlib.nullcontext()
    from ..opening.workers.child import started_early

    named = itertools.takewhile(lambda word: not word.startswith("-"), arguments[1:])
    return started_early(min(len(list(named)), _WORKERS[arguments[0]]))


def _hang_up(number: int, frame: object) -> None:
    """The terminal was closed. Its shell may say so again, which must not interrupt the cleaning up."""
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _fail(message: str, code: int, details: str = "") -> None:
    from ...reports.words import printable

    for line in (*details.splitlines(), f"error: {message}"):
        print(printable(line), file=sys.stderr)
    sys.exit(code)
