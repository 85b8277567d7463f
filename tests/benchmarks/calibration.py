"""False alarms on correct implementations, and catches of faint faults, beside two fixed tolerances.

Run with `make bench-calibration`. A fixed tolerance compares the same outputs and gradients with the reference's,
rounded to the same dtype.
"""

import argparse
import sys
from collections import Counter

import numpy as np
import torch
from ports import port, term_by_term

from rnnparity.cases.case import CELLS
from rnnparity.cases.dtypes import rounded
from rnnparity.cases.generator import generate
from rnnparity.harness.commands.compare.cells import plan_cells
from rnnparity.harness.opening.opening import open_side
from rnnparity.harness.running.calls import outcomes
from rnnparity.harness.settings import Settings

# Cases for each cell: fewer where every new shape is compiled.
ADAPTERS = {
    "torch": 400,
    "torch-cell": 200,
    "onnxruntime": 500,
    "cudnn-model": 100,
    "tf-block": 100,
    "tf1-cell": 60,
    "keras-torch": 60,
    "keras-tensorflow": 30,
    "tf-keras": 30,
    "keras-jax": 30,
    "flax": 30,
    "equinox": 30,
    "haiku": 30,
    "openvino": 100,
    "litert": 300,
}
PORTS = {
    "NumPy, sigmoid by exp": {},
    "NumPy, sigmoid by tanh": {"sigmoid": "sigmoid-by-tanh", "tanh": "tanh-by-exp"},
    "NumPy, sums term by term": {"product": term_by_term},
}
FAINT = {
    "forget bias 0.001": {"forget-bias": 0.001},
    "state in float16": {"reduced-precision": np.float16},
    "h scaled by 1.00001": {"scaled": 1.00001},
}


def close_in_torch(got, wanted, dtype):
    try:
        torch.testing.assert_close(*(torch.tensor(a).to(getattr(torch, dtype)) for a in (got, wanted)))
    except AssertionError:
        return False
    return True


def measure(sides, dtype, cases, seed):
    """`sides` maps a cell, or None for all, to a side."""
    counts, worst = Counter(), 0.0
    for cell, spec in sides.items():
        settings = Settings(cell, dtype)
        with open_side(spec, settings) as side:
            trials = plan_cells([side, open_side("reference")], settings).trials
            for outcome in outcomes((t, case) for t in trials for case in generate(t.space, cases, seed)):
                assert outcome.status != "faulted", outcome.failures
                counts["cases"] += 1
                counts["chaotic"] += outcome.status == "chaotic"
                counts["envelope"] += outcome.status == "differed"
                worst = max(worst, outcome.gap)
                pairs = [(outcome.got[name], rounded(outcome.wanted[name], dtype)) for name in outcome.gaps]
                counts["allclose"] += not all(np.allclose(*pair) for pair in pairs)
                counts["assert_close"] += not all(close_in_torch(*pair, dtype) for pair in pairs)
    return counts, worst


def row(name, counts, worst):
    columns = ("cases", "chaotic", "envelope", "assert_close", "allclose")
    print(f"| {name} | {' | '.join(f'{counts[column]:,}' for column in columns)} | {worst:.3g} |", flush=True)


def main(seed):
    runs = [(name, {None: name}, "float32", cases) for name, cases in ADAPTERS.items()]
    runs += [(name, {cell: port(cell, **how) for cell in CELLS}, "float32", 350) for name, how in PORTS.items()]
    runs += [(f"torch, {dtype}", {None: "torch"}, dtype, 100) for dtype in ("float64", "float16", "bfloat16")]
    total, largest = Counter(), 0.0
    print("| side | cases | chaotic | over 8 envelopes | fail `assert_close` | fail `allclose` | largest gap |")
    for k, (name, sides, dtype, cases) in enumerate(runs):
        counts, worst = measure(sides, dtype, cases, seed + k)
        total, largest = total + counts, max(largest, worst)
        row(name, counts, worst)
    row("all correct sides", total, largest)
    for name, faults in FAINT.items():
        row(name, *measure({"lstm": port("lstm", faults)}, "float32", 400, seed))
    return total["cases"] >= 10_000 and not total["envelope"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(0 if main(parser.parse_args().seed) else 1)
