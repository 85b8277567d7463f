"""Importing `file.py:name` and `package.module:name`."""

import importlib
import importlib.machinery
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from ...cases.errors import UsageError, unknown
from ..frameworks.gpus import WHERE_IT_IS, Placement, if_hidden
from ..registry import EXTRAS, framework_of_model, require
from .adapter import Function
from .code import holder_type
from .remote import Remote


def load_function(
    path: str, name: str, batch_major: bool, guest: str = "", placement: Placement = WHERE_IT_IS
) -> Function:
    return Function(load_callable(path, name, guest), f"{path}:{name}", batch_major, placement)


def load_callable(path: str, name: str, guest: str = "") -> Callable[..., object]:
    """What the name stands for; or, for a function without arguments, what it returns. `guest` is an interpreter."""
    if guest:
        return Remote(guest, path, name)
    module = _load(path)
    value: Any = getattr(module, name, None)
    if not _is_usable(value) and (value is None or holder_type(value) is None):
        own = [key for key, v in vars(module).items() if callable(v) and _is_own(v, module.__name__)]
        raise UsageError(f"{path}: {unknown('function', name, own)}")
    if not inspect.isfunction(value) or any(p.default is p.empty for p in inspect.signature(value).parameters.values()):
        return value  # type: ignore[no-any-return]
    try:
        made = value()
    except Exception as error:
        raise UsageError(
            f"{path}:{name}() raised {type(error).__name__}: {error}{if_hidden(error)}. Fix that."
        ) from None
    if not _is_usable(made):
        raise UsageError(f"{path}:{name}() returned {type(made).__name__}. Return the model.")
    return made  # type: ignore[no-any-return]


def _is_usable(value: object) -> bool:
    """A model of Flax or Haiku may be a pair of its code and its weights."""
    return callable(value) or framework_of_model(value) is not None


def load_value(path: str, name: str) -> object:
    """Whatever the name stands for; or, for a function, whatever it returns."""
    module = _load(path)
    if not hasattr(module, name):
        own = [key for key, value in vars(module).items() if _is_own(value, module.__name__)]
        raise UsageError(f"{path}: {unknown('function', name, own)}")
    value = getattr(module, name)
    try:
        return value() if inspect.isfunction(value) else value
    except Exception as error:
        raise UsageError(f"{path}:{name}() raised {type(error).__name__}: {error}. Fix that.") from None


def _load(path: str) -> ModuleType:
    sys.dont_write_bytecode = True
    # After everything else, the working directory's packages can be imported.
    sys.path.append(str(Path.cwd()))
    file = Path(path).resolve()
    try:
        return _from_file(file) if path.lower().endswith(".py") else importlib.import_module(path)
    except SyntaxError as error:
        place = path if error.filename in (str(file), None) else error.filename
        raise UsageError(f"{place}, line {error.lineno}: syntax error: {error.msg}. Fix it and run again.") from None
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name in EXTRAS:
            require((str(error.name),), f"{path} imports {error.name}")
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UsageError(
            f"{place}: importing it raised {type(error).__name__}: {error}{if_hidden(error)}. Fix that, or move "
            "script code under `if __name__ == '__main__':`."
        ) from None


def _from_file(file: Path) -> ModuleType:
    """Its neighbours can be imported: by their names, and relative to it."""
    root = file.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    source = file.read_bytes()
    if root == file.parent and re.search(rb"(?m)^\s*from\s+\.", source):
        # A package needs no __init__.py.
        root = Path.cwd() if Path.cwd() in root.parents else root.parent
    package = ".".join(file.parent.relative_to(root).parts)
    sys.path[:0] = dict.fromkeys([str(root), str(file.parent)])
    name = f"{package}.{file.stem}" if package else file.stem if file.stem not in sys.modules else f"_user_{file.stem}"
    spec = importlib.machinery.ModuleSpec(name, importlib.machinery.SourceFileLoader(name, str(file)), origin=str(file))
    spec.has_location = True
    module = importlib.util.module_from_spec(spec)
    if package:
        importlib.import_module(package)
    sys.modules[name] = module
    # Compiled from the source, since cached bytecode can miss an edit made within the same second.
    exec(compile(source, str(file), "exec"), vars(module))
    return module


def _is_own(value: object, module: str) -> bool:
    """Defined in the file, or a model that was made there."""
    return getattr(value, "__module__", "") == module or (not isinstance(value, type) and hasattr(value, "weights"))
