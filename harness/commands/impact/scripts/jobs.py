"""Trains each variant with each seed, several at a time, and says how far that has come."""

import contextlib
import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from .....cases.errors import Unavailable, UsageError
from .....implementations.training.record import Named, Whole
from ....examining.examination import Progress
from ....settings import Settings
from ...training.learners import Failed, Learner, start_script
from ...training.pair import Pair
from .held_out import HeldOut
from .variants import Variant

_MOST_AT_ONCE = 4


@dataclass
class Job:
    variant: Variant
    seed: int
    outputs: Named | None = None  # on the held-out examples
    start: Named = field(default_factory=dict)
    failure: str = ""


@dataclass(frozen=True)
class _Running:
    job: Job
    learner: Learner
    opened: ExitStack
    counter: Path
    began: float


@dataclass
class Schedule:
    specs: tuple[str, str]
    settings: Settings
    pair: Pair
    held_out: HeldOut
    jobs: list[Job]
    progress: Progress
    log: Callable[[str], None]

    def run(self) -> None:
        waiting, running, began = list(self.jobs), list[_Running](), time.monotonic()
        at_once = min(os.cpu_count() or 1, _MOST_AT_ONCE)
        with ExitStack() as everything:
            while waiting or running:
                while waiting and len(running) < at_once:
                    running.append(self._start(waiting.pop(0), everything.enter_context(ExitStack())))
                done = len(self.jobs) - len(waiting) - len(running)
                share = (done + sum(map(self._share_of, running))) / len(self.jobs)
                self.progress(self._status(done, share, began), round(1000 * share), 1000)
                for one in [one for one in running if one.learner.channel.is_ready() or self._is_late(one)]:
                    running.remove(one)
                    self._finish(one)
                    done += 1
                    self.log(self._status(done, max(share, done / len(self.jobs)), began))
                time.sleep(0.05)

    def _start(self, job: Job, opened: ExitStack) -> _Running:
        side, mending = job.variant.side, job.variant.mending
        learner, script, scratch = start_script(self.specs[side], self.settings.for_side(side), opened)
        # A's own start for this seed, where its run has told it.
        for other in self.jobs:
            if mending.start and other.start and (other.variant.side, other.seed) == (0, job.seed):
                start = self.pair.mapping.weights(other.start)
                mending = replace(mending, start={name: start.get(name, old) for name, old in mending.start.items()})
        counter = scratch.mail / "updates"
        learner.submit("train_whole", script, Whole(job.seed, mending, str(counter)))
        return _Running(job, learner, opened, counter, time.monotonic())

    def _is_late(self, running: _Running) -> bool:
        return time.monotonic() - running.began > (self.settings.timeout or math.inf)

    def _finish(self, running: _Running) -> None:
        """A failure of A or B ends everything. One with a cause undone costs only that run."""
        job, learner = running.job, running.learner
        try:
            if not learner.channel.is_ready():
                raise Unavailable(f"{learner.label} did not end within {self.settings.timeout:g} s. Raise --timeout.")
            job.start = learner.take()
            job.outputs = self.held_out.outputs_of(learner, job.variant.side)
        except (Failed, UsageError, Unavailable) as error:
            job.failure = str(error)
            if isinstance(error, Failed) and not job.variant.undone:
                raise UsageError(f"{error} Check that it trains to its end, and that --data fits its model.") from None
            if not job.variant.undone:
                raise
        finally:
            running.opened.close()

    def _share_of(self, running: _Running) -> float:
        total = self.pair.learners[running.job.variant.side].setup.batching.updates
        with contextlib.suppress(OSError, ValueError):
            return min(int(running.counter.read_text()) / (total or math.inf), 1.0)
        return 0.0

    def _status(self, done: int, share: float, began: float) -> str:
        status = f"{done} of {len(self.jobs)} trainings done"
        if not 0.01 < share < 1:
            return status
        left = (time.monotonic() - began) * (1 - share) / share
        return f"{status}, about {left:.0f} s left" if left < 120 else f"{status}, about {left / 60:.0f} min left"
