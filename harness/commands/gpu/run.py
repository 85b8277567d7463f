"""Running the steps within a budget of time, and saving the record after each."""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ....cases.errors import Unavailable, UsageError
from ....implementations.cudnn.driver import gpu_name
from ....reports.gpu import FORMAT, GpuRun, Step
from ....reports.result import Verdict
from ...examining.examination import Progress, silent
from .recording import Recording
from .steps import Job, jobs


class _OutOfTime(BaseException):
    """No `Exception`, so that nothing on the way takes it for a side's failure."""


def run_gpu(
    budget: float, recorded: Path, rehearsal: bool, save: Callable[[GpuRun], None], progress: Progress = silent
) -> GpuRun:
    """Raises `Unavailable` without a GPU."""
    if not 0 < budget <= 86_400:
        raise UsageError(f"--budget {budget:g} is out of range: use a number of seconds up to 86,400.")
    deadline, device = time.monotonic() + budget, "cpu" if rehearsal else gpu_name()
    planned = list(jobs(Recording(recorded), rehearsal))
    steps = [replace(job.step, status="absent", detail=why) if (why := job.obstacle()) else job.step for job in planned]

    def record() -> GpuRun:
        verdict = _verdict(steps)
        return GpuRun(format=FORMAT, verdict=verdict, device=device, rehearsal=rehearsal, budget=budget, steps=[*steps])

    for k, job in enumerate(planned):
        if steps[k].status == "absent":
            continue
        save(record())
        progress(f"{job.step.name}: {job.step.side}", k, len(planned))
        try:
            steps[k] = _attempt(job, deadline)
        except _OutOfTime:
            break
    return record()


def _attempt(job: Job, deadline: float) -> Step:
    def watch(*_: object) -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    watch()
    start = time.monotonic()
    try:
        step = job.run(job.step, watch)
    except Exception as error:  # minutes on a GPU are too few to lose the other steps to one
        detail = str(error) if isinstance(error, Unavailable | UsageError) else repr(error)
        step = replace(job.step, status="failed", detail=detail)
    return replace(step, seconds=round(time.monotonic() - start, 1))


def _verdict(steps: list[Step]) -> Verdict:
    statuses = {step.status for step in steps}
    if "failed" in statuses:
        return "different"
    return "equivalent" if "passed" in statuses and "not-run" not in statuses else "inconclusive"
