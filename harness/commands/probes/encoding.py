"""The bytes of a probe and of its answer. docs/probes.md describes them for the programs that read them."""

import re
import zlib
from dataclasses import dataclass

import numpy as np

from ....cases.case import CELLS
from ....cases.forms import to_form
from ....cases.layouts import swap_major
from ....cases.problem import Outputs, Problem

FORMAT = 1


@dataclass(frozen=True)
class Encoding:
    form: str
    batch_major: bool
    outputs: tuple[str, ...]

    def probe(self, problem: Problem) -> bytes:
        sizes = CELLS.index(problem.cell), *problem.x.shape, problem.hidden, problem.layers, problem.directions
        arrays = [swap_major(problem.x) if self.batch_major else problem.x, *problem.states()]
        for weights in problem.weights:
            arrays += to_form(weights.biased(), problem.cell, self.form).arrays().values()
        body = np.array([*sizes, problem.proj, *problem.full_lengths], "<i4").tobytes()
        body += b"".join(array.astype(_real(problem.dtype)).tobytes() for array in arrays)
        return np.array([FORMAT, zlib.crc32(body) >> 1], "<i4").tobytes() + body

    def _shapes(self, probe: bytes) -> dict[str, tuple[int, ...]]:
        cell, steps, batch, _, hidden, layers, directions, proj = np.frombuffer(probe, "<i4", 8, 8).tolist()
        width = proj or hidden
        shapes = {
            "y": (*((batch, steps) if self.batch_major else (steps, batch)), directions * width),
            "h": (layers * directions, batch, width),
            "c": (layers * directions, batch, hidden),
        }
        return {name: shapes[name] for name in self.outputs if name != "c" or CELLS[cell] == "lstm"}

    def fault(self, probe: bytes, answer: bytes, dtype: str) -> str:
        """What is wrong with the answer's form, size or tag, or nothing."""
        counts = {name: int(np.prod(shape)) for name, shape in self._shapes(probe).items()}
        count, real, tag = sum(counts.values()), np.dtype(_real(dtype)), probe[4:8]
        size, other = 4 + real.itemsize * count, np.dtype("f8" if real.itemsize == 4 else "f4")
        tagged = answer[:4] == tag
        if tagged and len(answer) == size:
            return ""
        likely = {
            "is text; write the numbers as raw bytes, as fwrite does": re.fullmatch(rb"[\s -~]{8,}", answer[4:]),
            "is big-endian; write it little-endian": answer[:4] == tag[::-1],
            "has no tag; start it with the second int32 of its probe": not tagged and len(answer) == size - 4,
            f"holds {other.name}; write {real.name}": len(answer) - 4 * tagged == other.itemsize * count,
            "has its tag in 8 bytes; write an int32": answer[:8] == tag + bytes(4) and len(answer) == size + 4,
            "is stale: it does not start with its probe's tag": len(answer) >= 4 and not tagged,
            "holds y alone; add the final state, or write the probes --without final-state": (
                len(answer) == 4 + real.itemsize * counts["y"]
            ),
        }
        wrong_size = f"is too {'short' if len(answer) < size else 'long'}: {len(answer)} bytes, not {size}"
        return next((text for text, fits in likely.items() if fits), wrong_size)

    def answer(self, probe: bytes, answer: bytes, dtype: str) -> Outputs:
        shapes = self._shapes(probe)
        ends = np.cumsum([np.prod(shape) for shape in shapes.values()])
        parts = np.split(np.frombuffer(answer, _real(dtype), offset=4), ends[:-1])
        outputs = {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts)}
        return outputs | {"y": swap_major(outputs["y"])} if self.batch_major else outputs


def _real(dtype: str) -> str:
    """The half types travel as float32, which holds them exactly."""
    return "<f8" if dtype == "float64" else "<f4"
