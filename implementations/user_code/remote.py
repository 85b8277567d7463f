"""A user's function or model in an old interpreter, as a function on NumPy arrays here."""

import builtins
import inspect
import pickle
import subprocess
from pathlib import Path
from typing import Any

from ...cases.errors import UsageError
from . import guest


class Remote:
    """Made in a worker. The guest ends with it, and the worker's time limit covers both."""

    def __init__(self, python: str, place: str, name: str) -> None:
        command = [python, "-B", "-W", "ignore", "-c", Path(guest.__file__).read_text(), place, name]
        self._guest = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            described, self.versions = self._receive()
        except Exception as error:
            raise UsageError(f"{place}:{name} does not load in {python}: {error!r}. Fix that.") from None
        self.__signature__ = inspect.Signature([_parameter(*one) for one in described])

    def __call__(self, *arguments: object, **keywords: object) -> object:
        assert self._guest.stdin
        self._guest.stdin.write(pickle.dumps(guest.packed((arguments, keywords)), guest.PROTOCOL))
        self._guest.stdin.flush()
        return guest.unpacked(self._receive())

    def _receive(self) -> Any:
        assert self._guest.stdout
        try:
            kind, content = pickle.load(self._guest.stdout)
        except EOFError:
            raise RuntimeError(f"the interpreter ended with status {self._guest.wait()}") from None
        if kind == "returned":
            return content
        name, text = content
        base = getattr(builtins, name) if name in ("KeyError", "TypeError", "AttributeError") else Exception
        raise type(name, (base,), {})(text)


def _parameter(name: str, kind: Any, has_default: bool, is_none: bool) -> inspect.Parameter:
    """A default other than None stays with the guest."""
    return inspect.Parameter(name, kind, default=(None if is_none else ...) if has_default else inspect.Parameter.empty)


def versions_of(function: object) -> dict[str, str]:
    return dict(function.versions) if isinstance(function, Remote) else {}
