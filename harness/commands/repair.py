"""`repair`: edit a copy of B where its layers depart from A's, compare the copy with A, and only then keep it."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...cases.errors import Unavailable, UsageError
from ...implementations.adapter import load
from ...implementations.frameworks.record import ON_CPU, Format
from ...implementations.layers.mending import Mend, NoEdit
from ...implementations.layers.tensors import NoLayers
from ...implementations.loading.reading import locate, split_selection
from ...implementations.registry import FORMATS
from ...reports.files import check_replaceable, replacing
from ...reports.result import Cause, Comparison
from ...reports.words import counted, place
from ..examining.examination import Progress, silent
from ..opening.detection import is_model
from ..opening.opening import FRAMEWORK_TIMEOUT
from ..opening.workers.worker import Worker
from ..settings import Settings
from .compare.mending import mends_of
from .compare.routes import plan_programs
from .compare.run import carry_out, run_comparison

_LAYER_CASES = 30


class _NothingToMend(Exception):
    pass


@dataclass(frozen=True)
class Repair:
    causes: list[Cause]  # that were undone
    mends: list[Mend]
    comparison: Comparison  # of A with the result


def repair_file(
    a: str, b: str, out: Path, settings: Settings, force: bool = False, progress: Progress = silent
) -> list[str]:
    """What was done, line by line. Raises `NoEdit` where B cannot be made to match A."""
    _check_output(a, b, out, force)
    try:
        with replacing(out, like=_editable(b)[0]) as draft:
            repair = mended_copy(a, b, draft, settings, progress)
            if not repair.mends:
                raise _NothingToMend
            progress("loading the result", 0, 0)
            _check_loads(b, draft, settings)
            check_replaceable(out, force)
    except _NothingToMend:
        return [f"{b} already matches {a}, so nothing was written.", *_verification(repair.comparison, a)]
    undone = ", ".join(dict.fromkeys(cause.id for cause in repair.causes))
    edits = [f"{mend.before.name}: {', '.join(_changes(mend))}" for mend in repair.mends]
    return [f"{out} is {b} with {undone} undone.", *edits, *_verification(repair.comparison, a)]


def mended_copy(a: str, b: str, draft: Path, settings: Settings, progress: Progress = silent) -> Repair:
    """Writes `draft`, unless B already matches A."""
    path, format = _editable(b)
    causes, mends = _diagnosed(a, b, settings, progress)
    result = b
    if mends:
        load(format.edit)(path, draft, mends)
        result = b.replace(str(path), str(draft), 1) if b.startswith(str(path)) else str(draft)
        settings = replace(settings, assume=tuple(one.replace(f"{path}:", f"{draft}:") for one in settings.assume))
    comparison = run_comparison(a, result, settings, progress)
    if comparison.error:
        raise Unavailable(comparison.error.replace(result, b))
    if not comparison.equivalent:
        undone = ", ".join(dict.fromkeys(cause.id for cause in causes))
        head = f"With {undone} undone, {b} still does not match {a}." if mends else "The recurrent layers agree."
        raise NoEdit(f"{head} {_remaining(comparison)}".replace(result, b))
    return Repair(causes, mends, comparison)


def _check_loads(b: str, draft: Path, settings: Settings) -> None:
    """Whoever could load B must be able to load the result. B itself may need its owner's classes."""
    path, format = _editable(b)
    failure = format.loader and _failure_to_load(format, draft, settings)
    if failure and not _failure_to_load(format, path, settings):
        raise NoEdit(f"The mended copy of {b} matches, but its framework does not load it. {failure}")


def _failure_to_load(format: Format, path: Path, settings: Settings) -> str:
    options = {"loader": format.loader, "path": path, "trust": settings.trust}
    with closing(Worker(".loading.ordinary:Loaded", options, ON_CPU, FRAMEWORK_TIMEOUT)) as worker:
        try:
            worker.introduction()
        except Unavailable as error:
            return str(error)
    return ""


def _editable(b: str) -> tuple[Path, Format]:
    formats = ", ".join(format.name for format in FORMATS if format.edit)
    if not is_model(b):
        raise UsageError(f"{b} is code, and repair edits files: {formats}. `rnnparity compare` gives the fix in words.")
    try:
        path, format = locate(split_selection(b)[0])
    except OSError as error:
        raise UsageError(f"Cannot read {b}: {error.strerror}. Check the path.") from None
    if not format.edit:
        raise NoEdit(f"{b} is a {format.name} file, and repair edits {formats}. Mend what it was exported from.")
    return path, format


def _check_output(a: str, b: str, out: Path, force: bool) -> None:
    original, source = (split_selection(spec)[0] for spec in (a, b))
    if out.exists() and original.exists() and out.samefile(original):
        raise UsageError(f"{out} is the original. Choose another name.")
    if source.is_file() and out.suffix.lower() != source.suffix.lower():
        raise UsageError(f"{out} would hold a file like {source}. End its name with {source.suffix or 'no extension'}.")
    check_replaceable(out, force)


def _diagnosed(a: str, b: str, settings: Settings, progress: Progress) -> tuple[list[Cause], list[Mend]]:
    layers = replace(settings, scope="layers", cases=_LAYER_CASES, layout=None, data=None, bind=(), state=(), pins={})
    with ExitStack() as opened:
        try:
            plan = plan_programs((a, b), layers, opened)
        except NoLayers as error:
            raise NoEdit(f"Only recurrent layers are edited. {error}") from None
        if not plan.pairs:
            raise UsageError(f"{a} holds no recurrent layer for {b} to follow. Name the trained model.")
        result = carry_out(plan, layers, progress)
    if any(section.unexplained or section.faults for section in result.sections) or any(
        cause.id == "different-weights" for cause in result.causes
    ):
        raise NoEdit(f"No convention maps the layers of {b} onto those of {a}. {_remaining(result)}")
    return result.causes, mends_of(plan, result)


def _changes(mend: Mend) -> list[str]:
    words = {"w_ih": "input weights", "w_hh": "recurrent weights", "w_hr": "projection", "b_ih": "bias", "b_hh": "bias"}
    arrays = [
        f"new {words[name]}"
        for old, new in zip(mend.before.weights, mend.after.weights)
        for name, array in new.arrays().items()
        if not np.array_equal(array, getattr(old, name))
    ]
    return [*dict.fromkeys(arrays), *(f"{key}={value}" for key, value in mend.settings().items())]


def _remaining(result: Comparison) -> str:
    sentences = [f"{cause.id}: {cause.side} {cause.summary}. Fix: {cause.fix}." for cause in result.causes]
    sentences += [place(result.location)] if result.location and not result.causes else []
    return " ".join(
        [*dict.fromkeys(sentences), f"The verdict is {result.verdict}; `rnnparity compare` has the details."]
    )


def _verification(result: Comparison, a: str) -> Sequence[str]:
    what = "as whole models" if result.scope == "whole" else "in its recurrent layers"
    agreed = counted(sum(section.agreed for section in result.sections), "case")
    return [
        f"Verified: equivalent to {a} {what}; {agreed} agree.",
        *filter(None, [result.partial if result.fell_back else ""]),
    ]
