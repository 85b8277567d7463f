"""From a configuration to a matrix record."""

import os
from pathlib import Path

from msgspec import structs

from ....cases.errors import Unavailable, UsageError
from ....cases.generator import MIN_CASES
from ....implementations import registry
from ....reports.files import check_writable
from ....reports.matrix import FORMAT, Matrix, Status
from ....reports.result import Verdict, worst
from ....reports.words import counted
from ...examining.corpus import read_corpus
from ...examining.examination import Progress, silent
from ...examining.so_far import SoFar
from ...opening.naming import is_function, is_in_file
from ...opening.opening import check_spec
from .baseline import read_baseline, write_baseline
from .cluster import run_on_cluster
from .config import Config
from .pool import run_locally
from .row import Row, Task

DEFAULT_CASES = 20
_MAX_DEFAULT_JOBS = 4  # a TensorFlow worker takes a gigabyte
_VERDICTS: dict[Status, Verdict] = {"known": "equivalent", "gone": "different"}


def run_matrix(
    config: Config,
    folder: Path,
    quick: bool = False,
    update: bool = False,
    scheduler: str | None = None,
    progress: Progress = silent,
    so_far: SoFar | None = None,
) -> Matrix:
    """`folder` is where the paths of `config.sides` start."""
    config.check()
    path = Path(config.baseline) if config.baseline else None
    if update and path is None:
        raise UsageError("--update-baseline needs a file. Add --baseline F, or baseline in [tool.rnnparity].")
    check_writable(path if update else None)
    known = read_baseline(path) if path and (path.exists() or not update) else {}
    settings = config.settings(None, None, MIN_CASES if quick else DEFAULT_CASES)
    if settings.corpus:
        read_corpus(settings.corpus)
    cells, dtypes = (tuple(dict.fromkeys(listed)) for listed in (config.cells, config.dtypes or ["float32"]))
    tasks = []
    for label in _labels(config.sides, quick):
        check_spec(spec := str(folder.absolute() / label) if is_in_file(label) else label)
        entries = tuple(entry for entry in known.values() if entry.side == label)
        tasks.append(Task(label, spec, bool(config.sides), cells, dtypes, settings, entries, update))

    jobs = config.jobs or min(os.cpu_count() or 1, _MAX_DEFAULT_JOBS)
    finished = {}
    progress("matrix", 0, len(tasks))
    # Functions go first, so that a mistake in one is reported before the long work.
    queue = sorted(tasks, key=lambda task: (not is_function(task.spec), not task.compiles))
    for row in run_on_cluster(queue, scheduler) if scheduler else run_locally(queue, jobs):
        finished[row.side.name] = row
        progress(row.side.name, len(finished), len(tasks))
        if so_far and any(one.squares for one in finished.values()):
            so_far.knows(_record([finished[task.label] for task in tasks if task.label in finished], settings.seed))
    rows = [finished[task.label] for task in tasks]
    record, notes = _record(rows, settings.seed), []
    if not record.squares:
        raise Unavailable("No side can run here. `rnnparity list` says why.")
    ran = {(square.side, square.cell, square.dtype) for square in record.squares if square.section}
    unchecked = [entry for key, entry in known.items() if key not in ran]
    if path and update:
        write_baseline(path, entries_now := unchecked + [entry for row in rows for entry in row.entries])
        notes.append(f"{path} now lists {counted(len(entries_now), 'difference')} as known.")
    elif unchecked:
        notes.append(f"{len(unchecked)} of the baseline's entries are for sides or cells that did not run.")
    return structs.replace(record, notes=[*record.notes, *notes])


def _record(rows: list[Row], seed: int) -> Matrix:
    squares = [square for row in rows for square in row.squares]
    left_out = {row.side.name.partition(":")[0]: row.left_out for row in rows if row.left_out}
    notes = [f"{name} was left out: {reason}" for name, reason in left_out.items()]
    notes += dict.fromkeys(row.warning for row in rows if row.warning)
    return Matrix(
        format=FORMAT,
        verdict=worst([_VERDICTS.get(square.status, square.status) for square in squares]),  # type: ignore[arg-type]
        seed=seed,
        cases_run=sum(square.section.cases_run for square in squares if square.section),
        sides=[row.side for row in rows if row.squares],
        squares=squares,
        notes=notes,
    )


def _labels(sides: list[str], quick: bool) -> list[str]:
    """Each side, and after a bare name each of its other code paths."""
    labels = []
    for side in sides or [name for name in registry.names() if name != "reference"]:
        labels.append(side)
        if not quick and ":" not in side and not is_function(side):
            labels += [f"{side}:{path}" for path in registry.find(side).paths]
    return list(dict.fromkeys(labels))
