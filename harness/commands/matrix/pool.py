"""Running rows in processes on this machine."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from ...opening.workers.serve import die_with
from .row import Row, Task, failed, run_row


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with(parent)


def run_locally(tasks: list[Task], jobs: int) -> Iterator[Row]:
    """Rows in the order of finishing."""
    if min(jobs, len(tasks)) == 1:
        yield from map(run_row, tasks)
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _prepare, (os.getpid(),))
    try:
        futures = {pool.submit(run_row, task): task for task in tasks}
        for future in as_completed(futures):
            try:
                yield future.result()
            except BrokenProcessPool:
                yield failed(futures[future], "A job's process died, perhaps out of memory. Try fewer --jobs.")
    except BaseException:
        for child in multiprocessing.active_children():
            child.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
