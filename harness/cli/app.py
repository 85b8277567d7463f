"""The table of commands."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from . import check, compare, cudnn, gpu, impact, listing, matrix, models, probes, record, report, training
from .help import GroupedOptions

# By group: each command's name, its code, what it is for, and an example.
COMMANDS: dict[str, list[tuple[str, Any, str, str]]] = {
    "Find a fault": [
        (
            "compare",
            compare.compare,
            "Are two models or cells the same? Why not?",
            "model.py:net model.onnx --data x.npz",
        ),
        ("check", check.check, "Does one model agree with itself?", "model.py:net --data x.npz --layout batch-major"),
        ("training", training.training, "Why does a port train worse?", "original.py port.py"),
        ("replay", compare.replay, "Run one case of a report again.", "c1.lstm.float32.t1b1i1h1.s0 port.py:lstm"),
        ("probes", probes.app, "Test code that is not Python, through files.", "write folder --cell lstm"),
    ],
    "Price it, and mend it": [
        ("impact", impact.impact, "What does the gap cost on your data?", "model.py:net model.onnx --data test.npz"),
        ("repair", models.repair, "Write a mended copy of a model file.", "model.py:net model.onnx mended.onnx"),
        ("convert", models.convert, "Move recurrent layers to another format.", "model.h5 model.pt"),
    ],
    "cuDNN": [
        ("gpu", gpu.gpu, "Run everything that needs a GPU.", "--budget 300"),
        ("cudnn", cudnn.app, "Plan or check its descriptors.", "plan --cell lstm --input 5 --hidden 7 --lengths 4,2"),
    ],
    "Keep it so": [
        ("matrix", matrix.matrix, "Test many implementations in CI.", "port.py:lstm torch --baseline known.json"),
        ("record", record.record, "Store a side's results, as a golden file.", "model.py:net golden.npz"),
        ("report", report.report, "Turn a JSON result into HTML.", "result.json --html report.html"),
    ],
    "Look around": [
        ("list", listing.list_implementations, "What can be compared here?", "torch"),
        ("inspect", models.inspect, "What is in a model file?", "model.onnx"),
    ],
}


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for group, commands in COMMANDS.items():
            with formatter.section(group):
                formatter.write_dl([(f"{name:<7}", purpose) for name, _, purpose, _ in commands])


app = typer.Typer(
    cls=_Grouped,
    help="Are two implementations of a recurrent model the same up to rounding, why not, and what does it cost?",
    epilog="Exit status: 0 equivalent, 1 different, 2 bad usage or input, 3 inconclusive or could not run.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"rnnparity {next((one.version for one in metadata.distributions(name='rnnparity')), 'not installed')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    pass


def keep_only(names: list[str]) -> None:
    """Typer builds the options of every command before it runs one. If one is named, the others are not needed."""
    if named := [command for command in app.registered_commands if command.name in names]:
        app.registered_commands, app.registered_groups = named, []


for _commands in COMMANDS.values():
    for _name, _code, _, _example in _commands:
        _epilog = f"\b\nExample:\n  rnnparity {_name} {_example}"
        if isinstance(_code, typer.Typer):
            app.add_typer(_code, name=_name, epilog=_epilog)
        else:
            app.command(_name, cls=GroupedOptions if _name == "compare" else None, epilog=_epilog)(_code)
