"""Beside a run of two whole models, a comparison of their layers: it names a convention, and sees beneath rounding."""

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ....cases.errors import Unavailable, UsageError
from ....implementations.adapter import load
from ....implementations.layers.mending import NoEdit
from ....implementations.loading.programs import find_program
from ....implementations.loading.reading import locate
from ....reports.result import Cause, Comparison, Section
from ...explaining.models.weights import IN_LAYERS
from ...judging.ledger import question
from ...judging.verdict import reclassified, with_rows, with_sections
from ...opening.detection import is_model
from ...opening.side import Side
from ...settings import Settings
from .mending import mends_of
from .plan import Plan, WholeModels
from .routes import asks_for_layers, plan_inside, plan_with_other_b

Run = Callable[[Plan, Settings], Comparison]
_LAYER_CASES = 30
_BY_THE_LAYERS = "what the layers show is allowed"
# TensorFlow's converter gives every fused LSTM a clip of 10, which only a run can show to matter.
_NO_FAULT_BENEATH = ("reduced-precision", "cell-clip")


def with_layers(whole: Comparison, plan: Plan, settings: Settings, run: Run) -> tuple[Comparison, Side | None]:
    """The comparison with what the layers show; and B with its layers mended, where that was tried."""
    only_the_data_counts = settings.only_data and whole.verdict != "different"
    if plan.whole is None or settings.case or only_the_data_counts:
        return whole, None
    causes = (*whole.causes, *whole.allowed)
    is_narrow = any(side.description.precision for side in plan.sides)
    is_coarse = is_narrow or any(cause.id == "reduced-precision" for cause in causes)
    is_open = any(section.unexplained for section in whole.sections) or any(map(_is_in_layers, causes))
    is_elsewhere = whole.location is not None and whole.location.where != "inside" and not whole.causes
    is_asked = asks_for_layers(plan)
    if not (is_asked or is_coarse or (is_open and not is_elsewhere)):
        return whole, None
    brief = replace(settings, cases=min(settings.cases, _LAYER_CASES), corpus=None)
    try:
        inner = plan_inside(plan.whole)
        if inner is None:
            return whole, None
        layers = run(inner, brief)
    except Unavailable:
        return whole, None
    sections, mended = whole.sections, None
    named = [section for section in layers.sections if _names_something(section, is_coarse and not is_open)]
    if named and is_open:
        # Unless every cause is allowed, the verdict stands, and the mended B only shows whether more is wrong.
        chosen = brief if layers.causes else replace(settings, corpus=None)
        rest, mended = _after_mending(plan.whole, inner, layers, chosen, run)
        sections = _accounted_for(sections, rest, named)
    result = with_sections(whole, [*sections, *(layers.sections if is_asked else named)])
    # The layers are only a part of what the whole models' resolution speaks of.
    resolution = result.sections[0].resolution if result.equivalent else None
    return structs.replace(result, location=whole.location, resolution=resolution), mended


def _is_in_layers(cause: Cause) -> bool:
    return cause.id == "different-weights" and cause.value == IN_LAYERS


def _names_something(section: Section, beneath_rounding: bool) -> bool:
    causes = [*section.causes, *section.allowed]
    return any(cause.id not in _NO_FAULT_BENEATH or not beneath_rounding for cause in causes)


def _after_mending(
    models: WholeModels, inner: Plan, layers: Comparison, settings: Settings, run: Run
) -> tuple[Comparison | None, Side | None]:
    """The whole models again, with B's layers made to follow A's; and that B. Nothing if B cannot be edited."""
    spec = models.pair[1].spec
    with tempfile.TemporaryDirectory() as folder:
        if hasattr(spec, "SerializeToString"):  # a live ONNX model
            Path(folder, "live.onnx").write_bytes(spec.SerializeToString())
            spec = str(Path(folder, "live.onnx"))
        file = find_program(spec) if isinstance(spec, str) and is_model(spec) else None
        if file is None or not file.path.is_file():
            return None, None
        draft = Path(folder, f"mended-{file.path.name}")
        with contextlib.suppress(NoEdit, UsageError, Unavailable):
            path, format = locate(file.path)
            if format.edit:
                load(format.edit)(path, draft, mends_of(inner, layers))
                if mended := plan_with_other_b(models, str(spec).replace(str(file.path), str(draft), 1)):
                    return run(mended, settings), mended.sides[1]
    return None, None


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
            section = with_rows(reclassified(section, "unjudged", _BY_THE_LAYERS), question(note))
        elif all_allowed and not causes and section.confirmed_on:
            section = reclassified(structs.replace(section, smallest_case=None), "excused", _BY_THE_LAYERS)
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
