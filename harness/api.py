"""`compare`, `check`, `compare_training`, `impact` and `record`, and the assertions made of them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..cases.errors import Unavailable, UsageError
from ..reports.check import Check, check_lines
from ..reports.impact.summary import Study, study_lines
from ..reports.result import Comparison
from ..reports.terminal import Line, comparison_lines, plain
from ..reports.training import Training, training_lines
from . import pytest_plugin
from .commands.compare.run import run_comparison
from .settings import CHECK_CASES, Settings, case_options

_RECORDED_CASES = 30


def compare(
    a: object,
    b: object = "reference",
    *,
    cell: str | None = None,
    dtype: str | None = None,
    cases: int | None = None,
    seed: int | None = None,
    layout: str | None = None,
    pin: Mapping[str, object] | Iterable[str] = (),
    allow: Iterable[str] = (),
    strict: bool = False,
    timeout: float | None = None,
    only_data: bool = False,
    budget: float | None = None,
    corpus: str | os.PathLike[str] | None = None,
    case: str | None = None,
    inputs: str | os.PathLike[str] | None = None,
    assume: Iterable[str] = (),
    scope: str | None = None,
    data: object = None,
    bind: Mapping[str, str] | Iterable[str] = (),
    state: Mapping[str, str] | Iterable[str] = (),
    hop: int | None = None,
    frame: int | None = None,
    trust: bool = False,
    weights: str | None = None,
    form: str | None = None,
    padding: str | None = None,
    python: Mapping[str, str | os.PathLike[str]] | Iterable[str] = (),
) -> Comparison:
    """Whether two implementations are the same up to rounding, and if not, why.

    A side is a name, "file.py:name", a function, a class or an instance of it, a model file, or a live model or layer.
    The keywords are the options of `rnnparity compare`; `case` replays one case id.
    The result's attributes are the keys of the JSON report.
    Raises `UsageError` for bad input. A side that cannot run gives the verdict "error".
    """
    given: dict[str, Any] = {"cases": cases, "seed": seed, "pins": pin, "allow": allow, "assume": assume}
    given |= {"scope": scope, "data": data, "bind": bind, "state": state, "trust": trust}
    given |= {"form": form, "padding": padding, "python": python, "weights": weights, "hop": hop, "frame": frame}
    given |= {name: Path(path) for name, path in (("corpus", corpus), ("inputs", inputs)) if path is not None}
    given |= {"only_data": only_data, "budget": budget}
    given = {**pytest_plugin.defaults, **{name: value for name, value in given.items() if value is not None}}
    given |= case_options(given.get("cases"))
    settings = Settings(cell, dtype, layout=layout, strict=strict, timeout=timeout, case=case, **given)
    a, b = (os.fspath(side) if isinstance(side, os.PathLike) else side for side in (a, b))
    return run_comparison(a, b, settings)


def assert_equivalent(a: object, b: object = "reference", **options: Any) -> Comparison:
    """`compare`, raising `AssertionError` with the causes and the replay command unless the sides are equivalent."""
    __tracebackhide__ = True
    pytest_plugin.record_if_asked(a, b, options, record)
    result = compare(a, b, **options)
    _insist(result, comparison_lines(result))
    return result


def record(
    side: object,
    path: str | os.PathLike[str],
    *,
    data: object = None,
    cases: int = _RECORDED_CASES,
    seed: int = 0,
    layout: str | None = None,
    bind: Mapping[str, str] | Iterable[str] = (),
    state: Mapping[str, str] | Iterable[str] = (),
    hop: int | None = None,
    frame: int | None = None,
    pin: Mapping[str, object] | Iterable[str] = (),
    cell: str | None = None,
    dtype: str | None = None,
    trust: bool = False,
    timeout: float | None = None,
    force: bool = False,
) -> Path:
    """Store what a side computes, and return the path. That is then a side for `compare` and `impact`.

    The keywords are the options of `rnnparity record`. Raises `UsageError` for bad input, or if the side cannot run.
    """
    from .commands.record import record as write

    given: dict[str, Any] = {"data": data, "bind": bind, "state": state, "pins": pin, "hop": hop, "frame": frame}
    settings = Settings(cell, dtype, cases, seed, layout, trust=trust, timeout=timeout, **given)
    try:
        return write(os.fspath(side) if isinstance(side, os.PathLike) else side, Path(path), settings, force).path
    except Unavailable as error:
        raise UsageError(str(error)) from None


def check(
    model: object,
    *,
    layout: str | None = None,
    data: object = None,
    bind: Mapping[str, str] | Iterable[str] = (),
    state: Mapping[str, str] | Iterable[str] = (),
    step: str = "",
    allow: Iterable[str] = (),
    trust: bool = False,
    cases: int | None = None,
    seed: int | None = None,
    pin: Mapping[str, object] | Iterable[str] = (),
    timeout: float | None = None,
    case: str | None = None,
) -> Check:
    """Whether one model agrees with itself, however it is called. The result is true if it does.

    The model is a live one, a function on arrays, "model.py:net" or a file. It runs in the mode that it is in.
    The keywords are the options of `rnnparity check`.
    """
    from .commands.check.run import run_check

    given: dict[str, Any] = {"cases": cases, "seed": seed, "pins": pin, "allow": allow}
    given |= {"bind": bind, "state": state, "step": step}
    defaults = {**pytest_plugin.defaults, "corpus": None}
    given = {**defaults, **{name: value for name, value in given.items() if value is not None}}
    given |= case_options(given.get("cases"), CHECK_CASES)
    settings = Settings(layout=layout, data=data, trust=trust, timeout=timeout, case=case, **given)
    return run_check(os.fspath(model) if isinstance(model, os.PathLike) else model, settings)


def assert_consistent(model: object, **options: Any) -> Check:
    """`check`, raising `AssertionError` with the causes unless everything holds."""
    __tracebackhide__ = True
    result = check(model, **options)
    _insist(result, check_lines(result))
    return result


def compare_training(
    a: object,
    b: object,
    *,
    steps: int | str | None = None,
    data: object = None,
    allow: Iterable[str] = (),
    timeout: float | None = None,
    trust: bool = False,
    python: Mapping[str, str | os.PathLike[str]] | Iterable[str] = (),
) -> Training:
    """Whether the port B trains as its original A does, and if not, why. The result is true if it does.

    A side is a script, as "train.py" or "train.py --lr 0.1"; a compiled Keras model; or `(model, loss, optimizer)`.
    The last two need `data`, and are left as they were. The keywords are the options of `rnnparity training`.
    """
    from .commands.training.run import run_training

    given: dict[str, Any] = {"allow": allow, "python": python}
    a, b = (os.fspath(side) if isinstance(side, os.PathLike) else side for side in (a, b))
    return run_training(a, b, Settings(data=data, timeout=timeout, trust=trust, **given), steps)


def assert_trains_alike(a: object, b: object, **options: Any) -> Training:
    """`compare_training`, raising `AssertionError` with the causes unless every stage was compared and agrees."""
    __tracebackhide__ = True
    result = compare_training(a, b, **options)
    _insist(result, training_lines(result))
    return result


def impact(
    a: object,
    b: object,
    *,
    data: object = None,
    max_drop: float | None = None,
    max_flipped: float | None = None,
    min_cosine: float | None = None,
    min_snr: float | None = None,
    metric: str | None = None,
    output: str | None = None,
    first_class: int | None = None,
    ignore: Iterable[float | str] | float | str = (),
    cell: str | None = None,
    dtype: str | None = None,
    updates: int | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    layout: str | None = None,
    padding: str | None = None,
    pin: Mapping[str, object] | Iterable[str] = (),
    timeout: float | None = None,
    bind: Mapping[str, str] | Iterable[str] = (),
    state: Mapping[str, str] | Iterable[str] = (),
    hop: int | None = None,
    frame: int | None = None,
    trust: bool = False,
) -> Study:
    """Measure what replacing A with B costs. The result is true only if limits were given, and all are met.

    The sides are two whole models, live or named as for `compare`; or two cells; or two training scripts.
    The keywords are the options of `rnnparity impact`, and the result's attributes are the keys of its JSON report.
    """
    from .commands.impact.metrics.task import Asked, ignored_labels
    from .commands.impact.models.limits import Limits
    from .commands.impact.run import Options, run_impact

    if isinstance(ignore, str) or not isinstance(ignore, Iterable):
        ignore = [ignore]
    asked = Asked(metric, output, first_class, ignored_labels([str(label) for label in ignore]))
    options = Options(asked, Limits(max_drop, max_flipped, min_cosine, min_snr), updates, seeds)
    given: dict[str, Any] = {"pins": pin, "bind": bind, "state": state, "hop": hop, "frame": frame}
    given["seed"] = pytest_plugin.defaults.get("seed", 0) if seed is None else seed
    settings = Settings(cell, dtype, layout=layout, padding=padding, data=data, timeout=timeout, trust=trust, **given)
    a, b = (os.fspath(side) if isinstance(side, os.PathLike) else side for side in (a, b))
    return run_impact(a, b, settings, options)


def assert_no_worse(a: object, b: object, **options: Any) -> Study:
    """`impact`, raising `AssertionError` with the worst examples unless B meets every limit."""
    __tracebackhide__ = True
    if all(options.get(limit) is None for limit in ("max_drop", "max_flipped", "min_cosine", "min_snr")):
        raise UsageError("assert_no_worse needs a limit. Add max_drop=, max_flipped=, min_cosine= or min_snr=.")
    result = impact(a, b, **options)
    _insist(result, study_lines(result))  # type: ignore[arg-type]
    return result


def _insist(result: Comparison, lines: Iterable[Line]) -> None:
    __tracebackhide__ = True
    report = pytest_plugin.keep_report(result)
    if not result:
        raise AssertionError(plain(lines) + (f"\n  Report: {report}" if report else ""))
