"""How often the cause is named from a C port's printed outputs alone, and how long that takes.

    python tests/benchmarks/outputs.py [MODELS [FAULTS_FROM_OUTSIDE [FIRST_SEED]]]

The port, port.c, shares no code with the reference. Every tenth model is also timed as a command, from an ONNX file.
"""

import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch import nn

import rnnparity

STEPS = 96
VISIBLE = 1e-3  # a fault that moves no output by this much is drawn again
# By the port's name for a fault: its cause, its values, and what a model needs for it.
FAULTS = {
    "order": ("gate-order", None, ""),
    "recurrent-order": ("gate-order", None, ""),
    "transposed": ("weights-transposed", [1], ""),
    "by-columns": ("weights-transposed", [1], ""),
    "drop-bias": ("bias-handling", [1], ""),
    "double-bias": ("bias-handling", [1], ""),
    "hard-sigmoid": ("gate-activation", [0.2, 1 / 6, 0.25], ""),
    "softsign": ("cell-activation", [1], ""),
    "hard-tanh": ("cell-activation", [1], ""),
    "no-output-tanh": ("cell-activation", [1], "lstm"),
    "forget-bias": ("forget-bias", [1, -1, 0.5], "lstm"),
    "coupled": ("coupled-gates", [1], "lstm"),
    "clip": ("cell-clip", [0.5, 1], "lstm"),
    "reset-before": ("gru-reset-placement", [1], "gru"),
    "summed-biases": ("gru-candidate-bias", [1], "gru"),
    "flipped": ("gru-update-flipped", [1], "gru"),
    "swapped": ("direction-merge", [1], "both ways"),
    "unflipped": ("reverse-not-flipped", [1], "both ways"),
    "gain": ("input-scale", [2, 0.5, 0.7, 3.3], "around"),
    "offset": ("input-scale", [0.5, -0.2], "around"),
    "output-gain": ("output-scale", [2, 0.1, 128], "around"),
    "delay": ("delay", [1, 2, 8, 16], "around"),
    "reset": ("state-reset", [1, 8, 20, 32], "one way"),
}
OUTSIDE = {"leak": 0.05, "smoothed": 0.2, "noisy-weights": 0.05, "dead-unit": 1, "stale": 1, "wrong-weight": 0.2}


class Model(nn.Module):
    def __init__(self, cell, layers, directions, inputs, hidden, outputs):
        super().__init__()
        kind = {"lstm": nn.LSTM, "gru": nn.GRU}[cell]
        self.before = nn.Linear(inputs, hidden)
        self.rnn = kind(hidden, hidden, layers, batch_first=True, bidirectional=directions == 2)
        self.after = nn.Linear(directions * hidden, outputs)
        for weight in self.rnn.parameters():
            weight.data *= 2  # about as large as training leaves them

    def forward(self, x):
        return self.after(self.rnn(torch.tanh(self.before(x)))[0])


