"""Running rows on a Dask cluster. The scheduler gives a lost worker's rows to another."""

import socket
import time
from collections.abc import Iterator
from typing import Any

from ....cases.errors import Unavailable, UsageError
from ....implementations.adapter import not_installed
from .row import Row, Task, failed, run_row

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 60  # with no worker that could take a row


def run_on_cluster(tasks: list[Task], address: str) -> Iterator[Row]:
    """Rows in the order of finishing. GPU sides go to workers started with `--resources GPU=1`."""
    if missing := not_installed(("distributed",), "dask"):
        raise Unavailable(f"--scheduler needs Dask: {missing}")
    import distributed

    # Checked here first, because a client that fails to start complains at length when it is collected.
    try:
        place = distributed.comm.get_address_host_port(address)
    except (ValueError, NotImplementedError) as error:
        raise UsageError(f"{address!r} is not a scheduler's address ({error}). Write tcp://HOST:PORT.") from None
    try:
        socket.create_connection(place, CONNECT_SECONDS).close()
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, OverflowError):
        raise Unavailable(f"No Dask scheduler answers at {address}. Check the address, or start one.") from None
    with client:
        has_gpu = any(_capable(client))
        pending = {}
        for task in tasks:
            if task.gpu and not has_gpu:
                yield failed(task, "no worker has a GPU. Start one with --resources GPU=1", installed=False)
            else:
                pending[client.submit(run_row, task, pure=False, resources={"GPU": 1} if task.gpu else None)] = task
        last_able = time.monotonic()
        while pending:
            time.sleep(0.2)
            for future in [future for future in pending if future.done()]:
                try:
                    row = future.result(timeout=CONNECT_SECONDS)
                except TimeoutError:
                    continue  # its worker was lost just now, and it is being run again
                except UsageError:
                    raise
                except Exception as error:
                    row = failed(pending[future], f"The cluster could not run it: {error!r}")
                del pending[future]
                yield row
            workers = _capable(client)
            if any(gpu or not task.gpu for gpu in workers for task in pending.values()):
                last_able = time.monotonic()
            elif time.monotonic() - last_able > PATIENCE_SECONDS:
                yield from (
                    failed(task, "The cluster has no worker left that can run it.") for task in pending.values()
                )
                return


def _capable(client: Any) -> list[bool]:
    """For each worker, whether it has a GPU."""
    workers = client.scheduler_info(n_workers=-1).get("workers", {}).values()
    return [worker["resources"].get("GPU", 0) >= 1 for worker in workers]
