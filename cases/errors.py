"""The two errors that users meet. Both carry a finished message and need no traceback."""

from __future__ import annotations

import contextlib
import difflib
import warnings
from collections.abc import Collection, Iterator


class UsageError(ValueError):
    """Bad usage or input (exit 2). The message gives the value, the likely mistake and the next step."""


class Unavailable(RuntimeError):
    """A side cannot run on this machine (exit 3). The message says what would make it run."""


def unknown(what: str, value: object, known: Collection[str]) -> UsageError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    lowered = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(str(value).lower(), lowered, n=1, cutoff=0.5)
    hint = f" Did you mean {lowered[nearest[0]]!r}?" if nearest else ""
    choices = f" Choose from: {', '.join(known)}." if known else " There are none to choose from."
    return UsageError(f"Unknown {what} {value!r}.{hint}{choices}")


def one_of(what: str, value: str, known: Collection[str]) -> str:
    if value not in known:
        raise unknown(what, value, known)
    return value


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
