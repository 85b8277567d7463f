"""The record of `rnnparity gpu`, and its table as text."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import msgspec

from .impact.cells import Impact
from .result import Comparison, Verdict
from .terminal import STYLES, Line, comparison_lines
from .words import counted

FORMAT = 1
# absent: its framework cannot run here. not-run: the time ran out, or the run ended, before it was done.
Status: TypeAlias = Literal["passed", "failed", "absent", "not-run"]
_VERDICTS = {"passed": "equivalent", "failed": "different"}


class Step(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    side: str
    status: Status = "not-run"
    detail: str = ""
    seconds: float = 0.0
    checksums: dict[str, dict[str, float | str]] = {}  # by cell and tensor
    comparison: Comparison | None = None
    impact: Impact | None = None
    # Of a step that runs a command as a user would: that, what it printed, and its own JSON.
    command: str = ""
    printed: str = ""
    result: dict[str, Any] | None = None

    @property
    def verdict(self) -> str:
        """For its colour."""
        return _VERDICTS.get(self.status, "inconclusive")


class GpuRun(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", tag="gpu"):
    format: int
    verdict: Verdict  # different if a step failed; else inconclusive if one did not run, or none passed
    device: str
    rehearsal: bool  # adapters for a CPU stood in
    budget: float  # in seconds
    steps: list[Step]

    @property
    def headline(self) -> str:
        return {"equivalent": "passed", "different": "failed"}.get(self.verdict, "unfinished")

    @property
    def summary(self) -> str:
        statuses = [step.status for step in self.steps]
        parts = [f"{statuses.count(status)} {status.replace('-', ' ')}" for status in dict.fromkeys(statuses)]
        where = "a rehearsal on the CPU, which says nothing of cuDNN" if self.rehearsal else self.device
        return f"{where} · {counted(len(statuses), 'step')}: {', '.join(parts)}"


def gpu_lines(run: GpuRun) -> Iterator[Line]:
    yield [(run.headline.upper(), STYLES[run.verdict]), f"  {run.summary}"]
    yield []
    widths = [max(len(getattr(step, column)) for step in run.steps) for column in ("name", "side")]
    for step in run.steps:
        status = f"{step.status.replace('-', ' '):<9}", STYLES[step.verdict]
        yield [f"  {step.name:<{widths[0]}}  {step.side:<{widths[1]}}  ", status, step.detail]
    for step in run.steps:
        if step.status == "failed" and step.comparison:
            yield from ([], *comparison_lines(step.comparison))
        elif step.status == "failed" and step.printed:
            yield []
            yield [(f"$ {step.command}", "bold")]
            yield from ([line] for line in step.printed.splitlines())
