"""The end of a run's time budget. Every wait for a side looks at it, so it also cuts a long call short."""

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar

_end: ContextVar[float] = ContextVar("end", default=math.inf)


class OutOfTime(BaseException):
    """Like Ctrl-C it is no `Exception`, so that nothing takes it for the failure of a side."""


@contextlib.contextmanager
def ending_after(seconds: float | None) -> Iterator[None]:
    token = _end.set(math.inf if seconds is None else time.monotonic() + seconds)
    try:
        yield
    finally:
        _end.reset(token)


def seconds_left() -> float:
    """Raises `OutOfTime` if there are none."""
    left = _end.get() - time.monotonic()
    if left <= 0:
        raise OutOfTime
    return left
