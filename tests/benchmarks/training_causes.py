"""`rnnparity training` on generated pairs of scripts: even seeds are right ports, and odd ones have 1 to 3 faults.

    python tests/benchmarks/training_causes.py [FIRST_SEED [COUNT]]

With KERAS_BACKEND=jax or torch, the Keras scripts all use `fit` on arrays.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from forking import forked_workers
from training_pairs import random_pair, write_pair

from rnnparity import UsageError, compare_training


def outcome_of(seed):
    options = {"keras_styles": ["fit"]} if os.environ.get("KERAS_BACKEND", "tensorflow") != "tensorflow" else {}
    original, port, planted = random_pair(seed, seed % 2 * (1 + seed // 2 % 3), **options)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_pair(Path(folder), original, port, seed)
        try:
            result = compare_training("original.py", "port.py")
        except UsageError as error:
            return "refused", f"{original}\n{port}\n{error}"
        finally:
            os.chdir(tempfile.gettempdir())
    named = {cause.id for cause in result.causes} | {"unexplained" for stage in result.stages if stage.unexplained}
    shown = f"planted: {sorted(planted)}\n{original}\n{port}\n{result}"
    if not planted:
        return ("right, and passed", "") if result else (f"right, and {result.verdict}", shown)
    if result:
        return "faulty, and passed", shown
    return ("faulty, and named exactly", "") if named == planted else ("faulty, and named otherwise", shown)


if __name__ == "__main__":
    first, count = map(int, [*sys.argv[1:], *(0, 200)[len(sys.argv) - 1 :]])
    outcomes = Counter()
    with forked_workers():
        for seed in range(first, first + count):
            outcome, shown = outcome_of(seed)
            outcomes[outcome] += 1
            print(f"seed {seed}: {outcome}\n{shown}".strip(), flush=True)
    for outcome, number in sorted(outcomes.items()):
        print(f"{number:4}  {outcome}")
