"""`record`, and its file as a side."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from firmware import Amp, causes, export, export_one_step, library, signal

from rnnparity import UsageError, compare, impact, record

STORED = Path(__file__).parents[4] / "stored"
MODEL = Amp(2, 3)
DATA = np.stack([signal(10, 2, seed) for seed in range(6)])


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    return record(MODEL, tmp_path_factory.mktemp("golden") / "golden.npz", data=DATA, cases=12)


@pytest.mark.parametrize(
    "side",
    [
        lambda: MODEL,
        lambda: library(MODEL),
        lambda: onnx.load(export(MODEL, "free.onnx")),
        lambda: onnx.load(export(MODEL, "fixed.onnx", batch=1, steps=7)),
        lambda: onnx.load(export_one_step(MODEL, "step.onnx")),
    ],
    ids=["itself", "function", "free sizes", "fixed sizes", "one step"],
)
def test_a_right_port_passes_against_a_recording(golden, side):
    result = compare(golden, side())
    assert result.equivalent and result.resolution.share, str(result)


def test_a_recording_may_be_either_side_or_both(golden):
    other = Amp(2, 3)
    other.head.weight.data[0, 0] += 1e-3
    assert compare(MODEL, golden).equivalent and compare(golden, golden).equivalent
    assert compare(other, golden).verdict == "different"
    assert compare(golden, record(other, "other.npz", data=DATA, cases=12)).verdict == "different"


def test_the_cause_is_planted_in_the_side_that_runs(golden):
    faulty = Amp(2, 3)
    faulty.lstm.bias_ih_l0.data[10:20] += 1
    result = compare(golden, faulty)
    assert causes(result) == {"forget-bias": -1}
    assert result.sections[0].beginning.row == 0
    assert compare(golden, faulty, case=result.smallest_case.id).cases_run == 1


def test_gradients_are_recorded_too(golden):
    class Detached(Amp):
        def forward(self, x):
            return super().forward(0.5 * x + 0.5 * x.detach())

    result = compare(golden, Detached(2, 3))
    assert list(causes(result)) == ["backward-only"]
    assert compare(golden, Detached(2, 3), allow=["backward-only"]).equivalent


def test_a_half_type_is_named_and_can_be_allowed(golden):
    half = Amp(2, 3).to(torch.bfloat16)
    assert list(causes(compare(golden, half))) == ["reduced-precision"]
    assert compare(golden, half, allow=["reduced-precision"]).equivalent


def test_impact_scores_a_recording_on_the_data_that_it_holds(golden):
    labels = MODEL(torch.tensor(DATA)).argmax(-1).numpy()
    for sides in (golden, MODEL), (MODEL, golden):
        assert impact(*sides, data={"x": DATA, "labels": labels}, max_flipped=0)
    assert not impact(golden, library(MODEL, order="gfio"), data={"x": DATA, "labels": labels}, max_flipped=0)
    with pytest.raises(UsageError, match="was not recorded on this data"):
        impact(golden, MODEL, data=DATA + 1)


def test_a_streaming_model_is_recorded_with_its_state_fed_back():
    step = onnx.load(export_one_step(MODEL, "step.onnx"))
    golden = record(step, "step.npz", cases=12)
    assert compare(golden, step).equivalent
    other = Amp(2, 3)
    other.lstm.weight_hh_l0.data *= 1.01
    assert compare(golden, onnx.load(export_one_step(other, "other.onnx"))).verdict == "different"


def test_cells_are_recorded_in_the_same_format():
    assert compare(record("reference", "cells.npz", cell="gru", cases=20), "reference").equivalent
    arrays = dict(np.load("cells.npz"))
    np.savez("wrong.npz", **{name: 1.01 * a if name.endswith("/y") else a for name, a in arrays.items()})
    assert compare("wrong.npz", "reference").verdict == "different"


def test_nothing_is_overwritten_and_no_half_file_is_left(golden):
    with pytest.raises(UsageError, match="--force"):
        record(MODEL, golden)
    with pytest.raises(UsageError, match="second call"):
        record(lambda x: x + np.random.default_rng().random(), "noisy.npz", data=DATA)
    assert not list(Path().iterdir())


def test_a_later_format_or_a_damaged_file_is_refused(golden):
    arrays = dict(np.load(golden))
    about = json.loads(str(arrays["about"]))
    np.savez("later.npz", **arrays | {"about": json.dumps(about | {"format": 99})})
    with pytest.raises(UsageError, match="has format 99"):
        compare("later.npz", MODEL)
    np.savez("gutted.npz", about=arrays["about"])
    with pytest.raises(UsageError, match="damaged recording"):
        compare("gutted.npz", MODEL)


def test_recordings_that_were_stored_keep_opening():
    assert compare(STORED / "recording-1.npz", Amp(2, 3)).equivalent
    with pytest.raises(UsageError, match="holds 2 sides"):
        compare(STORED / "gpu-recording-1.npz", "reference")
    assert compare(f"{STORED / 'gpu-recording-1.npz'}:torch", "reference").equivalent


def test_pytest_writes_a_golden_file_when_asked_and_else_compares_with_it(pytester):
    pytester.makepyfile(
        """
        from firmware import Amp
        from rnnparity import assert_equivalent

        def test_unchanged():
            assert_equivalent("golden.npz", Amp(), cases=8)
        """
    )
    pytester.runpytest_inprocess().assert_outcomes(failed=1)
    pytester.runpytest_inprocess("--rnnparity-record").assert_outcomes(passed=1)
    pytester.runpytest_inprocess().assert_outcomes(passed=1)
