"""Outputs of a few small cases, kept so that a CPU can hold `cudnn-model` against real cuDNN."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ....cases.case import Case
from ....cases.problem import Outputs
from ....cases.space import Space
from ....reports.files import write_whole
from ...opening.side import Side

FORMAT = 1
_ABOUT = "about"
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
    """An npz file. Its arrays are named `SIDE/CASE/TENSOR`, and `about` has each side's device and versions."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._arrays: Outputs = {}
        self._sides: dict[str, dict[str, str]] = {}

    def add(self, side: Side, case: Case, outputs: Outputs) -> None:
        self._sides[side.label] = side.runner.introduction().about
        self._arrays |= {f"{side.label}/{case.id}/{name}": a.astype(case.dtype) for name, a in outputs.items()}
        about = np.array(json.dumps({"format": FORMAT, "sides": self._sides}))
        np.savez_compressed(content := io.BytesIO(), **self._arrays, **{_ABOUT: about})  # type: ignore[arg-type]
        write_whole(self._path, content.getvalue())
