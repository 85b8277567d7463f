"""Speed and memory, each measured beside its yardstick in the same run.

Run with `make bench` on an idle machine; name benchmarks to run only those.
"""

import copy
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from authors import NAMES, draw_style, written
from published import fetched
from threadpoolctl import threadpool_limits

from rnnparity.cases.case import Case
from rnnparity.cases.generator import generate
from rnnparity.cases.space import Space
from rnnparity.cases.values import build
from rnnparity.harness import assert_equivalent, compare
from rnnparity.harness.binding.binding import bind
from rnnparity.harness.opening.opening import open_side
from rnnparity.harness.opening.programs import open_program
from rnnparity.harness.settings import Settings
from rnnparity.implementations import registry
from rnnparity.implementations.reference import evaluate

COMMAND = str(Path(sys.executable).with_name("rnnparity"))
MODELS = Path(__file__).with_name("timed_models.py")
PLAIN_COMPARE = sys.executable, Path(__file__).with_name("plain_compare.py")
# Runs the command line, and at its end prints the peak memory of that process alone.
MEASURED = (
    "import atexit; from rnnparity.harness.cli import main\n"
    "def report(): from rnnparity.harness.opening.workers.serve import peak_memory; print(peak_memory())\n"
    "atexit.register(report); main()"
)


def run(*command, **options):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True, **options).stdout


def seconds(*jobs, repeats=5):
    """The median time of each job, taking turns so that a slow spell hits them alike."""
    times = [[] for _ in jobs]
    for _ in range(repeats):
        for job, taken in zip(jobs, times):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def report(what, ours, theirs, limit, unit="s"):
    met = "met" if ours <= limit * theirs else "NOT MET"
    print(f"| {what} | {ours:.3g} {unit} | {theirs:.3g} {unit} | {ours / theirs:.2f} | {limit:g}: {met} |", flush=True)


def megabytes(*arguments):
    return int(run(sys.executable, "-P", "-c", MEASURED, *arguments).split()[-1]) / 1024


def plain():
    spaces = [Space(cell, support=support) for cell, support in registry.choose("torch").support.items()]
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([asdict(case) for space in spaces for case in generate(space, 100, 0)], file)
        file.flush()
        script = Path(__file__).with_name("plain_script.py")
        times = seconds(lambda: run(COMMAND, "compare", "torch"), lambda: run(sys.executable, script, file.name))
    report("`compare torch` / a plain `assert_close` script, 400 cases", *times, 1)
    report("its own process's peak memory / 300 MB", megabytes("compare", "torch"), 300, 1, "MB")


def pinned():
    space = Space("lstm", support=registry.choose("torch").support["lstm"], pins={"hidden": 512})
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([asdict(case) for case in generate(space, 100, 0)], file)
        file.flush()
        script, ours = Path(__file__).with_name("plain_script.py"), ("torch", "--cell", "lstm", "--pin", "hidden=512")
        times = seconds(
            lambda: run(COMMAND, "compare", *ours), lambda: run(sys.executable, script, file.name), repeats=1
        )
    report("`compare torch`, an LSTM with hidden=512 / the plain script", *times, 0.5)


def faulty():
    port = Path(__file__).parents[2] / "docs" / "examples" / "port.py"
    jobs = [partial(compare, f"{port}:{name}", pin={"hidden": 1024}) for name in ("tf1_style", "lstm")]
    report("a faulty function with hidden=1024, with its causes / a right one", *seconds(*jobs, repeats=1), 2)


def frameworks():
    (yardstick,) = seconds(lambda: run(COMMAND, "compare", "torch"))
    for name, limit in (("flax", 10), ("keras-jax", 10), ("keras-tensorflow", 6)):
        (taken,) = seconds(partial(run, COMMAND, "compare", name), repeats=1)
        report(f"`compare {name}` / `compare torch`", taken, yardstick, limit)


