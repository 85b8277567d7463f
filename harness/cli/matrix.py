"""`rnnparity matrix`."""

import functools
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from . import options as o


def matrix(
    names: Annotated[list[str] | None, Argument(metavar="NAME…", help="Default: every side that can run.")] = None,
    cell: Annotated[list[str] | None, Option("--cell", metavar="C", help="Only this cell; may be repeated.")] = None,
    dtype: Annotated[list[str] | None, Option("--dtype", metavar="D", help="Default float32; may be repeated.")] = None,
    cases: Annotated[int | None, Option("--cases", metavar="N", help="Generated cases for each side and cell.")] = None,
    seed: Annotated[int | None, Option("--seed", metavar="S", help="The same seed gives the same result.")] = None,
    quick: Annotated[bool, Option("--quick", help="The fewest cases, and no other code paths.")] = False,
    layout: Annotated[str | None, Option("--layout", metavar="L", help="batch-major, for functions.")] = None,
    pin: o.Pins = None,
    allow: o.Allow = None,
    strict: o.Strict = False,
    timeout: o.Timeout = None,
    baseline: Annotated[Path | None, Option("--baseline", metavar="F", help="Known discrepancies.")] = None,
    update: Annotated[bool, Option("--update-baseline", help="Write what is found into the baseline.")] = False,
    corpus: o.Corpus = None,
    jobs: Annotated[int | None, Option("--jobs", metavar="N", help="Sides to run at once.")] = None,
    scheduler: Annotated[str | None, Option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster.")] = None,
    config: Annotated[Path | None, Option("--config", metavar="F", help="Default: nearest pyproject.toml.")] = None,
    json: o.Json = None,
    html: o.Html = None,
    junit: o.Junit = None,
) -> None:
    """Run every side and code path against the reference, for each cell."""
    import msgspec

    from ...cases.space import parse_pins
    from ...reports.matrix import matrix_lines
    from ...reports.outputs import ReportFiles
    from ..commands.matrix.config import Config, find_config, read_config
    from ..commands.matrix.run import run_matrix
    from .waiting import wait_for

    path = config or find_config()
    stored = read_config(path, required=config is not None) if path else Config()
    given: dict[str, Any] = {"sides": names, "cells": cell, "dtypes": dtype, "cases": cases, "seed": seed, "jobs": jobs}
    given |= {"layout": layout, "allow": allow, "strict": strict or None, "timeout": timeout}
    given |= {"baseline": baseline and str(baseline), "corpus": corpus and str(corpus.absolute())}
    given["pin"] = {**stored.pin, **parse_pins(pin or [])}
    chosen = msgspec.structs.replace(
        stored, **{name: value for name, value in given.items() if value not in (None, [])}
    )
    files = ReportFiles(json, html, junit, (chosen.baseline, path))
    work = functools.partial(
        run_matrix, chosen, path.parent if path and not names else Path(), quick, update, scheduler
    )
    files.finish(*wait_for(work, files, matrix_lines))
