"""`check`: bind the model, find the axis that it recurs along, and examine each property in turn."""

import functools
from contextlib import nullcontext
from dataclasses import astuple, replace

from msgspec import structs

from ....cases.case import MODEL
from ....cases.errors import Unavailable, UsageError
from ....cases.traps import find_case
from ....implementations.loading import live
from ....implementations.names import hint
from ....reports.check import Check, Property
from ....reports.result import FORMAT, Cause, Row, Section, SideInfo
from ...binding.binding import Binding, bind
from ...binding.probe import Obstacle
from ...examining.examination import Progress, examine, silent
from ...examining.so_far import SoFar
from ...explaining.models import symptoms
from ...judging.ledger import question
from ...judging.verdict import reclassified, summarise, with_causes, with_open_row, with_rows
from ...opening.detection import is_model
from ...opening.kinds import can_run_whole
from ...opening.programs import open_program
from ...opening.side import Side
from ...running.models.properties import against_itself, holds
from ...running.models.trial import ModelTrial
from ...settings import Settings
from ..compare.each_device import on_each_device
from ..compare.plan import whole_replay_line
from .properties import PROPERTIES, Subject
from .sizes import baked_sizes, free_axes

_LARGEST_BATCH = 33  # some properties cost a call for each row
_QUESTION = (
    "Is axis 0 of your data its steps or its batch? If it is the batch, as a DataLoader gives it, the recurrence runs "
    "across your examples. Say which with --layout batch-major or --layout time-major."
)


def run_check(spec: object, settings: Settings, progress: Progress = silent, so_far: SoFar | None = None) -> Check:
    """Raises `UsageError`. A model that cannot run gives the verdict `error`."""
    return on_each_device([spec], settings, so_far, functools.partial(_check, spec, progress))


def _check(spec: object, progress: Progress, settings: Settings, so_far: SoFar) -> Check:
    name = spec if isinstance(spec, str) else spec.label if isinstance(spec, Side) else live.label_of(spec)
    if not can_run_whole(spec, settings.data is not None):
        raise _not_a_model(spec, name)
    try:
        progress("reading", 0, 0)
        with nullcontext(spec) if isinstance(spec, Side) else open_program(spec, settings, inference=False) as side:
            # Keras has no other layout.
            layout = settings.layout or ("batch-major" if side.description.framework == "Keras" else None)
            binding = bind([side], replace(settings, layout=layout))
            if isinstance(binding, Obstacle):
                raise UsageError(f"{name} cannot be checked. {binding.reason}")
            return _checked(binding.trial.sides[0], binding, settings, progress, so_far)
    except Unavailable as error:
        return Check(format=FORMAT, verdict="error", sides=[SideInfo(name=name)], error=str(error))


def _not_a_model(spec: object, name: str) -> UsageError:
    if isinstance(spec, str) and is_model(spec):
        from ....implementations.loading.reading import read_model

        read_model(spec)  # names the fault of a file that is missing or damaged
        return UsageError(
            f"{name} holds only weights. Load them into the model in a function, and name that: model.py:net."
        )
    return UsageError(
        f"{name} is not a whole model. To hold a cell against the equations, use `rnnparity compare`. For a class, "
        "build the model in a function and name that; for a function of several arrays, add --data."
    )


