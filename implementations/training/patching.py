"""Changing a library's functions, in a process that exists only to run one script."""

from __future__ import annotations

import functools
import importlib.abc
import importlib.util
import inspect
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Sequence

import numpy as np

_NEEDED_PYTHON, _NEEDED_NUMPY = (3, 10), (1, 26)


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """From now on a call goes to `around`, with the original function before its arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return around(original, *arguments, **options)

    if inspect.isfunction(original):  # Keras reads signatures in a way that does not look through `wraps`
        vars(wrapper)["__signature__"] = inspect.signature(original)
    setattr(owner, name, wrapper)


def in_newer_python(reference: str) -> Any:
    """Return what "module:name" names among the implementations; or None, if this interpreter is too old for it."""
    if sys.version_info[:2] < _NEEDED_PYTHON or tuple(map(int, np.__version__.split(".")[:2])) < _NEEDED_NUMPY:
        return None
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(f"..{module}", __package__), name)


def on_import(module: str, then: Callable[[Any], object], before: Callable[[], object] = object) -> None:
    """It is left to the script to import it, since a script may first choose a backend or a device."""
    if module in sys.modules:
        then(sys.modules[module])
    else:
        sys.meta_path.insert(0, _Finder(module, then, before))


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, module: str, then: Callable[[Any], object], before: Callable[[], object]) -> None:
        self._module, self._then, self._before = module, then, before
        self._searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._module or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            wrap(spec.loader, "exec_module", self._execute)
        return spec

    def _execute(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        self._before()
        execute(module)
        if module.__name__ == self._module and self in sys.meta_path:
            sys.meta_path.remove(self)
            self._then(sys.modules[self._module])
