"""Places in the user's own code."""

import ast
import functools
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from .patching import wrap

_OWN = tuple(str(Path(__file__).parents[2] / part) for part in ("implementations", "cases", "harness"))
_LIBRARIES = (*_OWN, sysconfig.get_path("stdlib"), "<")
_made_at: dict[int, str] = {}


@functools.cache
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

    def noting(initialise: Callable[..., None], instance: object, /, *arguments: Any, **options: Any) -> None:
        _made_at[id(instance)] = here()
        initialise(instance, *arguments, **options)

    wrap(kind, "__init__", noting)


def made_at(instance: object) -> str:
    return _made_at.get(id(instance), "")


def lines_with(pattern: str, files: list[str]) -> list[str]:
    """The lines of code in the files that match."""
    found = []
    for file in dict.fromkeys(files):
        for number, text in enumerate(linecache.getlines(file), 1):
            if re.search(pattern, text.partition("#")[0]):
                found.append(line_of(file, number))
    return found


def line_with(pattern: str, files: list[str]) -> str:
    return next(iter(lines_with(pattern, files)), "")


def user_files() -> list[str]:
    """Those whose code is running."""
    return list(dict.fromkeys(frame.f_code.co_filename for frame in user_frames()))


def training_statement() -> tuple[FrameType, ast.stmt] | None:
    """The outermost of the user's loops that is running; or else the call that hands over to a library's loop."""
    frames: list[FrameType] = []
    for frame in reversed(list(user_frames())):
        is_called_back = bool(frames) and "fit" in _callers_between(frames[-1], frame)
        if is_called_back:
            break
        frames.append(frame)
    for frame in frames:
        for statement in statements_at(frame):
            if isinstance(statement, ast.For | ast.While):
                return frame, statement
    if not frames:
        return None
    return frames[-1], statements_at(frames[-1])[-1]


def _callers_between(outer: FrameType, inner: FrameType) -> Iterator[str]:
    frame = inner.f_back
    while frame is not None and frame is not outer:
        yield frame.f_code.co_name
        frame = frame.f_back


def statements_at(frame: FrameType) -> list[ast.stmt]:
    """Those that hold the frame's line, from the outermost."""
    tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    return [one for one in statements if frame.f_lineno in lines_of(one)]


def lines_of(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
