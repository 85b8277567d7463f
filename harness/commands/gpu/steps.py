"""What is run on a GPU, the most valuable first."""

import functools
import importlib.util
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from ....cases.errors import Unavailable
from ....cases.problem import Outputs, Problem
from ....cases.values import build
from ....implementations import registry
from ....implementations.cudnn.sample import CHECKSUMS, TOLERANCE, checksums
from ....reports.gpu import Step
from ....reports.words import counted
from ...examining.examination import Progress
from ...opening.naming import ON_GPU
from ...opening.opening import open_side
from ...settings import Settings
from ..compare.run import run_comparison
from ..impact.cells.study import study
from .recording import Recording, cases_for
from .typed import COMMANDS, answered

# Each adapter for a GPU, and the one that stands in for it in a rehearsal.
ADAPTERS = {"cudnn": "cudnn-model", "torch-cudnn": "torch", "jax-cudnn": "flax", "tf-cudnn": "tf-block"}
_MODEL = "rnnparity.implementations.cudnn.sample_model:net"
_TIMEOUT = 60.0  # for one case
_RAGGED = {"lengths": (3, 7, 1, 7, 5), "padding": "garbage"}


@dataclass(frozen=True)
class Job:
    step: Step
    adapter: str  # it can run where this one can
    run: Callable[[Step, Progress], Step]
    needs: str = ""  # a module, beside those of the adapter

    def obstacle(self) -> str:
        if self.needs and importlib.util.find_spec(self.needs) is None:
            return f"{self.needs} is not installed."
        return registry.find(self.adapter).unavailable()


def jobs(recording: Recording, rehearsal: bool) -> Iterator[Job]:
    names = list(ADAPTERS.values() if rehearsal else ADAPTERS)
    lstms = {name: registry.choose(name).support["lstm"] for name in names}

    def compared(what: str, name: str, options: str = "", cases: int = 10, **settings: Any) -> Job:
        chosen = Settings(cases=cases, timeout=_TIMEOUT, **settings)
        return Job(Step(name=what, side=name + options), name, functools.partial(_compared, "reference", chosen))

    yield from (Job(Step(name="checksums", side=name), name, functools.partial(_summed, recording)) for name in names)
    for command in COMMANDS:
        yield Job(command.step(rehearsal), names[1], functools.partial(answered, command, rehearsal), command.needs)
    yield from (compared("the reference", name, cases=20) for name in names)
    yield Job(Step(name="the AUC drop", side=f"{names[0]}:feed=batch-major"), names[0], _priced)
    example = np.random.RandomState(0).randn(4, 12, 8).astype(np.float32)
    whole = Settings(cases=20, timeout=_TIMEOUT, data=example, layout="batch-major", allow=("reduced-precision",))
    model = Step(name="a whole model", side=_MODEL if rehearsal else ON_GPU + _MODEL)
    yield Job(model, names[1], functools.partial(_compared, _MODEL, whole))
    for name in names:
        layouts = [f":{path}" for path in registry.find(name).paths if path.startswith("layout=")]
        yield from (compared("ragged batches", name, layout, cell="lstm", pins=_RAGGED) for layout in ("", *layouts))
    yield from (compared("projections", name, pins={"proj": 3}) for name in names if lstms[name].projection)
    yield from (compared("TF32", name, ":tf32=true") for name in names if "tf32" in registry.find(name).options)
    for dtype in ("float16", "bfloat16", "float64"):
        yield from (compared(dtype, name, dtype=dtype) for name in names if dtype in lstms[name].dtypes)


def _summed(recording: Recording, step: Step, progress: Progress) -> Step:
    """NVIDIA's sample; and, while the side is open, the recording."""
    with open_side(step.side, Settings(timeout=_TIMEOUT)) as side:

        def run(problem: Problem) -> Outputs:
            progress(step.name, 0, 0)
            if (reply := side.run(problem)).failure:
                raise Unavailable(f"It {reply.failure.text}")
            return reply.outputs

        found = {cell: checksums(run, cell) for cell in side.support}
        for case in cases_for(side):
            recording.add(side, case, run(build(case, gradients=True)))
    errors = {f"{c} {name}": abs(x / CHECKSUMS[c][name] - 1) for c, own in found.items() for name, x in own.items()}
    wrong = [name for name, error in errors.items() if not error <= TOLERANCE]
    detail = f"{len(errors) - len(wrong)} of {len(errors)} within {TOLERANCE:g}" + "".join(f"; not {n}" for n in wrong)
    sums = {cell: {name: x if math.isfinite(x) else str(x) for name, x in own.items()} for cell, own in found.items()}
    return replace(step, status="failed" if wrong else "passed", detail=detail, checksums=sums)


def _compared(other: str, settings: Settings, step: Step, progress: Progress) -> Step:
    sides = (step.side, other) if other == "reference" else (other, step.side)
    result = run_comparison(*sides, settings, progress)
    causes = [cause.id for cause in result.causes] + [f"{cause.id} allowed" for cause in result.allowed]
    detail = result.error or ", ".join([f"{result.verdict} on {counted(result.cases_run, 'case')}", *causes])
    return replace(step, status="passed" if result else "failed", detail=detail, comparison=result)


def _priced(step: Step, progress: Progress) -> Step:
    """It passes if the drop shows, its cause is named, and the fix wins it back."""
    result = study(step.side.partition(":")[0], step.side, Settings(timeout=_TIMEOUT), progress=progress)
    baseline, *others = result.runs
    faulty, fixed = ([run.difference for run in others if bool(run.fixes) == fix] for fix in (False, True))
    named = [cause.id for cause in result.comparison.causes] == ["axes-swapped"]
    shown = all(one and one.lost for one in faulty) and fixed and not any(one and one.lost for one in fixed)
    detail = f"AUC {baseline.auc:.3f}, {others[0].auc:.3f} when misfed, {others[-1].auc:.3f} when fixed"
    return replace(step, status="passed" if named and shown else "failed", detail=detail, impact=result)
