"""Beside a run of two whole models, a comparison of their layers: it names a convention, and sees beneath rounding."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ....cases.errors import Unavailable, UsageError
from ....implementations.adapter import load
from ....implementations.conventions.catalogue import is_allowed
from ....implementations.layers.mending import NoEdit
from ....implementations.loading.programs import find_program
from ....implementations.loading.reading import locate
from ....reports.result import Cause, Comparison, Section, summarise
from ...explaining.models.weights import IN_LAYERS
from ...opening.detection import is_model
from ...settings import Settings
from .mending import mends_of
from .plan import Plan

Run = Callable[[Plan, Settings], Comparison]
_LAYER_CASES = 30
# TensorFlow's converter gives every fused LSTM a clip of 10, which only a run can show to matter.
_NO_FAULT_BENEATH = ("reduced-precision", "cell-clip")


def with_layers(whole: Comparison, plan: Plan, settings: Settings, run: Run) -> Comparison:
    is_coarse = plan.is_narrow or any(cause.id == "reduced-precision" for cause in (*whole.causes, *whole.allowed))
    is_open = any(section.unexplained for section in whole.sections) or any(
        map(_is_in_layers, (*whole.causes, *whole.allowed))
    )
    is_elsewhere = whole.location is not None and whole.location.where != "inside" and not whole.causes
    if settings.case or not (plan.always_inside or is_coarse or (is_open and not is_elsewhere)):
        return whole
    sections = list(whole.sections)
    if is_coarse and not is_open:
        sections = _beneath(sections, plan.beneath(), settings)
    brief = replace(settings, cases=min(settings.cases, _LAYER_CASES), corpus=None)
    try:
        inner = plan.inside()
        layers = run(inner, brief) if inner else None
    except Unavailable:
        layers = None
    if inner and layers is not None:
        named = [section for section in layers.sections if _names_something(section, is_coarse and not is_open)]
        if named and is_open:
            sections = _accounted_for(sections, _after_mending(plan, inner, layers, settings, run), named)
        sections += layers.sections if plan.always_inside else named
    again = summarise(whole.sides, sections, whole.seed, whole.notes)
    verdict = whole.verdict if again.equivalent and whole.verdict == "inconclusive" else again.verdict
    return structs.replace(
        whole,
        verdict=verdict,
        sections=sections,
        causes=again.causes,
        allowed=again.allowed,
        smallest_case=again.smallest_case,
    )


def _is_in_layers(cause: Cause) -> bool:
    return cause.id == "different-weights" and cause.value == IN_LAYERS


def _names_something(section: Section, beneath_rounding: bool) -> bool:
    causes = [*section.causes, *section.allowed]
    return any(cause.id not in _NO_FAULT_BENEATH or not beneath_rounding for cause in causes)


def _beneath(sections: list[Section], causes: list[Cause], settings: Settings) -> list[Section]:
    causes = [cause for cause in causes if not is_allowed(cause.id, settings.allow)]
    if not causes:
        return sections
    return [structs.replace(sections[0], verdict="different", causes=[*sections[0].causes, *causes]), *sections[1:]]


def _after_mending(plan: Plan, inner: Plan, layers: Comparison, settings: Settings, run: Run) -> Comparison | None:
    """The whole models again, with B's layers made to follow A's. Nothing if B cannot be edited."""
    spec = plan.specs[1]
    with tempfile.TemporaryDirectory() as folder:
        if hasattr(spec, "SerializeToString"):  # a live ONNX model
            Path(folder, "live.onnx").write_bytes(spec.SerializeToString())
            spec = str(Path(folder, "live.onnx"))
        file = find_program(spec) if isinstance(spec, str) and is_model(spec) else None
        if file is None or not file.path.is_file():
            return None
        draft = Path(folder, f"mended-{file.path.name}")
        try:
            path, format = locate(file.path)
            if not format.edit:
                return None
            load(format.edit)(path, draft, mends_of(inner, layers))
            mended = plan.with_other_b(str(spec).replace(str(file.path), str(draft), 1))
            # Unless every cause is allowed, the verdict stands, and this only shows whether more is wrong.
            cases = min(settings.cases, _LAYER_CASES) if layers.causes else settings.cases
            return run(mended, replace(settings, cases=cases, corpus=None)) if mended else None
        except (NoEdit, UsageError, Unavailable):
            return None


def _accounted_for(sections: list[Section], mended: Comparison | None, named: list[Section]) -> list[Section]:
    """An unexplained gap stays beside the layers' causes, unless the models agree once those are undone."""
    all_allowed = not any(section.causes for section in named)
    if mended is not None and len(mended.sections) == len(sections):
        label = next(cause.side for section in named for cause in (*section.causes, *section.allowed))
        return [
            _with_rest(section, rest, all_allowed, mended.sides[1].name, label)
            for section, rest in zip(sections, mended.sections)
        ]
    kept = []
    for section in sections:
        causes, allowed = (
            [cause for cause in own if not _is_in_layers(cause)] for own in (section.causes, section.allowed)
        )
        section = structs.replace(section, causes=causes, allowed=allowed)
        if all_allowed and not causes and section.unexplained:
            note = (
                "What is allowed cannot be undone in the whole model, so the rest was not judged. Try --scope layers."
            )
            section = structs.replace(section, verdict="inconclusive", notes=[*section.notes, note])
        elif all_allowed and not causes and section.confirmed_on:
            section = structs.replace(section, verdict="equivalent", smallest_case=None)
        kept.append(section)
    return kept


def _with_rest(section: Section, rest: Section, all_allowed: bool, draft: str, label: str) -> Section:
    """`rest` is what the same trial shows once the layers are mended."""
    causes, allowed = (
        [structs.replace(one, side=one.side.replace(draft, label)) for one in own]
        for own in (rest.causes, rest.allowed)
    )
    if all_allowed and rest.verdict == "equivalent":
        return structs.replace(rest, allowed=allowed, notes=section.notes)
    unexplained = rest.unexplained
    if unexplained:
        unexplained = structs.replace(unexplained, text=f"with the layers' causes undone, it still {unexplained.text}")
    confirmed = rest.agreed if rest.verdict == "equivalent" else rest.confirmed_on
    return structs.replace(section, causes=causes, allowed=allowed, unexplained=unexplained, confirmed_on=confirmed)
