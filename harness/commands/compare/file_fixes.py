"""The fix for a layer that B holds in a file: as an edit of that file, and with `repair` where that can make it."""

import shlex
from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from ....implementations.adapter import load
from ....implementations.data.reading import arguments_of
from ....implementations.frameworks.record import Format
from ....implementations.layers.mending import IN_WEIGHTS
from ....implementations.loading.reading import locate, split_selection
from ....reports.result import Cause, Comparison, Section
from ...opening.detection import is_model
from ...settings import Settings
from .plan import Plan


def _file_of(spec: str) -> tuple[Path, Format] | None:
    path = split_selection(spec)[0]
    try:
        return locate(path) if is_model(spec) and path.is_file() else None
    except ValueError:  # a program, whose layers only its runtime shows
        return None


def _reworded(section: Section, fix_of: Callable[[Cause], str]) -> Section:
    return structs.replace(section, causes=[structs.replace(cause, fix=fix_of(cause)) for cause in section.causes])


def in_terms_of_the_file(plan: Plan, sections: list[Section]) -> list[Section]:
    file = _file_of(plan.sides[1].argument)
    if not file or not file[1].fix:
        return sections
    fix = load(file[1].fix)
    layers = {" vs ".join(dict.fromkeys((a.name, b.name))): (a.folded(), b) for a, b in plan.pairs}
    return [
        _reworded(section, lambda cause, pair=layers[section.name]: fix(cause.id, cause.fix, *pair))  # type: ignore[misc]
        if section.name in layers
        else section
        for section in sections
    ]


def naming_repair(result: Comparison, plan: Plan, settings: Settings) -> Comparison:
    """Only where it would leave nothing, since it writes no file that still differs."""
    a, b = (side.argument for side in plan.sides)
    file = _file_of(b) if a and (plan.pairs or plan.scope == "whole") else None
    if not file or not file[1].edit or any(section.unexplained or section.faults for section in result.sections):
        return result
    path, format = file
    if not {cause.id for cause in result.causes} <= {*IN_WEIGHTS, *format.also_mends}:
        return result
    out = path.with_name(f"mended-{path.name}")
    command = shlex.join(["rnnparity", "repair", a, b, str(out), *_options(settings)])

    def with_repair(cause: Cause) -> str:
        return f"{cause.fix}; or run: {command}"

    causes = [structs.replace(cause, fix=with_repair(cause)) for cause in result.causes]
    return structs.replace(result, causes=causes, sections=[_reworded(one, with_repair) for one in result.sections])


def _options(settings: Settings) -> list[str]:
    """Those of this comparison that `repair` needs too."""
    given = {"assume": settings.assume, "allow": settings.allow, "bind": settings.bind, "state": settings.state}
    words = [f"--{name}={value}" for name, values in given.items() for value in values]
    words += [f"--data={one}" for one in arguments_of(settings.data)]
    words += [f"--layout={settings.layout}"] if settings.layout else []
    return words + ["--trust"] * settings.trust
