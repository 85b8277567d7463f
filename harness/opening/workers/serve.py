"""The program of a worker process: problems in on stdin, replies out on stdout, as pickles."""

import gc
import os
import pickle
import platform
import sys
import tempfile
import threading
import time
from dataclasses import replace

from ....cases.errors import Unavailable, UsageError
from ....implementations.adapter import make_adapter
from ....implementations.programs.calling import Request
from ....implementations.user_code.adapter import Function
from .allocator import keep_freed_memory, return_freed_memory
from .pipes import Portable, read_tasks
from .runner import Introduction, attempt, describe

_GROWTH = 4  # times its size after the first call; compilers keep something of every shape that they have seen
_COPY = 50_000  # kilobytes


def die_with(parent: int) -> None:
    """Even if the parent is killed outright, leave no process behind."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def peak_memory() -> int:
    """The most that this process has held, in kilobytes; 0 where the system does not tell."""
    try:
        # getrusage starts from the peak of the program that started this one, which may be gigabytes.
        with open("/proc/self/status", "rb") as status:
            return int(status.read().partition(b"VmHWM:")[2].split()[0])
    except (OSError, IndexError):
        return 0


def serve() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # From here on, whatever the side reads or prints, even from C, stays off the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    printed = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - lives as long as the process
    os.dup2(printed.fileno(), 1)

    def send(message: object) -> None:
        Portable(replies, pickle.HIGHEST_PROTOCOL).dump(message)
        replies.flush()

    def take_printed() -> str:
        sys.stdout.flush()
        if not printed.tell():
            return ""
        printed.seek(0)
        text = printed.read(200).decode(errors="replace")
        printed.seek(0)
        printed.truncate()
        return text

    parent, factory, options, is_elsewhere, environment = pickle.load(requests)
    os.environ.update(environment)
    die_with(parent)
    keep_freed_memory()
    # Importing a framework makes millions of objects that never die; collecting among them is wasted time.
    gc.disable()
    try:
        adapter = make_adapter(factory, options)
        introduction = Introduction.of(adapter)
        if is_elsewhere:
            introduction.about["python"] = platform.python_version()
        send(introduction)
    except (UsageError, Unavailable) as error:
        return send(error)
    except Exception as error:
        return send(Unavailable(f"It failed to start: {describe(error)}"))
    return_freed_memory()
    gc.freeze()
    gc.enable()
    take_printed()
    first = peak = leap = 0
    for task in read_tasks(requests):
        # Reading or copying a whole model's weights shares no memory with its calls.
        is_no_call = isinstance(task, Request) and task.verb not in ("run", "call")
        if is_no_call:
            return_freed_memory()
        reply = attempt(adapter, task)
        before, peak = peak, peak_memory()
        # What one costly case takes, a new process would take again, and compile for again.
        first, leap = first or peak, max(leap, peak - (before or peak))
        device = adapter.device if isinstance(adapter, Function) else ""
        send(replace(reply, printed=take_printed(), bloated=peak - leap > _GROWTH * first, device=device))
        if is_no_call or (isinstance(task, Request) and peak - before > _COPY):
            del reply
            return_freed_memory()


if __name__ == "__main__":
    serve()
