"""`rnnparity training` on scripts that would run for hours.

The yardstick starts both scripts, one after the other, and runs each for as many updates as were compared.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1")
FOR_SOME_UPDATES = """
import itertools, os, runpy, sys

script, wanted = sys.argv[1:]
made = itertools.count(1)

def count(*_, **__):
    if next(made) == int(wanted):
        os._exit(0)

if "import keras" in open(script).read():
    import keras
    fit, counting = keras.Model.fit, keras.callbacks.LambdaCallback(on_train_batch_end=count)
    keras.Model.fit = lambda *arguments, **options: fit(*arguments, **options, callbacks=[counting])
else:
    from torch.optim.optimizer import register_optimizer_step_post_hook
    register_optimizer_step_post_hook(count)
runpy.run_path(script, run_name="__main__")
os._exit(1)
"""
DATA = """
import numpy as np
x = np.random.default_rng(0).standard_normal((20_000, {steps}, 16), np.float32)
y = (x[:, 0, 0] > 0).astype("int64")
"""
IN_KERAS = """
import keras
model = keras.Sequential([keras.Input(({steps}, 16)), keras.layers.GRU({hidden}), keras.layers.Dense(2)])
model.compile(keras.optimizers.Adam(), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(x, y, 64, epochs=2000, verbose=0)
"""
IN_TORCH = """
import torch
from torch import nn
rnn, head = nn.GRU(16, {hidden}, batch_first=True), nn.Linear({hidden}, 2)
optimizer = torch.optim.Adam([*rnn.parameters(), *head.parameters()])
examples = torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(y))
for epoch in range(2000):
    for inputs, labels in torch.utils.data.DataLoader(examples, 64, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(rnn(inputs)[0][:, -1]), labels).backward()
        optimizer.step()
"""
PAIRS = {
    "torch and torch, 32 units on 20 steps": (IN_TORCH, {"hidden": 32, "steps": 20}),
    "torch and torch, 256 units on 100 steps": (IN_TORCH, {"hidden": 256, "steps": 100}),
    "Keras and torch, 128 units on 50 steps": (IN_KERAS, {"hidden": 128, "steps": 50}),
}


def seconds(commands, folder):
    """Returns those on the clock, and those of the processor."""
    wall, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        done = subprocess.run([sys.executable, *command], cwd=folder, env=os.environ | ONE_THREAD, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(name, original, sizes):
    with tempfile.TemporaryDirectory() as folder:
        for script, text in (("a.py", original), ("b.py", IN_TORCH)):
            Path(folder, script).write_text((DATA + text).format(**sizes))
        allowed = ["--allow", "initial-values", "--allow", "two-biases"]
        ours = seconds([["-m", "rnnparity", "training", "a.py", "b.py", *allowed, "--json", "r.json"]], folder)
        updates = json.loads(Path(folder, "r.json").read_text())["updates"]
        plain = seconds([["-c", FOR_SOME_UPDATES, script, str(updates)] for script in ("a.py", "b.py")], folder)
    ratios = f"{ours[0] / plain[0]:.2f} | {ours[1] / plain[1]:.2f}"
    print(f"| {name} | {updates} | {ours[0]:.1f} s | {plain[0]:.1f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    print("| pair | updates | rnnparity | yardstick | ratio on the clock | ratio in processor time |")
    for name, pair in PAIRS.items():
        measure(name, *pair)
