"""Code that asks for a GPU is judged there, and then on its fall-back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from ....cases.errors import UsageError
from ....reports.result import Comparison
from ...examining.so_far import SoFar
from ...judging.ledger import question
from ...judging.verdict import with_open_row
from ...opening.devices import asks_for_the_gpu, for_pair
from ...opening.naming import ON_GPU
from ...settings import Settings

Record = TypeVar("Record", bound=Comparison)


def on_each_device(
    specs: Sequence[object], settings: Settings, so_far: SoFar | None, run: Callable[[Settings, SoFar], Record]
) -> Record:
    """The first run that does not pass is the result. Code that runs no case at all without a GPU has no fall-back."""
    settings = for_pair(specs, settings)
    result = run(settings, so_far or SoFar())
    for side in result.sides if result else ():
        if side.name.startswith(ON_GPU) and side.device == "cpu":
            reason = f"Only the layers of {side.name} were compared, and on the CPU. Compare it whole."
            return with_open_row(result, question(reason))
    asking = [side for spec, side in zip(specs, result.sides) if asks_for_the_gpu(spec, settings)]
    if not asking:
        return result
    names = " and ".join(side.name for side in asking)
    if all(side.device == "cpu" for side in asking) and result:
        return _noting(result, f"{names} asks for a GPU, and computed nothing there. Is its framework a CUDA build?")
    if not result:
        return _noting(result, f"{names} asks for a GPU, and was given it. CUDA_VISIBLE_DEVICES= would hide it.")
    try:
        # Nothing of this run is told early or kept in the corpus, since it may turn out not to count.
        on_cpu = run(replace(settings, hides_gpu=True, corpus=None), SoFar())
    except UsageError as error:
        return _noting(result, f"Without the GPU, nothing could be compared: {error}")
    if reason := _why_nothing_ran(on_cpu):
        return _noting(result, f"Without the GPU, nothing could be compared: {reason}")
    if not on_cpu:
        return _noting(on_cpu, f"This run hid the GPU from {names}. With the GPU, it passed.")
    sides = []
    for first, second in zip(result.sides, on_cpu.sides):
        sides.append(structs.replace(first, device=" and ".join(dict.fromkeys((first.device, second.device)))))
    return structs.replace(result, sides=sides)


def _why_nothing_ran(result: Comparison) -> str:
    if result.error or result.fell_back:
        return result.error or result.partial
    faults = [fault for section in result.sections for fault in section.faults]
    if faults and not any(section.agreed or section.differed for section in result.sections):
        return f"{faults[0].side} {faults[0].message}"
    return ""


def _noting(result: Record, note: str) -> Record:
    return structs.replace(result, notes=[*result.notes, note])