def files():
    """The yardstick loads a torch file and its conversion to ONNX, and runs both on inputs of the same sizes."""
    import torch

    script = Path(__file__).with_name("plain_files.py")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for what, inputs, hidden, layers, given in (
            ("a model of 200 MB against its conversion", 1024, 1024, 6, None),
            ("a model on an `--inputs` file of 160 MB", 200, 128, 1, (200, 1000, 200)),
        ):
            torch.save(torch.nn.LSTM(inputs, hidden, layers).state_dict(), "m.pt")
            run(COMMAND, "convert", "m.pt", "m.onnx", "--force")
            space = Space("lstm", pins={"input": inputs, "hidden": hidden, "layers": 1, "directions": 1}, trained=True)
            shapes = [given] if given else [(case.steps, case.batch, inputs) for case in generate(space, 100, 0)]
            np.savez("x.npz", *(np.random.RandomState(0).randn(*shape).astype(np.float32) for shape in shapes))
            ours = partial(run, COMMAND, "compare", "m.pt", "m.onnx", *(("--inputs", "x.npz") if given else ()))
            report(
                f"{what} / a plain run of both",
                *seconds(ours, partial(run, sys.executable, script), repeats=1),
                5 if given else 1.6,
            )


def polygraphy():
    from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
    from polygraphy.comparator import Comparator
    from polygraphy.logger import G_LOGGER

    from rnnparity.implementations.frameworks.onnx.operators import build_model, inputs_of

    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    space = Space("lstm", support=registry.choose("onnxruntime").support["lstm"])
    problems = [build(case) for case in generate(space, 500, 0)]
    models = [(build_model(problem).SerializeToString(), inputs_of(problem)) for problem in problems]

    def theirs():
        for model, inputs in models:
            runners = [OnnxrtRunner(SessionFromOnnx(model), name=name) for name in "ab"]
            assert Comparator.compare_accuracy(Comparator.run(runners, data_loader=[inputs]))

    times = seconds(lambda: assert_equivalent("onnxruntime", cell="lstm", cases=500), theirs, repeats=3)
    report("per case, on ONNX Runtime / Polygraphy on the same 500 LSTMs", *(2 * t for t in times), 1, "ms")


def reference():
    import torch

    from rnnparity.implementations.frameworks.torch.layers import build_layer, run_layer

    torch.set_num_threads(1)
    problem = build(Case(steps=100, batch=32, input=256, hidden=256, dtype="float64"), gradients=True)
    layer = build_layer(problem)
    for what, one in (("forward", replace(problem, cotangents=None)), ("with gradients", problem)):
        with threadpool_limits(1):
            times = seconds(lambda one=one: evaluate(one), lambda one=one: run_layer(layer, one), repeats=7)
        report(f"the reference / torch in float64, LSTM, T=100, B=32, I=H=256, {what}", *times, 2)


def scaling():
    """The sizes that 1,000 cases happen to draw vary with the seed, so that yardstick is a mean over ten seeds."""

    def measured(cases, seed):
        start = time.perf_counter()
        peak = megabytes("compare", "torch", "--cell", "lstm", "--cases", cases, "--seed", seed)
        return time.perf_counter() - start, peak

    short = [measured(1000, seed) for seed in range(5)]
    taken, peak = measured(10_000, 0)
    short += [measured(1000, seed) for seed in range(5, 10)]
    times, peaks = zip(*short)
    report("10,000 cases / 1,000 cases, time", taken, statistics.mean(times), 10)
    report("10,000 cases / 1,000 cases, peak memory", peak, statistics.mean(peaks), 1.2, "MB")


