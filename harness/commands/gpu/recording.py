"""Outputs of a few small cases, kept so that a CPU can hold `cudnn-model` against real cuDNN."""

import io
from collections.abc import Iterator
from pathlib import Path

from ....cases.case import Case
from ....cases.problem import Outputs
from ....cases.space import Space
from ....reports.files import write_whole
from ...opening.recording import FORMAT, About, Writer
from ...opening.side import Side

_SHAPES = (
    Case(steps=4, batch=3, input=2, hidden=5, seed=1),
    Case(steps=5, batch=3, input=3, hidden=4, layers=2, directions=2, lengths=(2, 5, 1), padding="garbage", seed=2),
    Case(steps=3, batch=2, input=3, hidden=5, layers=2, proj=3, seed=3),
)


def cases_for(side: Side) -> Iterator[Case]:
    for cell, support in side.support.items():
        shapes = _SHAPES if support.projection and cell == "lstm" else _SHAPES[:-1]
        yield from map(Space(cell, support=support).fit, shapes)


class Recording:
    """It is written again after each case, so that a run that is cut short leaves a whole file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._outputs: dict[tuple[str, str], Outputs] = {}  # by side and case
        self._sides: dict[str, dict[str, str]] = {}

    def add(self, side: Side, case: Case, outputs: Outputs) -> None:
        self._sides[side.label] = side.runner.introduction().about
        self._outputs[side.label, case.id] = {name: array.astype(case.dtype) for name, array in outputs.items()}
        writer = Writer(content := io.BytesIO())
        for (label, case_id), arrays in self._outputs.items():
            writer.add(label, case_id, arrays)
        writer.finish(About(format=FORMAT, sides=self._sides))
        write_whole(self._path, content.getvalue())
