"""`rnnparity compare` and `rnnparity replay`."""

import functools
from pathlib import Path
from typing import Annotated, Any

import typer

from . import options as o


def compare(
    a: o.SideA,
    b: o.SideB = "reference",
    cell: o.Cell = None,
    dtype: o.Dtype = None,
    cases: o.CasesByCost = None,
    only_data: o.OnlyData = False,
    budget: o.Budget = None,
    seed: o.Seed = 0,
    layout: o.Layout = None,
    form: o.Form = None,
    padding: o.Padding = None,
    pin: o.Pins = None,
    allow: o.Allow = None,
    strict: o.Strict = False,
    timeout: o.Timeout = None,
    corpus: o.Corpus = None,
    inputs: o.Inputs = None,
    assume: o.Assume = None,
    scope: o.Scope = None,
    data: o.Data = None,
    bind: o.Bind = None,
    state: o.State = None,
    hop: o.Hop = None,
    frame: o.Frame = None,
    trust: o.Trust = False,
    weights: o.Weights = None,
    python: o.Python = None,
    json: o.Json = None,
    html: o.Html = None,
    junit: o.Junit = None,
) -> None:
    """Say whether A and B are the same up to rounding, and if not, why."""
    chosen: dict[str, object] = {
        "cell": cell,
        "dtype": dtype,
        "cases": cases,
        "seed": seed,
        "layout": layout,
        "pins": pin,
    }
    chosen |= {"allow": allow, "strict": strict, "timeout": timeout, "only_data": only_data, "budget": budget}
    chosen |= {"scope": scope, "data": data, "bind": bind, "state": state, "trust": trust}
    chosen |= {"form": form, "padding": padding, "python": python, "weights": weights, "hop": hop, "frame": frame}
    _run(a, b, (json, html, junit), corpus=corpus, inputs=inputs, assume=assume, **chosen)


def replay(
    case_id: Annotated[str, typer.Argument(metavar="CASE_ID", help="From a report.")],
    a: o.SideA,
    b: o.SideB = "reference",
    layout: o.Layout = None,
    form: o.Form = None,
    padding: o.Padding = None,
    timeout: o.Timeout = None,
    inputs: o.Inputs = None,
    assume: o.Assume = None,
    scope: o.Scope = None,
    data: o.Data = None,
    bind: o.Bind = None,
    state: o.State = None,
    hop: o.Hop = None,
    frame: o.Frame = None,
    trust: o.Trust = False,
    weights: o.Weights = None,
    python: o.Python = None,
    json: o.Json = None,
    html: o.Html = None,
) -> None:
    """Run one case again."""
    chosen: dict[str, object] = {"scope": scope, "data": data, "bind": bind, "state": state, "trust": trust}
    chosen |= {"form": form, "padding": padding, "python": python, "weights": weights, "hop": hop, "frame": frame}
    _run(a, b, (json, html, None), case=case_id, layout=layout, timeout=timeout, inputs=inputs, assume=assume, **chosen)


def _run(a: str, b: str, paths: tuple[Path | None, Path | None, Path | None], **chosen: Any) -> None:
    from ...reports.outputs import ReportFiles
    from ...reports.terminal import comparison_lines
    from ..commands.compare.run import run_comparison
    from ..opening.naming import PRINTED
    from ..settings import Settings, case_options
    from .waiting import wait_for

    settings = Settings(**chosen | case_options(chosen.get("cases")))
    named = [side.removeprefix(PRINTED) for side in (a, b)]
    sides = [*named, *(side.rpartition(":")[0] for side in named)]
    files = ReportFiles(*paths, inputs=(*sides, settings.inputs, *settings.data_files))
    work = functools.partial(run_comparison, a, b, settings)
    files.finish(*wait_for(work, files, comparison_lines, settings.allow, tells_of_the_data=True))
