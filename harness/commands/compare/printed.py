"""A model against `outputs:FILE`, which holds what something else computed for the user's data."""

import functools
import itertools
import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from ....cases.dtypes import Array
from ....cases.errors import UsageError
from ....implementations.data.logs.reading import Unclear
from ....implementations.programs.calling import Request
from ....implementations.programs.program import Description
from ....reports.devices import ELSEWHERE
from ....reports.result import Comparison
from ...binding.binding import Binding, bind
from ...binding.printed import PrintedOutputs
from ...binding.probe import Obstacle
from ...examining.examination import Progress
from ...examining.recorded import Recorded, examine_recorded
from ...judging.ledger import question
from ...judging.verdict import summarise, with_open_row
from ...opening.kinds import can_run_whole, open_one
from ...opening.naming import PRINTED, is_printed
from ...opening.side import Side
from ...opening.workers.runner import InProcess, NotRecorded
from ...settings import Settings

_NARROW = "reduced-precision"
_NOT_FOR_A_FILE = ("weights", "case", "inputs", "corpus", "assume", "cell", "dtype")


@dataclass(frozen=True)
class _Elsewhere:
    """The adapter of a side that ran elsewhere, and can be asked nothing."""

    description: Description

    def run(self, request: Request) -> object:
        raise NotRecorded

    def about(self) -> dict[str, str]:
        return {"device": ELSEWHERE}


def compare_with_printed(a: object, b: object, settings: Settings, opened: ExitStack, progress: Progress) -> Comparison:
    """The file is B, wherever the user has put it."""
    model, spec = (b, str(a)) if is_printed(a) else (a, str(b))
    path, choice = _taken_apart(spec)
    if is_printed(model):
        raise UsageError(f"Two {PRINTED} files cannot be compared: only a model shows how far rounding moves them.")
    if settings.data is None:
        raise UsageError(f"{spec} holds outputs, and nothing says for which inputs. Add --data FILE.")
    refuse_options(settings, spec)
    binding = bound_alone(model, settings, opened)
    side, calling = binding.trial.sides[0], binding.trial.callings[0]
    other = Side(spec, InProcess(_Elsewhere(replace(side.description, weight_bytes=0))), {}, spec)  # type: ignore[arg-type]
    infos = [side.info(), other.info()]
    with threadpool_limits(1), np.errstate(all="ignore"):
        try:
            printed = PrintedOutputs(binding, path, choice)
        except Unclear as unclear:
            return with_open_row(summarise(infos, [], settings.seed, []), question(str(unclear)))
        trial = replace(
            binding.trial,
            name="your data",
            sides=(side, other),
            callings=(calling, calling),
            notes=(*printed.notes(), *binding.trial.notes),
        )
        recorded = Recorded(trial, printed.pieces, 0, functools.partial(_save_deciding, path))
        section = examine_recorded(recorded, settings, progress)
        precision = side.description.precision
        if precision and section.verdict == "different" and {cause.id for cause in section.causes} <= {_NARROW}:
            # Kernels for a narrow type may agree to the last bit, and need not.
            note = f"They are not the same to the last digit, so both were judged as {precision}."
            coarse = replace(trial.judging(precision=precision), notes=(*trial.notes, note))
            section = examine_recorded(replace(recorded, trial=coarse), settings, progress)
    return structs.replace(summarise(infos, [section], settings.seed, []), scope="whole", binding=binding.links)


def refuse_options(settings: Settings, spec: str) -> None:
    given = [name for name in _NOT_FOR_A_FILE if getattr(settings, name)] + ["scope"] * (settings.scope == "layers")
    if given:
        raise UsageError(f"--{given[0]} cannot be used with {spec}, which holds only what a whole model gave. Drop it.")


def open_whole(model: object, settings: Settings, opened: ExitStack) -> Side:
    if not can_run_whole(model, with_data=True):
        raise UsageError(f"{model} is no whole model that can run. Name one, such as model.py:net or model.onnx.")
    started = open_one(model, settings, opened)
    if started.side is None:
        raise UsageError(started.why_not_whole)
    return started.side


def bound_alone(model: object, settings: Settings, opened: ExitStack) -> Binding:
    binding = bind([open_whole(model, settings.for_side(0), opened)], settings)
    if isinstance(binding, Obstacle):
        raise UsageError(binding.reason)
    return binding


def _taken_apart(spec: str) -> tuple[Path, str]:
    """outputs:FILE:CHOICE, of which the choice may be left out."""
    text, choice = os.path.expanduser(spec.removeprefix(PRINTED)), ""
    if not os.path.exists(text) and os.path.isfile(text.rpartition(":")[0]):
        text, _, choice = text.rpartition(":")
    if not os.path.isfile(text):
        raise UsageError(f"There is no file {text!r}. Write {PRINTED}FILE; its path is relative to {Path.cwd()}.")
    return Path(text), choice


def _save_deciding(printed: Path, values: Array) -> str:
    """Beside the file of outputs. No other file is overwritten."""
    for number in itertools.count(1):
        path = printed.with_name(f"{printed.stem}-deciding{f'-{number}' * (number > 1)}.npy")
        try:
            with path.open("xb") as file:
                np.save(file, values.astype(np.float32) if values.dtype.kind == "f" else values)
        except FileExistsError:
            continue
        except OSError as error:
            return f"An input that tells them apart could not be written to {path}: {error.strerror}."
        break
    return f"To tell them apart, run the device on {path}, and compare again with that as --data."
