"""`rnnparity record`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from . import options as o


def record(
    side: Annotated[str, Argument(metavar="SIDE", help="model.py:net, a model file, a cell, or a name from `list`.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The .npz file to write.")],
    data: o.Data = None,
    cases: Annotated[int, Option("--cases", metavar="N", help="Generated cases, beside those of the data.")] = 30,
    seed: o.Seed = 0,
    layout: o.Layout = None,
    bind: o.Bind = None,
    state: o.State = None,
    hop: o.Hop = None,
    frame: o.Frame = None,
    pin: o.Pins = None,
    cell: o.Cell = None,
    dtype: o.Dtype = None,
    trust: o.Trust = False,
    timeout: o.Timeout = None,
    force: o.Force = False,
) -> None:
    """Store what a side computes. The file is then a side itself, and needs no framework."""
    from ...reports.terminal import show
    from ..commands.record import record as write
    from ..settings import Settings
    from .progress import progress_bar

    chosen: dict[str, Any] = {"data": data, "bind": bind, "state": state, "pins": pin, "hop": hop, "frame": frame}
    settings = Settings(cell, dtype, cases, seed, layout, trust=trust, timeout=timeout, **chosen)
    with progress_bar() as progress:
        recorded = write(side, out, settings, force, progress)
    show([[str(recorded)]])
