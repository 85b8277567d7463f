"""How a user's code is named: `file.py:name` or `package.module:name`. Nothing here imports it."""

import importlib.machinery
import importlib.util
import inspect
import os
import re
import sys
from pathlib import Path

from ...cases.errors import UsageError
from ...implementations import registry

ON_GPU = "cuda:"  # before a user's code
PRINTED = "outputs:"  # before a file that holds what something else computed
_IN_FILE = re.compile(r"(?P<place>.+\.py)(:{1,2}(?P<name>[^:/]*))?", re.IGNORECASE | re.DOTALL)
_IN_MODULE = re.compile(r"(?P<place>\w+(\.\w+)*):(?P<name>\w+)")


def is_printed(spec: object) -> bool:
    """A module that is called `outputs` keeps its functions."""
    if not (isinstance(spec, str) and spec.startswith(PRINTED)):
        return False
    return os.path.exists(spec.removeprefix(PRINTED)) or not is_function(spec)


def is_function(spec: object) -> bool:
    if not isinstance(spec, str):
        return False
    if _IN_FILE.fullmatch(spec := spec.removeprefix(ON_GPU)):
        return True
    if (match := _IN_MODULE.fullmatch(spec)) is None or os.path.isfile(place := match["place"]):
        return False
    taken = (*registry.names(), *(format.prefix for format in registry.programs()))
    return place not in taken and bool(source_of(place))


def is_in_file(spec: str) -> bool:
    return _IN_FILE.fullmatch(spec) is not None


def split_function(spec: str) -> tuple[str, str]:
    """The file or the module, and the name in it."""
    spec = spec.removeprefix(ON_GPU)
    match = _IN_FILE.fullmatch(spec) or _IN_MODULE.fullmatch(spec)
    assert match is not None
    place, name = match["place"], match["name"]
    if is_in_file(spec) and not os.path.isfile(place):
        raise UsageError(f"There is no file {place!r}. Check the path; it is relative to {os.getcwd()}.")
    if not name:
        raise UsageError(f"{spec!r} names no function. Write {place}:FUNCTION.")
    return place, name


def source_of(place: str) -> str:
    """The path of a file or of a module; nothing if there is no such module."""
    if is_in_file(place):
        return place
    top, *inner = place.split(".")
    finder = importlib.machinery.PathFinder
    found = (top != "__main__" and importlib.util.find_spec(top)) or finder.find_spec(top, [os.getcwd()])
    parent = top
    for part in inner:
        if parent in sys.modules and hasattr(sys.modules[parent], "__path__"):
            found = importlib.util.find_spec(f"{parent}.{part}")  # which also knows of editable installs
        else:
            found = found and finder.find_spec(part, list(found.submodule_search_locations or ()))
        parent += f".{part}"
    return (found and found.origin) or ""


def argument_for(code: object) -> str:
    """`file.py:name`, if that would find this very function or class."""
    name = getattr(code, "__name__", "")
    module = sys.modules.get(getattr(code, "__module__", ""))
    if not (inspect.isfunction(code) or inspect.isclass(code)) or getattr(module, name, None) is not code:
        return ""
    file = Path(getattr(module, "__file__", None) or "")
    if file.suffix != ".py" or not file.is_file():
        return ""
    if "site-packages" in file.parts:
        return f"{code.__module__}:{name}"
    return f"{file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file}:{name}"
