"""False alarms on right exports of whole models, and catches of one matrix times 1.001, beside two fixed tolerances.

Run with `make bench-whole`; name runtimes to run only those. The original is always the torch module.
"""

import contextlib
import io
import itertools
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import tensorflow as tf
import torch
import zoo
from calibration import close_in_torch
from polygraphy.comparator import CompareFunc, IterationResult
from polygraphy.logger import G_LOGGER
from zoo_in_keras import ported

from rnnparity.harness.binding.binding import bind
from rnnparity.harness.opening.programs import open_program
from rnnparity.harness.running.calls import outcomes
from rnnparity.harness.settings import DEFAULT_CASES, Settings

COLUMNS = ("models", "cases", "chaotic", "differed", "assert_close", "Polygraphy", "matrices", "caught")
FIXED_TOLERANCE = 1e-5  # of both the others; nothing that they could see may be missed


def in_onnx(name):
    return zoo.export(zoo.made(name), "m.onnx")


def in_openvino(name):
    """With free axes it ignores the lengths, which is a finding and no false alarm; so such models get fixed ones."""
    entry = zoo.made(name)
    return "openvino:" + zoo.export(entry, "m.onnx", free="lengths" not in entry.inputs)


def scripted(name):
    entry = zoo.made(name)
    torch.jit.trace(entry.model, tuple(entry.inputs.values())).save("m.jit")
    return "m.jit"


def exported(name):
    entry = zoo.made(name)
    if "lengths" in entry.inputs:
        return None  # torch.export cannot follow a packed sequence
    if entry.steps:
        entry.inputs["x"] = torch.randn(4, entry.steps, 4)
    torch.export.save(torch.export.export(entry.model, tuple(entry.inputs.values())), "m.pt2")
    return "m.pt2"


def in_keras(name):
    if model := ported(name):
        model.save("m.keras")
        return "m.keras"


def saved_model(name):
    if model := ported(name):
        model.export("saved", verbose=False)
        return "saved"


def lite(name):
    if model := ported(name, zoo.made(name).steps or 20, batch=1):
        with contextlib.redirect_stdout(io.StringIO()):
            Path("m.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
        return "m.tflite"


# How to export a model, and the cases for each.
RUNTIMES = {
    "ONNX Runtime": (in_onnx, 150),
    "OpenVINO": (in_openvino, 100),
    "LiteRT": (lite, 100),
    "Keras": (in_keras, 50),
    "SavedModel": (saved_model, 50),
    "TorchScript": (scripted, 30),
    ".pt2": (exported, 30),
}


def judged(model, export, settings, cases):
    with open_program(model, settings) as original:
        trial = bind([original, export], settings).trial
        yield from outcomes((trial, case) for case in (*trial.leading, *trial.generated(cases, settings.seed)))


def close_in_polygraphy(outcome):
    results = (
        IterationResult({key: array.copy() for key, array in one.items()}) for one in (outcome.got, outcome.wanted)
    )
    return all(CompareFunc.simple()(*results).values())


def measure(name, spec, cases, seed):
    entry, counts, unseen = zoo.made(name), Counter(models=1), 0.0
    pins = {"steps": entry.steps} if entry.steps else {}
    # TorchScript has no signature, so it needs an example.
    settings = Settings(pins=pins, seed=seed, trust=True, data=entry.inputs if spec == "m.jit" else None)
    with open_program(spec, settings) as export:
        for outcome in judged(entry.model, export, settings, cases):
            assert outcome.status != "faulted", (name, outcome.failures)
            if outcome.status in ("undefined", "refused", "not finite"):
                continue
            counts.update(["cases", outcome.status])
            pairs = [(outcome.got[key], outcome.wanted[key]) for key in outcome.gaps]
            counts["assert_close"] += not all(close_in_torch(*pair, "float32") for pair in pairs)
            counts["Polygraphy"] += not close_in_polygraphy(outcome)
            if outcome.status == "differed":
                print(f"false alarm: {name}, {outcome.case.id}, {outcome.gaps}", file=sys.stderr)
        for matrix in (key for key, weight in entry.model.named_parameters() if weight.ndim > 1):
            faulty = zoo.made(name).model
            faulty.get_parameter(matrix).data *= 1.001
            caught, moved = False, 0.0
            for outcome in judged(faulty, export, settings, DEFAULT_CASES):
                moved = max([moved, *(abs(outcome.got[key] - outcome.wanted[key]).max() for key in outcome.gaps)])
                if caught := outcome.status == "differed":
                    break
            counts.update(matrices=1, caught=int(caught))
            if not caught:
                unseen = max(unseen, moved)
                print(f"missed: {name}, {matrix}, which moves no output by more than {moved:.2g}", file=sys.stderr)
    return counts, unseen


def row(name, counts, largest):
    print(f"| {name} | {' | '.join(f'{counts[column]:,}' for column in COLUMNS)} | {largest:.3g} |", flush=True)


def main(runtimes):
    print(f"| runtime | {' | '.join(COLUMNS)} | most that a missed one moves an output |")
    total, largest, seeds = Counter(), 0.0, itertools.count()
    for runtime in runtimes:
        save, cases = RUNTIMES[runtime]
        measured = [measure(name, spec, cases, next(seeds)) for name in zoo.NAMES if (spec := save(name))]
        counts, gap = sum((counts for counts, _ in measured), Counter()), max(gap for _, gap in measured)
        total, largest = total + counts, max(largest, gap)
        row(runtime, counts, gap)
    row("all", total, largest)
    return not total["differed"] and largest < FIXED_TOLERANCE


if __name__ == "__main__":
    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        passed = main(sys.argv[1:] or RUNTIMES)
    sys.exit(0 if passed else 1)