def streaming():
    folder = Path(fetched("model_1.onnx")).parent
    sides = folder / "model_1.onnx", fetched("model_1.tflite")
    with ExitStack() as opened, tempfile.TemporaryDirectory() as scratch:
        trial = bind([opened.enter_context(open_program(str(side), Settings())) for side in sides], Settings()).trial
        problems = (trial.recipe.build(trial.adapted(case)) for case in trial.generated(100, 0))
        frames = [problem.values[problem.inputs[0].name].astype(np.float32).reshape(-1, 1, 257) for problem in problems]
        np.savez(f"{scratch}/frames.npz", *frames)
        script = Path(__file__).with_name("plain_streaming.py"), folder, f"{scratch}/frames.npz"
        times = seconds(lambda: run(COMMAND, "compare", *sides), lambda: run(sys.executable, *script))
    report(f"DTLN, ONNX against TFLite / a plain script on the same {sum(map(len, frames)):,} frames", *times, 2.5)

    short, long = (whole_tree("compare", *sides, "--cases", 10, "--pin", f"steps={steps}") for steps in (300, 3000))
    report("the same on 3,000 steps / on 300, time", long[0], short[0], 10)
    report("the same, peak memory", long[1], short[1], 10, "MB")


def whole_tree(*arguments, command=COMMAND):
    """The seconds that a command takes, and the peak megabytes of it and its workers together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([command, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 2**20


def large():
    """The yardstick is two processes that each load one side and run it once."""
    import torch
    import zoo

    entry = zoo.Entry(zoo.Net(zoo.every, rnn=zoo.lstm(1024, 1024, num_layers=3), head=zoo.L(1024, 8)).eval(), {})
    entry.inputs["x"] = torch.randn(1, 8, 1024)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        zoo.export(entry, "m.onnx")
        torch.jit.trace(entry.model, entry.inputs["x"]).save("m.jit")
        alone = (
            "import torch; torch.jit.load('m.jit')(torch.zeros(1, 8, 1024))",
            "import numpy, onnxruntime\n"
            "onnxruntime.InferenceSession('m.onnx').run(None, {'x': numpy.zeros((1, 8, 1024), 'float32')})",
        )
        needed = sum(whole_tree("-c", code, command=sys.executable)[1] for code in alone)
        peak = whole_tree("compare", "m.jit", "m.onnx", "--trust")[1]
    report("a model of 100 MB: peak memory beyond its runtimes' / 350 MB", peak - needed, 350, 1, "MB")


def impact():
    """Two ONNX classifiers with an LSTM of 64 units, on sequences of 50 steps and 16 features."""
    import torch
    import zoo

    torch.manual_seed(0)
    entry = zoo.Entry(zoo.Net(zoo.last, rnn=zoo.lstm(16, 64), head=zoo.L(64, 1)).eval(), {"x": torch.randn(3, 50, 16)})
    script, ours = Path(__file__).with_name("plain_impact.py"), ("impact", "a.onnx", "b.onnx", "--data", "d.npz")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        zoo.export(entry, "a.onnx"), zoo.export(entry, "right.onnx")
        faulty = copy.deepcopy(entry)
        faulty.model.rnn.bias_ih_l0.data[64:128] += 1
        zoo.export(faulty, "faulty.onnx")
        peaks = []
        for count, aims in ((10_000, {"right": 1.5, "faulty": 3}), (100_000, {"right": 0.8, "faulty": 2})):
            x = torch.randn(count, 50, 16)
            with torch.no_grad():
                scores = torch.cat([entry.model(batch)[:, 0] for batch in x.split(1000)])
            np.savez("d.npz", x=x, labels=scores > scores.median())
            for kind in ("faulty", "right"):
                shutil.copy(f"{kind}.onnx", "b.onnx")
                jobs = partial(run, COMMAND, *ours), partial(run, sys.executable, script)
                times = seconds(*jobs, repeats=7 if count == 10_000 else 3)
                report(f"`impact` on {count:,} examples, a {kind} B / a plain script", *times, aims[kind])
            peaks.append(whole_tree(*ours)[1])
    report("the same on 100,000 examples / on 10,000, peak memory", peaks[1], peaks[0], 1.2, "MB")


def on_data():
    """A torch classifier against its export, on the same sizes as `impact`."""
    ours = COMMAND, "compare", f"{MODELS}:classifier", "m.onnx", "--data", "d.npz"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run(sys.executable, MODELS)
        for count, aim in ((10_000, 1), (100_000, 0.7)):
            np.savez("d.npz", x=np.random.default_rng(0).standard_normal((count, 50, 16), np.float32))
            jobs = partial(run, *ours), partial(run, *PLAIN_COMPARE, "classifier", "m.onnx", "d.npz")
            times = seconds(*jobs, repeats=7 if count == 10_000 else 3)
            report(f"`compare --data` on {count:,} examples / a plain script", *times, aim)


def heavy():
    """A speech recogniser against its export, on four utterances."""
    ours = COMMAND, "compare", f"{MODELS}:transcriber", "transcriber.onnx", "--data", "speech.npz"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run(sys.executable, MODELS)
        script = partial(run, *PLAIN_COMPARE, "transcriber", "transcriber.onnx", "speech.npz")
        yardstick, only_data = seconds(script, partial(run, *ours, "--only-data"), repeats=3)
        word, verdict = map(statistics.median, zip(*(first_word_and_end(ours) for _ in range(3))))
    report("a heavy model: the word on the example / a plain script", word, yardstick, 1.2)
    report("the same: the verdict", verdict, yardstick, 4)
    report("the same: the verdict with `--only-data`", only_data, yardstick, 3)


def first_word_and_end(command):
    """The seconds until a command has written its first line to stderr, and until it has ended."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        line, word = process.stderr.readline(), time.perf_counter() - start
        process.communicate()
    assert "agree" in line and process.returncode == 0, line
    return word, time.perf_counter() - start


