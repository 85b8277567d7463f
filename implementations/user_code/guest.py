"""Calls a user's function or model in an old interpreter. It is run as a script, and must suit Python 3.7.

Messages are pickles of built-in types alone, since two versions of NumPy cannot read each other's.
"""

from __future__ import annotations

import importlib
import inspect
import os
import pickle
import platform
import sys
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

PROTOCOL = 4
_LIBRARIES = ("numpy", "torch", "tensorflow", "keras", "jax", "onnxruntime")


def packed(value: Any) -> Any:
    """Any library's arrays, in tuples, lists and dicts. What is none of those, nor a number, becomes None."""
    if isinstance(value, dict):
        return "dict", {key: packed(inner) for key, inner in value.items()}
    if isinstance(value, (tuple, list)):
        return "list" if isinstance(value, list) else "tuple", [packed(inner) for inner in value]
    if hasattr(value, "shape"):
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        return "array", (array.dtype.str, array.shape, array.tobytes())
    return "plain", value if type(value) in (bool, int, float, str) else None


def unpacked(message: Any, convert: Callable[[Any], Any] = np.asarray) -> Any:
    kind, content = message
    if kind == "array":
        dtype, shape, data = content
        return convert(np.frombuffer(data, dtype).reshape(shape).copy())
    if kind == "dict":
        return {key: unpacked(inner, convert) for key, inner in content.items()}
    if kind == "plain":
        return content
    items = [unpacked(inner, convert) for inner in content]
    return items if kind == "list" else tuple(items)


def _load(place: str, name: str) -> Any:
    if place.lower().endswith(".py"):
        folder, module = os.path.split(os.path.abspath(place)[:-3])
        sys.path.insert(0, folder)
        while os.path.isfile(os.path.join(folder, "__init__.py")):
            folder, package = os.path.split(folder)
            module = f"{package}.{module}"
        sys.path.insert(0, folder)
        place = module
    value = getattr(importlib.import_module(place), name)
    if inspect.isclass(value):
        raise TypeError(f"{name} is a class. Name a function without arguments that builds it")
    required = inspect.isfunction(value) and [
        p for p in inspect.signature(value).parameters.values() if p.default is p.empty
    ]
    return value() if inspect.isfunction(value) and not required else value


def _as_called(value: Any) -> tuple[Any, Callable[[Any], Any], list[inspect.Parameter]]:
    """What to call, what makes its arrays, and its parameters."""
    if hasattr(value, "predict_on_batch"):
        names = [tensor.name.partition(":")[0] for tensor in value.inputs or ()] or ["x"]
        listed = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        return lambda *some, **more: value.predict_on_batch([*some, *more.values()]), np.asarray, listed
    listed = list(inspect.signature(getattr(value, "forward", value)).parameters.values())
    is_module = hasattr(value, "named_parameters")
    on_torch = is_module or any("torch" in str(p.annotation) for p in listed)
    return value.eval() if is_module else value, sys.modules["torch"].as_tensor if on_torch else np.asarray, listed


def _is_users(file: str) -> bool:
    return "-packages" not in file and not file.startswith("<")


def _failure(error: BaseException) -> tuple[str, Any]:
    own = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if _is_users(frame.filename)]
    is_key = isinstance(error, KeyError) and error.args and isinstance(error.args[0], str)
    where = f" ({os.path.basename(own[-1].filename)}, line {own[-1].lineno})" if own else ""
    return "raised", (type(error).__name__, error.args[0] if is_key else f"{error}{where}")


def serve(place: str, name: str) -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(message: object) -> None:
        pickle.dump(message, replies, PROTOCOL)
        replies.flush()

    try:
        function, convert, parameters = _as_called(_load(place, name))
    except Exception as error:
        return send(_failure(error))
    versions = {one: str(getattr(sys.modules[one], "__version__", "")) for one in _LIBRARIES if one in sys.modules}
    described = [(p.name, int(p.kind), p.default is not p.empty, p.default is None) for p in parameters]
    send(("returned", (described, dict(versions, python=platform.python_version()))))
    while requests.peek(1):
        arguments, keywords = unpacked(pickle.load(requests), convert)
        try:
            send(("returned", packed(function(*arguments, **keywords))))
        except Exception as error:
            send(_failure(error))


if __name__ == "__main__":
    serve(*sys.argv[1:])
