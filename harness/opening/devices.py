"""Which of a user's sides run on the GPU."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...cases.errors import Unavailable
from ...implementations.cudnn.driver import present_gpu
from ...implementations.cudnn.obstacles import obstacle
from ...implementations.frameworks.gpus import WITHOUT_TF32, Placement
from ...implementations.frameworks.record import ON_CPU
from ..settings import Settings
from .naming import ON_GPU, is_function, source_of, split_function


def insists_on_the_gpu(spec: object) -> bool:
    return isinstance(spec, str) and spec.startswith(ON_GPU) and is_function(spec)


def asks_for_the_gpu(spec: object, settings: Settings) -> bool:
    """Whether it is code without `cuda:` that speaks of a GPU, and this run has one to give it."""
    if settings.hides_gpu or insists_on_the_gpu(spec) or not (callable(spec) or is_function(spec)):
        return False
    if not present_gpu():
        return False
    from .gpu_words import in_file, in_object

    if isinstance(spec, str):
        return in_file(*_located(spec))
    return in_object(spec)


def placement_of(spec: object, settings: Settings) -> Placement:
    """Raises `Unavailable` if it is named with `cuda:`, and there is no GPU."""
    if not insists_on_the_gpu(spec):
        return Placement(on_gpu=asks_for_the_gpu(spec, settings), is_borrowed=not isinstance(spec, str))
    if reason := obstacle()():
        raise Unavailable(f"{spec} cannot run here: {reason}")
    return Placement(on_gpu=True, insists=True)


def for_pair(specs: Sequence[object], settings: Settings) -> Settings:
    """Beside its own `cuda:` form, code stays on the CPU."""
    if sum(map(insists_on_the_gpu, specs)) != 1 or not all(map(is_function, specs)):
        return settings
    if len({_located(str(spec)) for spec in specs}) < len(specs):
        return replace(settings, hides_gpu=True)
    return settings


def cell_environment(spec: str, settings: Settings) -> Mapping[str, str]:
    """A cell may use the GPU as it likes, but is judged in full float32."""
    return ON_CPU if settings.hides_gpu and not insists_on_the_gpu(spec) else WITHOUT_TF32


def _located(spec: str) -> tuple[Path, str]:
    place, name = split_function(spec)
    return Path(source_of(place)).resolve(), name