class Device:
    """One random model with its input, and the port that runs it."""

    def __init__(self, seed, folder):
        self.draw, self.folder = random.Random(seed), folder
        torch.manual_seed(seed)
        options = ["lstm", "gru"], [1, 2], [1, 1, 2], [1, 3, 8], [8, 12, 16], [1, 2, 4]
        self.sizes = self.cell, self.layers, self.directions, inputs, *_ = [self.draw.choice(each) for each in options]
        self.model, self.x = Model(*self.sizes).eval(), torch.randn(1, STEPS, inputs)
        tensors = [self.x, *self.model.state_dict().values()]
        torch.cat([tensor.ravel() for tensor in tensors]).numpy().tofile(folder / "model.bin")
        np.save(folder / "x.npy", self.x.numpy())

    def printed(self, faults):
        words = [self.folder / "port", self.folder / "model.bin", *self.sizes, STEPS, *itertools.chain(*faults)]
        return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout

    def outputs(self, faults):
        return np.array([line.split("=")[1].split() for line in self.printed(faults).splitlines()[1:]], float)

    def fault(self):
        fitting = ("", "around", self.cell, "both ways" if self.directions == 2 else "one way")
        name = self.draw.choice([name for name, (*_, needs) in FAULTS.items() if needs in fitting])
        _, values, needs = FAULTS[name]
        orders = ["".join(order) for order in itertools.permutations("1234" if self.cell == "lstm" else "123")]
        layer = self.draw.choice([-1, *range(self.layers)]) if needs not in ("around", "one way") else -1
        has_one_direction = self.directions == 2 and needs in ("", self.cell) and self.draw.random() < 1 / 3
        return name, self.draw.choice(values or orders[1:]), layer, self.draw.randrange(2) if has_one_direction else -1

    def faults(self, count):
        """Of different causes, each of which shows beside the other."""
        while True:
            faults = [self.fault() for _ in range(count)]
            outputs = self.outputs(faults)
            gaps = [
                abs(outputs - self.outputs([other for other in faults if other is not each])).max() for each in faults
            ]
            if len({FAULTS[name][0] for name, *_ in faults}) == count and min(gaps) > VISIBLE:
                return faults

    def compared(self, faults):
        (self.folder / "device.log").write_text(self.printed(faults))
        return rnnparity.compare(self.model, f"outputs:{self.folder / 'device.log'}", data=self.x)

    def seconds_of_the_command(self, faults):
        axes = {"x": {0: "batch", 1: "steps"}}
        torch.onnx.export(
            self.model, (self.x,), self.folder / "m.onnx", dynamo=False, input_names=["x"], dynamic_axes=axes
        )
        (self.folder / "device.log").write_text(self.printed(faults))
        command = [sys.executable, "-m", "rnnparity", "compare", "m.onnx", "outputs:device.log", "--data", "x.npy"]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=self.folder, capture_output=True)
        assert done.returncode == bool(faults), done
        return time.perf_counter() - start


def main(models=300, from_outside=60, first_seed=0):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    counts, times, in_python = Counter(), [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["cc", "-O1", "-o", folder / "port", Path(__file__).with_name("port.c"), "-lm"], check=True)
        for number, seed in enumerate(range(first_seed, first_seed + models)):
            device = Device(seed, folder)
            faults = device.faults(1 + seed % 2)
            before = time.process_time()
            counts["right ports that pass"] += device.compared([]).equivalent
            start = time.process_time()
            named = {cause.id for cause in device.compared(faults).causes}
            in_python.append((start - before, time.process_time() - start))
            planted = {FAULTS[name][0] for name, *_ in faults}
            counts["named exactly"] += named == planted
            counts["given a cause that was not planted"] += bool(named - planted)
            if named != planted:
                print(seed, device.sizes, faults, sorted(named), f"{in_python[-1][1]:.1f} s", flush=True)
            elif number % 20 in (0, 11):
                times.append((device.seconds_of_the_command([]), device.seconds_of_the_command(faults)))
        for seed, fault in zip(range(first_seed, first_seed + from_outside), itertools.cycle(OUTSIDE.items())):
            result = Device(10**6 + seed, folder).compared([(*fault, -1, -1)])
            counts["faults from outside that are caught"] += result.verdict == "different"
            counts["faults from outside that get a cause"] += bool(result.causes)
            if result.causes or result.verdict != "different":
                print(seed, fault, result.verdict, [cause.summary for cause in result.causes], flush=True)
    print(f"Of {models} models and {from_outside} faults from outside:")
    for what, count in counts.items():
        print(f"  {count:4} {what}")
    for count, pairs in ((1, in_python[first_seed % 2 :: 2]), (2, in_python[1 - first_seed % 2 :: 2])):
        if pairs:
            passing, naming = map(statistics.median, zip(*pairs))
            print(f"In Python, with {count} planted: a median of {naming:.2f} s to name, and {passing:.2f} s to pass.")
    if times:
        passing, naming = map(sum, zip(*times))
        ratios = [slow / quick for quick, slow in times]
        print(f"In {len(times)} commands, naming took {naming / passing:.2f} times as long as passing.")
        print(f"The median ratio is {statistics.median(ratios):.2f}, and the largest {max(ratios):.2f}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
