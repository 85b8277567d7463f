"""What a Python function refers to."""

import contextlib
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any


def bodies_in(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of its comprehensions and inner functions."""
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from bodies_in(constant)


def variables_of(function: FunctionType) -> dict[str, Any]:
    """The globals that it names, the variables that it encloses, and the defaults of its parameters."""
    code = function.__code__
    names = [name for body in bodies_in(code) for name in body.co_names]
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # it has no value yet
            found[name] = cell.cell_contents
    found.update(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ())))
    return found | (function.__kwdefaults__ or {})