def broken():
    """A two-layer enhancer on one second of audio."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run(sys.executable, MODELS)
        commands = [
            (COMMAND, "compare", f"{MODELS}:enhancer", f"{name}.onnx", "--data", "second.npz")
            for name in ("right", "attribute", "activation")
        ]
        right, *wrong = seconds(*(partial(subprocess.run, one, capture_output=True) for one in commands), repeats=1)
    for what, taken in zip(("a wrong attribute", "an unexplained fault"), wrong):
        report(f"a whole model with {what} / the right one", taken, right, 3)


def recognition():
    """Of right cells in random styles."""
    styles = [draw_style(np.random.RandomState(seed)) for seed in range(200)]
    for what, names in (("usual names", NAMES[:3]), ("names that tell nothing", NAMES[3:])):
        cells = [written(style) for style in styles if style.names in names]
        times = [seconds(lambda cell=cell: open_side(cell), repeats=1)[0] for cell in cells]
        report(f"recognising {len(cells)} cells with {what}, median / 1 s", statistics.median(times), 1, 1)
        report("the slowest of them / 1 s", max(times), 1, 1)


def start():
    report("`rnnparity --help` / 0.3 s", *seconds(lambda: run(COMMAND, "--help")), 0.3, 1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text("def test_it(): assert True\n")
        pytest = [sys.executable, "-m", "pytest", "-q"]
        times = seconds(
            lambda: run(*pytest, cwd=folder), lambda: run(*pytest, "-p", "no:rnnparity", cwd=folder), repeats=41
        )
    report("pytest's start with the plugin / without it", *times, 1.05)


def matrix():
    with tempfile.TemporaryDirectory() as folder:
        # It exits with 1, because some of the frameworks' code paths do differ.
        command = [COMMAND, "matrix", "--jobs", "2", "--json", "m.json"]
        times = seconds(lambda: subprocess.run(command, cwd=folder, capture_output=True), repeats=1)
        squares = len(json.loads(Path(folder, "m.json").read_text())["squares"])
    report(f"the default matrix, {squares} results on two cores / 5 minutes", *times, 300, 1)


if __name__ == "__main__":
    jobs = start, recognition, plain, pinned, faulty, frameworks, files
    jobs += reference, polygraphy, scaling, streaming, large, heavy, broken, on_data, impact, matrix
    benchmarks = {job.__name__: job for job in jobs}
    print("| what | rnnparity | yardstick | ratio | aim |")
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
