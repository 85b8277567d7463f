"""`rnnparity gpu`, as far as a CPU takes it; and what it has recorded on GPUs."""

import json
import os
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from rnnparity.cases.case import parse_id
from rnnparity.cases.thresholds import THRESHOLD
from rnnparity.cases.values import build
from rnnparity.harness.commands.gpu import run, steps, typed
from rnnparity.harness.judging.cells.expectation import expect
from rnnparity.harness.judging.diff import gaps
from rnnparity.implementations import registry
from rnnparity.implementations.conventions.switches import CANONICAL
from rnnparity.implementations.cudnn.model import CudnnModel
from rnnparity.reports.gpu import GpuRun, gpu_lines
from rnnparity.reports.html.page import to_html
from rnnparity.reports.stored import to_json
from rnnparity.reports.terminal import plain

WITHOUT_GPU = {"env": os.environ | {"CUDA_VISIBLE_DEVICES": ""}}


def departures(path):
    """The recorded tensors that are not `cudnn-model`'s up to rounding."""
    with np.load(path) as file:
        arrays = dict(file)
    assert json.loads(str(arrays.pop("about")))["format"] == 1 and arrays
    found = []
    for call in dict.fromkeys(name.rpartition("/")[0] for name in arrays):
        problem = build(parse_id(call.partition("/")[2]), gradients=True)
        modelled, expected = CudnnModel().run(problem), expect(problem, CANONICAL, 0.0)
        recorded = {name: arrays[f"{call}/{name}"].astype(float) for name in modelled}
        apart = gaps(recorded, replace(expected, values=modelled))
        found += [f"{call}/{name}" for name, gap in apart.items() if not gap <= THRESHOLD]
    return found


@pytest.fixture
def rehearsed(tmp_path, monkeypatch):
    """Runs some steps, and gives the result and every record that was saved before it."""

    def rehearse(*names, budget=600, change=lambda job: job):
        def chosen(*arguments):
            return (change(job) for job in steps.jobs(*arguments) if (job.step.name, job.adapter) in names)

        monkeypatch.setattr(run, "jobs", chosen)
        return run.run_gpu(budget, tmp_path / "gpu.npz", True, (saved := []).append), saved

    return rehearse


def test_the_model_gives_what_was_recorded(rehearsed, tmp_path):
    """To hold it against a real GPU, put that run's gpu.npz into tests/recorded."""
    result, _ = rehearsed(("checksums", "torch"))
    assert (result.verdict, result.steps[0].detail) == ("equivalent", "22 of 22 within 2e-05")
    for path in (own := tmp_path / "gpu.npz", *Path(__file__).parents[2].glob("recorded/*.npz")):
        assert departures(path) == []
    arrays = dict(np.load(own))
    name = next(name for name in arrays if name.endswith("/d_c0"))
    np.savez(own, **arrays | {name: arrays[name] * 1.001})
    assert departures(own) == [name]


def test_a_failing_step_costs_no_other_and_each_is_saved_before_the_next(rehearsed):
    def spoilt(job):
        if job.step.name == "projections":
            return replace(job, run=lambda *_: 1 / 0)
        wrong = steps.replace(job.step, side="cudnn-model:feed=batch-major")
        return replace(job, step=wrong) if job.step.name == "float16" else job

    result, saved = rehearsed(*((name, "cudnn-model") for name in ("projections", "float16", "float64")), change=spoilt)
    assert [step.status for step in result.steps] == ["failed", "failed", "passed"] and result.verdict == "different"
    assert [sum(step.status != "not-run" for step in one.steps) for one in saved] == [0, 1, 2]
    for text in (to_html(result), plain(gpu_lines(result))):
        assert all(words in text for words in ("ZeroDivisionError", "axes-swapped", "says nothing of cuDNN"))


def test_an_absent_framework_is_listed_and_time_runs_out(rehearsed, monkeypatch):
    monkeypatch.setitem(registry.BUILT_IN, "flax", replace(registry.BUILT_IN["flax"], needs=("no_such_module",)))
    names = ("projections", "cudnn-model"), ("float16", "flax")
    result, _ = rehearsed(*names)
    assert ([step.status for step in result.steps], result.verdict) == (["passed", "absent"], "equivalent")
    result, _ = rehearsed(*names, budget=0.01)
    assert ([step.status for step in result.steps], result.verdict) == (["not-run", "absent"], "inconclusive")


def test_the_drop_and_the_whole_model(rehearsed):
    result, _ = rehearsed(("the AUC drop", "cudnn-model"), ("a whole model", "torch"))
    assert [step.status for step in result.steps] == ["passed", "passed"], plain(gpu_lines(result))


def test_every_step_for_a_gpu_names_a_real_side(tmp_path):
    planned = list(steps.jobs(None, rehearsal=False))
    sides = [registry.choose(job.step.side).entry for job in planned if job.step.side.startswith(job.adapter)]
    assert {side.name for side in sides} == {name for name, entry in registry.BUILT_IN.items() if entry.gpu}
    assert planned[0].step.name == "checksums" and "TF32" in {job.step.name for job in planned}


def test_a_typed_command_is_a_step_and_its_failure_is_shown_as_it_was_printed(rehearsed, monkeypatch):
    wrong = typed.Command("typed", "cudnn-model:feed=batch-major", "compare {} --cell gru --cases 10")
    commands = wrong, replace(wrong, expected="different"), replace(wrong, needs="no_such_module")
    monkeypatch.setattr(steps, "COMMANDS", commands)
    result, _ = rehearsed(("typed", "torch"))
    assert [step.status for step in result.steps] == ["failed", "passed", "absent"]
    assert msgspec.json.decode(to_json(result), type=GpuRun) == result
    for text in (to_html(result), plain(gpu_lines(result))):
        assert "rnnparity compare cudnn-model:feed" in text and "fix: transpose" in text


def test_without_a_gpu_it_says_so_and_writes_nothing(cli, tmp_path):
    done = cli("gpu", **WITHOUT_GPU)
    assert (done.returncode, "NVIDIA GPU" in done.stderr, list(tmp_path.iterdir())) == (3, True, [])
    model = "rnnparity.implementations.cudnn.sample_model:net"
    done = cli("compare", f"cuda:{model}", model, **WITHOUT_GPU)
    assert (done.returncode, "NVIDIA GPU" in done.stdout) == (3, True)
