"""What one call costs. It is counted and never timed, so that every machine runs the same cases."""

import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

from .program import Program
from .trees import Inputs


@dataclass(frozen=True)
class Work:
    lines: int  # of Python that ran
    values: int  # in the largest array


def work_of(program: Program, inputs: Inputs) -> Work:
    lines = 0

    def count(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal lines
        lines += 1
        return count

    with program.fresh():
        values = program.largest_array(inputs)
    debugger = sys.gettrace()
    with program.fresh():
        sys.settrace(count)
        try:
            program.run(inputs)
        finally:
            sys.settrace(debugger)
    return Work(lines, values)
