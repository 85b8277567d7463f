"""`rnnparity compare` and `rnnparity replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from . import options as o
from .progress import make_room, progress_bar

if TYPE_CHECKING:
    from ...reports.result import Comparison


def compare(
    a: o.SideA,
    b: o.SideB = "reference",
    cell: o.Cell = None,
    dtype: o.Dtype = None,
    cases: o.Cases = 100,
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
    chosen |= {"allow": allow, "strict": strict, "timeout": timeout}
    chosen |= {"scope": scope, "data": data, "bind": bind, "state": state, "trust": trust}
    chosen |= {"form": form, "padding": padding, "python": python, "weights": weights}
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
    trust: o.Trust = False,
    weights: o.Weights = None,
    python: o.Python = None,
    json: o.Json = None,
    html: o.Html = None,
) -> None:
    """Run one case again."""
    chosen: dict[str, object] = {"scope": scope, "data": data, "bind": bind, "state": state, "trust": trust}
    chosen |= {"form": form, "padding": padding, "python": python, "weights": weights}
    _run(a, b, (json, html, None), case=case_id, layout=layout, timeout=timeout, inputs=inputs, assume=assume, **chosen)


def _run(a: str, b: str, paths: tuple[Path | None, Path | None, Path | None], **chosen: Any) -> None:
    from ...reports.outputs import ReportFiles
    from ...reports.terminal import Line, comparison_lines, show
    from ..pipeline import run_comparison
    from ..running.so_far import SoFar
    from ..settings import Settings

    settings = Settings(**chosen)
    files = ReportFiles(
        *paths, inputs=(a, b, a.rpartition(":")[0], b.rpartition(":")[0], settings.inputs, *settings.data_files)
    )
    early: list[Line] = []

    def tell_at_once(record: "Comparison") -> None:
        """The search for causes runs whole models many times more."""
        if record.scope == "whole":
            early.append(next(comparison_lines(record)))
            make_room()
            show(early)

    def lines(record: "Comparison") -> list[Line]:
        first, *rest = comparison_lines(record)
        return rest if first in early else [first, *rest]

    so_far = SoFar(tell_at_once, may_be_allowed=bool(settings.allow))
    try:
        with progress_bar() as progress:
            result = run_comparison(a, b, settings, progress, so_far)
    except KeyboardInterrupt:
        if (known := so_far.record()) is not None:
            files.write(known)
            show(lines(known))
        raise
    files.finish(result, lines(result))
