"""The quick matrix under twenty seeds: every result must get the same status each time.

Run with `make bench-flakiness`. One worker serves all the seeds of a side, which saves its imports and compilations.
"""

import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from rnnparity.cases.generator import MIN_CASES
from rnnparity.harness.commands.matrix.row import Task, examine_row
from rnnparity.harness.opening.opening import open_side
from rnnparity.harness.settings import Settings
from rnnparity.implementations import registry

SEEDS = range(20)


def statuses(name):
    found, worst = defaultdict(set), 0.0
    with open_side(name) as side:
        for seed in SEEDS:
            task = Task(name, name, True, (), ("float32",), Settings(cases=MIN_CASES, seed=seed))
            for square in examine_row(side, task).squares:
                found[square.cell].add(square.status)
                worst = max(worst, *(row.worst for row in square.section.tensors))
    print(f"{name}: {dict(found)}, largest gap {worst} envelopes", flush=True)
    return list(found.values())


if __name__ == "__main__":
    names = [name for name, entry in registry.BUILT_IN.items() if name != "reference" and not entry.unavailable()]
    with ThreadPoolExecutor(2) as pool:
        squares = [square for row in pool.map(statuses, names) for square in row]
    flaky = sum(len(square) > 1 for square in squares)
    print(f"{len(squares)} results, {len(SEEDS)} seeds: {flaky} changed status")
    sys.exit(bool(flaky))
