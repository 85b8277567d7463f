"""`rnnparity training` against starting both scripts, one after the other, and running each to its first update."""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from training_pairs import write_pair
from training_scripts import Recipe

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1")
TO_FIRST_UPDATE = """
import os, runpy, sys
if "import keras" in open(sys.argv[1]).read():
    import keras
    fit, stop = keras.Model.fit, keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_, **__: os._exit(0))
    keras.Model.fit = lambda *arguments, **options: fit(*arguments, **options | {"callbacks": [stop]})
else:
    from torch.optim.optimizer import register_optimizer_step_post_hook
    register_optimizer_step_post_hook(lambda *_: os._exit(0))
runpy.run_path(sys.argv[1], run_name="__main__")
os._exit(1)
"""
DEEP = {"front": "conv", "norm": "batch", "bidirectional": True, "layers": 2, "dropout": 0.2, "optimizer": "Adam"}
PAIRS = {
    "the guide's, with three causes": None,
    "Keras and torch: a convolution, a norm and two BiLSTMs": (Recipe("fit", **DEEP), Recipe("loader", **DEEP)),
    "torch and torch": (Recipe("loader"), Recipe("indices", cell_loop=True)),
}


def seconds(commands, folder):
    """On the clock, and of the processor."""
    wall, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        done = subprocess.run([sys.executable, *command], cwd=folder, env=os.environ | ONE_THREAD, capture_output=True)
        assert done.returncode == 0 or b"DIFFERENT" in done.stdout, done.stderr.decode()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(recipes, rounds):
    with tempfile.TemporaryDirectory() as folder:
        if recipes:
            write_pair(Path(folder), *recipes)
        else:
            shutil.copy(EXAMPLES / "original.py", folder)
            shutil.copy(EXAMPLES / "retrained.py", Path(folder, "port.py"))
        plain = [["-c", TO_FIRST_UPDATE, script] for script in ("original.py", "port.py")]
        ours = [["-m", "rnnparity", "training", "original.py", "port.py"]]
        times = [(seconds(plain, folder), seconds(ours, folder)) for _ in range(rounds)]
    return [statistics.median(own[k] / base[k] for base, own in times) for k in (0, 1)]


if __name__ == "__main__":
    for name, recipes in PAIRS.items():
        wall, processor = measure(recipes, int(sys.argv[1]) if sys.argv[1:] else 3)
        print(f"{wall:.2f} on the clock, {processor:.2f} in processor time: {name}", flush=True)
