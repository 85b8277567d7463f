"""`rnnparity check`."""

import functools
from typing import Annotated, Any

from typer import Argument, Option

from . import options as o


def check(
    model: Annotated[str, Argument(metavar="MODEL", help="model.py:net, or a file that can run, such as model.onnx.")],
    layout: o.Layout = None,
    data: o.Data = None,
    bind: o.Bind = None,
    state: o.State = None,
    step: Annotated[
        str, Option("--step", metavar="NAME", help="The method that takes one step, or none.", show_default=False)
    ] = "",
    allow: o.Allow = None,
    trust: o.Trust = False,
    cases: Annotated[
        int | None, Option("--cases", metavar="N", help="Cases for each property: 30, or fewer if they are costly.")
    ] = None,
    seed: o.Seed = 0,
    pin: o.Pins = None,
    timeout: o.Timeout = None,
    case: Annotated[str | None, Option("--case", metavar="CASE_ID", help="Run only this case from a report.")] = None,
    json: o.Json = None,
    html: o.Html = None,
    junit: o.Junit = None,
) -> None:
    """Find faults in one model, with no second one: it must agree with itself, however it is called."""
    from ...reports.check import check_lines
    from ...reports.outputs import ReportFiles
    from ..commands.check.run import run_check
    from ..settings import CHECK_CASES, Settings, case_options
    from .waiting import wait_for

    listed: dict[str, Any] = {"bind": bind, "state": state, "step": step, "allow": allow, "pins": pin}
    listed |= case_options(cases, CHECK_CASES)
    settings = Settings(seed=seed, layout=layout, timeout=timeout, case=case, data=data, trust=trust, **listed)
    files = ReportFiles(json, html, junit, inputs=(model, model.rpartition(":")[0], *settings.data_files))
    files.finish(*wait_for(functools.partial(run_check, model, settings), files, check_lines, settings.allow))
