"""Places in the user's own code."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from pathlib import Path
from types import FrameType
from typing import Any, Callable, Iterator

from .patching import wrap

_OWN = tuple(str(Path(__file__).parents[2] / part) for part in ("implementations", "cases", "harness"))
_LIBRARIES = (*_OWN, sysconfig.get_path("stdlib"), "<")
_made_at: dict[int, str] = {}


@functools.lru_cache(maxsize=None)
def is_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES) and "-packages" not in file and not _is_installed(file)


def _is_installed(file: str) -> bool:
    """By `pip install --target`, which leaves a package's metadata beside it."""
    return any(any(folder.parent.glob(f"{folder.name}-*.dist-info")) for folder in Path(file).parents if folder.name)


def user_frames() -> Iterator[FrameType]:
    """From the innermost."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_users(frame.f_code.co_filename):
            yield frame
        is_the_script = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
        frame = None if is_the_script else frame.f_back


def line_of(file: str, number: int | None) -> str:
    return f"{os.path.basename(file)}, line {number}"


def here() -> str:
    """The line of the user's code that is running, or nothing."""
    for frame in user_frames():
        return line_of(frame.f_code.co_filename, frame.f_lineno)
    return ""


def remember_making(kind: type) -> None:
    """So that `made_at` knows where each instance was made."""

    def noting(initialise: Callable[..., None], instance: object, *arguments: Any, **options: Any) -> None:
        _made_at[id(instance)] = here()
        initialise(instance, *arguments, **options)

    wrap(kind, "__init__", noting)


def made_at(instance: object) -> str:
    return _made_at.get(id(instance), "")
