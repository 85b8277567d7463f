"""`rnnparity inspect`, `convert` and `repair`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from . import options as o
from .progress import progress_bar

ModelFile = Annotated[str, Argument(metavar="MODEL", help="A model file, or FILE:LAYER,LAYER for some of its layers.")]


def _quieten_tensorflow() -> None:
    """It announces oneDNN on import whatever its log level, and these commands import it in this process."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def inspect(model: ModelFile, assume: o.Assume = None, json: o.Json = None) -> None:
    """Show a model file's inputs, outputs, state and recurrent layers, and what had to be assumed of them."""
    from ...cases.errors import UsageError
    from ...reports.inspection import inspection_lines
    from ...reports.outputs import ReportFiles
    from ...reports.terminal import show
    from ..commands.inspect import inspect_model

    if json and json.resolve() == Path(model).resolve():
        raise UsageError(f"--json {json} would overwrite the model. Give the report a name of its own.")
    _quieten_tensorflow()
    files = ReportFiles(json)
    with progress_bar(f"reading {model}"):
        record = inspect_model(model, assume or ())
    files.write(record)
    show(inspection_lines(record))


def convert(
    model: ModelFile,
    out: Annotated[Path, Argument(metavar="OUT", help="Its extension gives the format, unless --to does.")],
    to: Annotated[str | None, Option("--to", metavar="FORMAT", help="torch, keras, onnx, npz or cudnn.")] = None,
    assume: o.Assume = None,
    force: o.Force = False,
    with_state: Annotated[bool, Option("--with-state", help="ONNX: take the state as inputs, to stream.")] = False,
    with_lengths: Annotated[bool, Option("--with-lengths", help="ONNX: take the lengths of a padded batch.")] = False,
) -> None:
    """Write a model's recurrent layers in another format, and verify the result there."""
    from ...reports.terminal import show
    from ..commands.convert import convert_model

    _quieten_tensorflow()
    inputs = [name for name, wanted in (("state", with_state), ("lengths", with_lengths)) if wanted]
    with progress_bar(f"writing and verifying {out}"):
        done, *details = convert_model(model, out, to, assume or (), force, inputs)
    show([[("Done", "bold green"), f"  {done}"], *([f"  {line}"] for line in details)])


def repair(
    a: Annotated[str, Argument(metavar="A", help="The original: a model file, or model.py:net.")],
    b: Annotated[str, Argument(metavar="B", help="The file to mend: ONNX, torch, safetensors, Keras or npz.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The mended file, in B's format.")],
    assume: o.Assume = None,
    allow: o.Allow = None,
    data: o.Data = None,
    layout: o.Layout = None,
    bind: o.Bind = None,
    state: o.State = None,
    trust: o.Trust = False,
    force: o.Force = False,
) -> None:
    """Write B with the causes of its difference from A undone, and compare the result with A."""
    from ...implementations.layers.mending import NoEdit
    from ...reports.terminal import STYLES, show
    from ..commands.repair import repair_file
    from ..settings import Settings

    _quieten_tensorflow()
    listed: dict[str, Any] = {"assume": assume, "allow": allow, "bind": bind, "state": state}
    try:
        with progress_bar() as progress:
            done, *details = repair_file(
                a, b, out, Settings(layout=layout, data=data, trust=trust, **listed), force, progress
            )
    except NoEdit as reason:
        show([[("Not repaired", STYLES["different"]), f"  {out} was not written."], [f"  {reason}"]])
        raise SystemExit(1) from None
    show([[("Done", "bold green"), f"  {done}"], *([f"  {line}"] for line in details)])
