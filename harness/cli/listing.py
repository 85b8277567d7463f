"""`rnnparity list`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument

if TYPE_CHECKING:
    from ...implementations.registry import Choice
    from ...reports.terminal import Line

_YOUR_OWN = {
    "model.py:net": "a whole model, or a function that returns one",
    "cells.py:MyLSTM": "a cell of your own, as a class or a function",
    "model.onnx": "a file: ONNX, TFLite, OpenVINO, ExecuTorch, ncnn, MNN, Keras, TensorFlow, torch, safetensors or npz",
}
_WIDTH = 18


def list_implementations(
    name: Annotated[str | None, Argument(metavar="NAME", help="Show its cells, types and options.")] = None,
) -> None:
    """Show what can be compared, and whether it can run here."""
    from ...implementations import registry
    from ...reports.terminal import show

    show(_details(registry.choose(name)) if name else _overview())


def _row(head: str, text: str, style: str = "") -> "Line":
    return [(f"{head:<{_WIDTH - 1}} ", "bold cyan"), (text, style)]


def _overview() -> Iterator["Line"]:
    from ...cases.errors import Unavailable
    from ...implementations import registry

    yield from (_row(*pair) for pair in _YOUR_OWN.items())
    yield []
    unavailable = []
    for name in registry.names():
        try:
            entry = registry.find(name)
        except Unavailable:
            unavailable.append(name)
            continue
        if entry.unavailable():
            unavailable.append(name)
        else:
            yield _row(name, entry.summary)
    if unavailable:
        yield [(f"Cannot run here: {', '.join(unavailable)}.", "yellow")]
    yield [("For one's cells, types and options, or what it lacks here: rnnparity list NAME", "dim")]


def _details(choice: "Choice") -> Iterator["Line"]:
    yield _row(choice.entry.name, choice.entry.summary)
    if reason := choice.entry.unavailable():
        yield _row("", f"unavailable: {reason}", "yellow")
    groups: dict[str, list[str]] = {}
    for cell, support in choice.support.items():
        features = {"gradients": support.gradients, "projection": support.projection and cell == "lstm"}
        features |= {"lengths": support.lengths, "two directions": support.bidirectional}
        extras = [feature for feature, has in features.items() if has]
        groups.setdefault(", ".join([*support.dtypes, *extras]), []).append(cell)
    yield from (_row("", f"{', '.join(cells)}: {what}") for what, cells in groups.items())
    for key, option in choice.entry.options.items():
        default = str(option.default).lower()
        others = "".join(f"|{one}" for one in option.choices if one != default)
        yield [" " * _WIDTH, f":{key}={default}{others}", (f"  {option.help}", "dim")]
    if choice.entry.paths:
        yield _row("", f"other code paths, which `matrix` runs: {'; '.join(choice.entry.paths)}", "dim")
