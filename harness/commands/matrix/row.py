"""The unit of work: one side, on all its cells and dtypes. It runs here, in a pool, or on a cluster."""

from dataclasses import dataclass, field, replace

from ....cases.case import CELLS, parse_id
from ....cases.errors import Unavailable, UsageError
from ....cases.traps import TRAPS
from ....implementations import registry
from ....reports.matrix import Square, Status
from ....reports.result import SideInfo
from ...examining.examination import examine
from ...opening.naming import is_function
from ...opening.opening import open_side
from ...opening.side import Side
from ...running.cells.trial import CellTrial
from ...settings import Settings
from ..compare.cells import plan_cells
from .baseline import Known
from .judgement import against, entry_for


@dataclass(frozen=True)
class Task:
    label: str
    spec: str  # as `label`, with any path made absolute
    asked: bool  # if not, a side that is not installed is left out instead of failing
    cells: tuple[str, ...]
    dtypes: tuple[str, ...]
    settings: Settings
    known: tuple[Known, ...] = ()
    update: bool = False

    @property
    def choice(self) -> registry.Choice | None:
        """Nothing for a user's function."""
        return None if is_function(self.spec) else registry.choose(self.spec)

    @property
    def gpu(self) -> bool:
        return self.choice is not None and self.choice.entry.gpu

    @property
    def compiles(self) -> bool:
        """Such rows take longest, so they start early."""
        return self.choice is not None and "jax" in self.choice.entry.needs


@dataclass(frozen=True)
class Row:
    side: SideInfo
    squares: list[Square] = field(default_factory=list)
    entries: list[Known] = field(default_factory=list)  # for an updated baseline
    left_out: str = ""
    warning: str = ""


def failed(task: Task, reason: str, installed: bool = True) -> Row:
    """The row of a side that could not run."""
    if not task.asked and not installed:
        return Row(SideInfo(name=task.label), left_out=reason)
    cells = task.cells or (tuple(task.choice.support) if task.choice else CELLS[:1])
    squares = [
        Square(side=task.label, cell=c, dtype=d, status="error", message=reason) for d in task.dtypes for c in cells
    ]
    return Row(SideInfo(name=task.label), squares)


def run_row(task: Task) -> Row:
    if task.choice and (reason := task.choice.entry.unavailable()):
        return failed(task, reason, installed=False)
    cell = task.cells[0] if len(task.cells) == 1 else None
    try:
        with open_side(task.spec, replace(task.settings, cell=cell, dtype=task.dtypes[0])) as side:
            return examine_row(replace(side, label=task.label, argument=task.label), task)
    except Unavailable as error:
        return failed(task, str(error))


def _trials(side: Side, task: Task) -> list[CellTrial]:
    trials, refusal = [], None
    for dtype in task.dtypes:
        for cell in task.cells or CELLS:
            try:
                plan = plan_cells([side, open_side("reference")], replace(task.settings, cell=cell, dtype=dtype))
                # A known difference must not end the run before a new one shows.
                trials += [replace(one, stops_early=False) for one in plan.trials if isinstance(one, CellTrial)]
            except UsageError as error:
                refusal = error if refusal is None or cell in side.support else refusal
    if not trials and task.asked:
        raise Unavailable(str(refusal))
    return trials


def examine_row(side: Side, task: Task) -> Row:
    if not (trials := _trials(side, task)):
        return Row(SideInfo(name=task.label), left_out="it has none of these cells, dtypes and pins")
    known = {entry.key: entry for entry in task.known}
    traps = [parse_id(text) for text in TRAPS.values()]
    first = [parse_id(entry.smallest_case) for entry in task.known]
    first += [trial.space.fit(trap) for trial in trials for trap in traps if trap.cell == trial.space.cell]
    squares, entries = [], []
    for trial, section in zip(trials, examine(trials, task.settings, saved=first)):
        entry = known.get((task.label, section.cell, section.dtype))
        status: Status = section.verdict
        status, message, shown = against(entry, trial, section, task.settings) if entry else (status, "", section)
        if task.update and status != "known":
            if section.verdict == "equivalent":
                entry, status, message, shown = None, "equivalent", "", section
            elif updated := entry_for(trial, section, entry.reason if entry else ""):
                entry, status, message, shown = updated, "known", "", section
            else:
                message = "A baseline cannot list this, because other faults could then pass unseen."
        entries += [entry] if entry else []
        where = {"side": task.label, "cell": section.cell, "dtype": section.dtype}
        squares.append(Square(**where, status=status, message=message, section=shown))
    return Row(side.info(), squares, entries, warning=side.warning)
