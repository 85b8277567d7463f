"""Every kind of result that a command writes, with the function that shows it on the terminal."""

from collections.abc import Callable, Iterable
from typing import Any

from .check import Check, check_lines
from .gpu import GpuRun, gpu_lines
from .impact.cells import Impact
from .impact.models import Cost
from .impact.scripts import TrainingCost
from .impact.summary import study_lines
from .matrix import Matrix, matrix_lines
from .result import Comparison
from .terminal import Line, comparison_lines
from .training import Training, training_lines

KINDS: dict[type, Callable[[Any], Iterable[Line]]] = {
    Comparison: comparison_lines,
    Check: check_lines,
    Training: training_lines,
    Impact: study_lines,
    Cost: study_lines,
    TrainingCost: study_lines,
    Matrix: matrix_lines,
    GpuRun: gpu_lines,
}


def lines_of(record: object) -> Iterable[Line]:
    """Return any result as text. The first line holds the answer."""
    return KINDS[type(record)](record)
