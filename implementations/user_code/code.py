"""A function, a class or an instance, behind one way of calling it."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ...cases.errors import UsageError
from ..adapter import load
from ..frameworks.holder import Holder
from ..frameworks.recent import Recent
from ..registry import HOLDERS
from .hints import hint


def holder_type(value: object) -> type[Holder] | None:
    """For a class or an instance that has parameters of its own."""
    kind = value if isinstance(value, type) else type(value)
    # The nearest base decides: on its torch backend, a Keras layer is a torch module too.
    for base in kind.__mro__:
        for package, holder in HOLDERS.items():
            if f"{base.__module__}.".startswith(f"{package}."):
                return load(holder)  # type: ignore[no-any-return]
    if isinstance(value, type):
        return Holder
    plain = hasattr(value, "__dict__") and not inspect.isroutine(value) and not isinstance(value, functools.partial)
    return Holder if plain and Holder.method(kind) in dir(kind) and Holder(value).parameters() else None


def named_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    try:
        signature = inspect.signature(function, eval_str=True)
    except (NameError, AttributeError):
        signature = inspect.signature(function)
    return [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


class Code:
    def __init__(self, value: Any, name: str) -> None:
        self.name, self.kind = name, holder_type(value)
        self.value = value if self.kind is None or isinstance(value, type) else self.kind(value).cell()
        self.is_class = isinstance(value, type)
        self._made: Recent[tuple[int, int], Holder] = Recent()
        owner = self.value if self.is_class else type(self.value)
        try:
            method = getattr(owner, self.kind.method(owner)) if self.kind else value
            self.arguments = named_parameters(method)
        except (TypeError, ValueError, AttributeError):  # the last is TorchScript's
            raise UsageError(f"The parameters of {name} cannot be read. Wrap it in a plain function.") from None
        self.arguments = self.arguments[1:] if self.kind else self.arguments
        self.body = getattr(inspect.unwrap(getattr(method, "func", method)), "__code__", None)

    def every_constructor_parameter(self) -> list[inspect.Parameter]:
        return named_parameters(self.value.__init__)[1:] if self.is_class else []

    def constructor(self) -> list[inspect.Parameter]:
        """What a class must be told to be built, and the sizes that it may be."""
        supplied = self.kind.supplied() if self.kind and self.is_class else {}
        listed = [p for p in self.every_constructor_parameter() if p.name not in supplied]
        return [p for p in listed if p.default is p.empty or hint(p.name) in ("input", "hidden")]

    def holder(self, sizes: Mapping[str, int], roles: Mapping[str, str], constants: Mapping[str, object]) -> Holder:
        """An instance with those sizes. One that is built already has only its own."""
        kind = self.kind
        assert kind is not None

        def make() -> Holder:
            if not self.is_class:
                copy = kind(self.value).unbuilt_copy()
                return kind(self.value if copy is None else copy)
            given: dict[str, object] = {name: sizes[role] for name, role in roles.items() if role in sizes}
            given |= kind.supplied() | dict(constants)
            wanted = {p.name for p in self.every_constructor_parameter()}
            return kind(self.value(**{name: value for name, value in given.items() if name in wanted}))

        return self._made.get((sizes["input"], sizes["hidden"]), make)

    def forget(self) -> None:
        """A failed trial call may have built an instance for the wrong shapes."""
        self._made = Recent()

    def arranged(self, given: Mapping[str, object]) -> tuple[list[object], dict[str, object]]:
        """By place as far as they come without a gap, and then by name."""
        keywords = {p.name: given[p.name] for p in self.arguments if p.name in given}
        leading = []
        for p in self.arguments:
            if p.name not in keywords or p.kind is p.KEYWORD_ONLY:
                break
            leading.append(keywords.pop(p.name))
        return leading, keywords
