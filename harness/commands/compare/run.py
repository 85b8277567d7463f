"""The one way from a request to a record: plan, then examine each trial, then sum up."""

import functools
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from msgspec import structs

from ....cases.errors import Unavailable, UsageError
from ....reports.result import FORMAT, Comparison, Section, SideInfo
from ...examining.examination import Progress, examine, silent
from ...examining.so_far import SoFar
from ...judging.ledger import question
from ...judging.verdict import summarise, with_open_row
from ...opening.detection import is_model
from ...opening.naming import is_function, is_printed
from ...opening.recording import split_recording
from ...opening.side import Side
from ...opening.workers.deadline import OutOfTime, ending_after, seconds_left
from ...settings import DEFAULT_CASES, Settings
from .cells import plan_implementations
from .each_device import on_each_device
from .plan import Plan

_MOST_WORKERS = 4  # each imports its framework, which only a long run repays


def run_comparison(
    a: object, b: object, settings: Settings, progress: Progress = silent, so_far: SoFar | None = None
) -> Comparison:
    """Raises `UsageError`. A side that cannot run gives the verdict `error`."""
    _check_only_data(settings)
    so_far = so_far or SoFar(may_be_allowed=bool(settings.allow))

    def in_time(doing: str, done: int, total: int) -> None:
        seconds_left()
        progress(doing, done, total)

    try:
        with ending_after(settings.budget):
            return on_each_device((a, b), settings, so_far, functools.partial(_compared, a, b, in_time))
    except OutOfTime:
        assert settings.budget is not None
        return so_far.out_of_time(settings.budget, _without_a_run((a, b)))


def _check_only_data(settings: Settings) -> None:
    if not settings.only_data:
        return
    if settings.data is None:
        raise UsageError("--only-data runs nothing but your examples. Give them with --data FILE (data= in Python).")
    if settings.case:
        raise UsageError("--only-data cannot be used to replay a case. Drop it.")


def _without_a_run(specs: Sequence[object]) -> Comparison:
    from ....implementations.loading.live import label_of

    names = [spec if isinstance(spec, str) else getattr(spec, "label", None) or label_of(spec) for spec in specs]
    return Comparison(format=FORMAT, verdict="inconclusive", sides=[SideInfo(name=name) for name in names])


def _compared(a: object, b: object, progress: Progress, settings: Settings, so_far: SoFar) -> Comparison:
    run = functools.partial(carry_out, progress=progress)
    try:
        with ExitStack() as opened:
            progress("reading", 0, 0)
            if is_printed(a) or is_printed(b):
                from .printed import compare_with_printed

                return compare_with_printed(a, b, settings, opened, progress)
            if split_recording(a) or split_recording(b):
                from .recorded import compare_with_recording

                return compare_with_recording((a, b), settings, opened, functools.partial(run, so_far=so_far), progress)
            if settings.weights:
                from .carrying import with_weights_of_a

                return with_weights_of_a((a, b), settings, opened, functools.partial(run, so_far=so_far), so_far)
            plan = _plan(a, b, replace(settings, on_first_look=so_far.first_look if so_far.on_news else None), opened)
            result = run(plan, settings, so_far=so_far)
            if plan.scope == "cell" or result.verdict != "different":
                return result
            from .carrying import with_architectures
            from .file_fixes import naming_repair

            if plan.scope == "whole":
                result = with_architectures(result, plan, settings, opened, run)
            return naming_repair(result, plan, settings)
    except Unavailable as error:
        return structs.replace(_without_a_run((a, b)), verdict="error", error=str(error))


def _plan(a: object, b: object, settings: Settings, opened: ExitStack) -> Plan:
    for k, spec in enumerate((a, b)):
        if settings.for_side(k).interpreter and (not isinstance(spec, str) or spec == "reference"):
            what = "is the reference" if isinstance(spec, str) else "is a live object"
            raise UsageError(f"Side {'ab'[k]} {what}, which runs in this interpreter. Give --python a named side.")
    if not any(map(is_model, (a, b))) and all(isinstance(spec, str) and not is_function(spec) for spec in (a, b)):
        cores = min(os.cpu_count() or 1, _MOST_WORKERS) if settings.cases >= DEFAULT_CASES else 1
        return plan_implementations((a, b), replace(settings, workers=cores), opened)
    # Imported here, so that two named implementations start without the readers of files.
    from .routes import plan_programs

    return plan_programs((a, b), settings, opened)


def carry_out(plan: Plan, settings: Settings, progress: Progress = silent, so_far: SoFar | None = None) -> Comparison:
    return carry_out_and_mend(plan, settings, progress, so_far)[0]


def carry_out_and_mend(
    plan: Plan, settings: Settings, progress: Progress, so_far: SoFar | None
) -> tuple[Comparison, Side | None]:
    """The comparison; and B with its layers mended, where their causes were undone to see what is left."""
    if so_far:
        so_far.sum_up = lambda sections: _summed_up(plan, [*sections, *plan.findings], settings) if sections else None

    def run(one: Plan, chosen: Settings) -> Comparison:
        sections = examine(one.trials, chosen, progress, so_far=so_far if one is plan else None)
        return _summed_up(one, [*sections, *one.findings], chosen)

    if plan.scope != "whole":
        return run(plan, settings), None
    from .inside import with_layers

    return with_layers(run(plan, settings), plan, settings, run)


def _summed_up(plan: Plan, sections: list[Section], settings: Settings) -> Comparison:
    if plan.pairs:
        from .file_fixes import in_terms_of_the_file

        sections = in_terms_of_the_file(plan, sections)
    result = summarise([side.info() for side in plan.sides], sections, settings.seed, plan.notes)
    result = structs.replace(
        result, scope=plan.scope, partial=plan.partial, fell_back=plan.fell_back, binding=list(plan.binding)
    )
    if plan.doubt and (result.equivalent or plan.scope == "whole"):
        return with_open_row(result, question(plan.doubt))
    return result
