"""False alarms on right forms of recurrences, beside `assert_close`, and catches of a relative fault of 1e-6.

Run with `make bench-recurrences`.
"""

import sys
import warnings
from collections import Counter

import scans
import torch
from calibration import close_in_torch
from scans import attention_chunks, attention_data, attention_loop, compiled, gated_data, gated_loop

from rnnparity.harness import compare
from rnnparity.harness.binding.binding import bind
from rnnparity.harness.opening.programs import open_program
from rnnparity.harness.running.calls import outcomes
from rnnparity.harness.settings import Settings

COLUMNS = ("cases", "chaotic", "differed", "assert_close")
# A loop, a faster form, and an example.
FORMS = {
    "linear attention in chunks of 16": (attention_loop, attention_chunks(16), attention_data(state=True)),
    "the same in chunks of 64, with a strong decay": (attention_loop, attention_chunks(64), attention_data(strength=4)),
    "a gated scan in log space": (gated_loop, scans.gated_in_log_space, gated_data()),
    "a gated scan by doubling": (gated_loop, scans.gated_by_doubling, gated_data()),
}
# How the two are run, and the cases of each form.
RUNS = {
    "both can be widened": (None, 300),
    "a float32 kernel": (torch.float32, 500),
    "a float16 kernel": (torch.float16, 250),
    "a bfloat16 kernel": (torch.bfloat16, 250),
}


def measure(loop, form, data, dtype, cases, seed):
    """A kernel computes everything in its type. It is held to a float32 loop, and neither can be widened."""
    name, counts = str(dtype or torch.float32).removeprefix("torch."), Counter()
    settings = Settings(data=data, seed=seed)
    sides = (compiled(loop), compiled(form, dtype)) if dtype else (loop, form)
    with open_program(sides[0], settings) as a, open_program(sides[1], settings) as b:
        trial = bind([a, b], settings).trial
        if name != "float32":
            trial = trial.judging(precision=name)  # as --allow reduced-precision does
        for outcome in outcomes((trial, case) for case in trial.generated(cases, seed)):
            assert outcome.status != "faulted", outcome.failures
            if outcome.status in ("undefined", "refused", "not finite"):
                continue
            counts.update(["cases", outcome.status])
            if outcome.status == "differed":
                print(f"false alarm: {form.__name__}, {name}, {outcome.case.id}, {outcome.gaps}", file=sys.stderr)
            counts["assert_close"] += not is_close(sides, outcome.problem.values, name)
    return counts


def is_close(sides, values, dtype):
    """In the outputs alone."""
    inputs = [torch.tensor(array, dtype=torch.float32) for array in values.values()]
    wanted, got = (torch.utils._pytree.tree_leaves(side(*inputs)) for side in sides)
    return all(
        close_in_torch(*(torch.as_tensor(one).float().numpy() for one in pair), dtype) for pair in zip(got, wanted)
    )


def is_caught(loop, form, data):
    def faulty(*arrays):
        return torch.utils._pytree.tree_map(lambda output: output * (1 + 1e-6), form(*arrays))

    return compare(loop, faulty, data=tuple(data.values())).verdict == "different"


def main(runs):
    print(f"| sides | {' | '.join(COLUMNS)} |")
    total = Counter()
    for run in runs:
        counts = sum((measure(*form, *RUNS[run], seed) for seed, form in enumerate(FORMS.values())), Counter())
        total += counts
        print(f"| {run} | {' | '.join(f'{counts[column]:,}' for column in COLUMNS)} |", flush=True)
    print(f"| all | {' | '.join(f'{total[column]:,}' for column in COLUMNS)} |")
    caught = sum(is_caught(*form) for form in FORMS.values())
    print(f"A relative fault of 1e-6 is caught in {caught} of {len(FORMS)} forms.")
    return not total["differed"] and caught == len(FORMS)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with warnings.catch_warnings(action="ignore"):
        sys.exit(0 if main(sys.argv[1:] or RUNS) else 1)