def _checked(side: Side, binding: Binding, settings: Settings, progress: Progress, so_far: SoFar) -> Check:
    trial = binding.trial
    largest = {**trial.limits.largest, "batch": min(trial.limits.largest.get("batch", _LARGEST_BATCH), _LARGEST_BATCH)}
    trial = replace(trial.limited(largest=largest), notes=(), has_controls=False)
    free = [name for name in free_axes(trial) if name not in settings.pins]
    baked = baked_sizes(trial, free)
    trial = replace(trial.pinned(**baked), replay=whole_replay_line([side], settings))
    axis = _recurrence_axis(trial, binding)
    asks = axis == 0 and not binding.arrangement.layout_told and None not in astuple(binding.arrangement.layout)

    sections: list[Section] = []
    untested: dict[str, str] = {}  # why, by property
    obstacle, info = "its layout is not known" if asks else "", side.info()
    padded = any(hint(name) == "lengths" for name in binding.unused)

    def record(done: list[Section]) -> Check:
        result = summarise([info], done, settings.seed, list(binding.trial.notes))
        result = structs.replace(result, scope="whole", binding=binding.links)
        if asks:
            result = with_open_row(result, question(_QUESTION))
        properties = [_property(name, done, untested.get(name, "not reached")) for name in PROPERTIES]
        asked = _QUESTION if asks else ""
        return Check(**structs.asdict(result), properties=properties, recurs_along=axis, question=asked)

    so_far.sum_up = lambda known: record(known) if known else None
    for name, test_of in PROPERTIES.items():
        # The first two do not depend on the layout.
        skipped = obstacle if not (asks and name in ("repeatable", "stateless") and not _faulty(sections)) else ""
        test = skipped or test_of(Subject(replace(trial, name=name), free, baked, padded, settings.step))
        if isinstance(test, str):
            untested[name] = test
            continue
        section = _examined(name, test, settings, progress, so_far)
        for cause in section.causes:
            if (granted := _granted(trial, cause, cause.id in settings.allow)) is None:
                obstacle = f"{cause.id} would hide the answer"
            trial = granted or trial
        sections.append(_with_allowed(section, settings))
        so_far.concluded(sections[-1])
        so_far.tell_if_different()
    return record(sections)


def _property(name: str, sections: list[Section], why_not: str) -> Property:
    verdict = next((section.verdict for section in sections if section.name == name), None)
    if verdict is None:
        return Property(name=name, holds=None, reason=why_not)
    return Property(name=name, holds={"equivalent": True, "different": False}.get(verdict))


def _faulty(sections: list[Section]) -> bool:
    return any(section.causes for section in sections)


def _recurrence_axis(trial: ModelTrial, binding: Binding) -> int | None:
    """Of the main input. Nothing if the model varies by itself, or mixes its rows in some other way."""
    if not holds(against_itself(trial, 0, "plain")):
        return None
    rows = against_itself(trial, 0, "rows").judging(precision=trial.precision_of(0))
    if trial.space.pins.get("batch") != 1 and holds(rows) is False:
        return binding.arrangement.layout.batch if symptoms.recurs_across_rows(trial, 0) else None
    return binding.arrangement.layout.time if symptoms.order_matters(trial, 0) else None


def _examined(
    name: str, test: list[ModelTrial] | Cause | Row, settings: Settings, progress: Progress, so_far: SoFar
) -> Section:
    """The first of the trials that does not hold, or else the last."""
    if isinstance(test, Cause):
        return with_causes(Section(name=name, cell=MODEL, dtype="", verdict="inconclusive"), [test])
    if isinstance(test, Row):
        return with_rows(Section(name=name, cell=MODEL, dtype="", verdict="inconclusive"), test)
    for trial in test:
        section = _one(trial, settings, progress, so_far)
        if section.verdict != "equivalent":
            break
    return section


def _one(trial: ModelTrial, settings: Settings, progress: Progress, so_far: SoFar) -> Section:
    if settings.case:
        trial = replace(trial, cases=(trial.adapted(trial.space.fit(find_case(settings.case))),), explains=False)
    (section,) = examine([trial], settings, progress, so_far=so_far)
    if [cause.id for cause in section.causes] == ["reduced-precision"] and "reduced-precision" in settings.allow:
        (beneath,) = examine([trial.judging(precision="int8")], settings, progress)
        return section if beneath.verdict == "equivalent" else beneath
    return structs.replace(section, not_covered=[])


def _granted(trial: ModelTrial, cause: Cause, allowed: bool) -> ModelTrial | None:
    """The trial for the properties that follow; nothing if they would only show the same fault again."""
    match cause.id, cause.sections[0]:
        case "reduced-precision", _:
            return trial.judging(precision="int8")
        case "training-mode" | "nondeterministic", "repeatable" if allowed:
            return trial.judging(noisy=0)
        case "batch-leak", _ if "batch" not in trial.space.pins:
            return trial.pinned(batch=1)
        case _, "repeatable" | "batch-independent":
            return None
    return trial


def _with_allowed(section: Section, settings: Settings) -> Section:
    if not section.causes or any(cause.id not in settings.allow for cause in section.causes):
        return section
    names = ", ".join(cause.id for cause in section.causes)
    section = structs.replace(section, causes=[], allowed=section.causes, smallest_case=None, faults=[])
    return reclassified(section, "excused", f"{names} is allowed")
