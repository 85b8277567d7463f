"""The names under which a Keras model offers its weights."""

from typing import Any


def named_variables(model: Any) -> dict[str, Any]:
    """Every weight, by its path. Where Keras gives two the same, the later one has a number."""
    found: dict[str, Any] = {}
    for variable in model.weights:
        name = getattr(variable, "path", variable.name).removesuffix(":0")
        found[f"{name}#{len(found)}" if name in found else name] = variable
    return found
