import json

import numpy as np
import pytest

from rnnparity.cases.errors import Unavailable, UsageError
from rnnparity.harness.commands.impact.cells.study import study
from rnnparity.harness.settings import Settings


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0, order="ifgo", gate=sigmoid):
    h, c, y = h0, c0, []
    for row in x:
        a = dict(zip(order, np.split(row @ w_ih.T + b_ih + h @ w_hh.T + b_hh, 4, axis=1)))
        c = gate(a["f"]) * c + gate(a["i"]) * np.tanh(a["g"])
        h = gate(a["o"]) * np.tanh(c)
        y.append(h)
    return np.stack(y)


def reordered_lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0):
    return lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0, order="igfo")


def tf1_lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0):
    return reordered_lstm(x, w_ih, w_hh, b_ih + np.repeat((0, 0, 1, 0), len(b_ih) // 4), b_hh, h0, c0)


def onnx_order_lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0):
    return lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0, order="iofg")


def hard_lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0):
    return lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0, gate=lambda a: np.clip(0.2 * a + 0.5, 0, 1))


def swapped_lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0):
    return lstm(x.swapaxes(0, 1), w_ih, w_hh, b_ih, b_hh, h0, c0).swapaxes(0, 1)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Labels that only the first step tells, so that a model needs its memory."""
    stream, path = np.random.RandomState(0), tmp_path_factory.mktemp("data") / "own.npz"
    x = stream.randn(600, 4, 2)
    np.savez(path, x=100 * x, lengths=stream.randint(2, 5, 600), labels=x[:, 0, 0] > 0)
    return path


def test_the_demo_shows_the_drop_the_causes_and_the_recovery(cli, tmp_path):
    done = cli("impact", "--updates", 60, "--json", "demo.json", "--html", "demo.html")
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "demo.json").read_text())
    baseline, retrained, served, *_, retrained_fixed, served_fixed = result["runs"]
    assert (baseline["name"], retrained["name"]) == ("tf1-cell:forget_bias=1", "cudnn-model:feed=batch-major")
    assert all(run["low"] < run["auc"] < run["high"] for run in result["runs"])
    assert baseline["low"] > 0.65
    assert retrained["difference"]["high"] < 0 and served["difference"]["high"] < 0
    assert served["flipped"] > 0.1
    for run in (retrained_fixed, served_fixed):
        assert run["fixes"] == ["axes-swapped", "forget-bias"]
        assert abs(run["auc"] - baseline["auc"]) < 2e-4 and run["flipped"] < 1e-3
    shares = [run["share_won_back"] for run in result["runs"] if run["fixes"] and run["scenario"] == "served"]
    assert shares[0] > 0.5 and sum(shares) == pytest.approx(1, abs=0.01)
    for text in (done.stdout, (tmp_path / "demo.html").read_text()):
        for phrase in ("AUC falls from", "15,337 synthetic", "CPU model", "With both fixes"):
            assert phrase in text


def test_equivalent_sides_differ_by_an_interval_that_includes_zero(cli, tmp_path, data):
    done = cli("impact", "torch", "cudnn-model", "--cell", "gru", "--data", data, "--json", "out.json")
    assert done.stdout.startswith("EQUIVALENT  No measurable change in AUC")
    assert "synthetic" not in done.stdout
    baseline, *others = json.loads((tmp_path / "out.json").read_text())["runs"]
    assert baseline["auc"] > 0.95
    assert [run["difference"]["low"] <= 0 <= run["difference"]["high"] for run in others] == [True, True]


@pytest.mark.parametrize(("port", "cause"), [(reordered_lstm, "gate-order"), (swapped_lstm, "axes-swapped")])
def test_a_function_without_gradients_serves_and_is_repaired(data, port, cause):
    result = study(port, "reference", Settings(), data)
    baseline, served, fixed = result.runs
    assert (baseline.name, served.scenario, fixed.fixes) == ("reference", "served", [cause])
    assert served.difference.high < 0 and served.flipped > 0.05
    assert (fixed.auc, fixed.flipped, fixed.share_won_back) == (baseline.auc, 0, 1)
    assert result.sides[0].name == "reference"
    assert "has no gradients, so it is B here" in result.notes[0]


def test_the_reference_trains_when_neither_side_can(data):
    result = study(lstm, hard_lstm, Settings(pins={"hidden": 5}), data)
    assert [run.trained_on for run in result.runs] == ["reference", "reference"]
    assert result.model.hidden == 5
    text = str(result)
    assert "Trained on the reference, served with B" in text
    assert "gate-activation" in text and "not applied: no edit around B" in text


@pytest.mark.parametrize(("port", "cause"), [(tf1_lstm, "forget-bias"), (onnx_order_lstm, "gate-order")])
def test_a_side_with_its_own_gate_order_gets_a_model_that_suits_it_and_is_matched(data, port, cause):
    baseline, served, fixed = study(reordered_lstm, port, Settings(), data).runs
    assert baseline.auc == baseline.learning[-1].auc  # A serves the model as well as its stand-in did
    assert served.roc != baseline.roc
    assert (fixed.fixes, fixed.roc, fixed.flipped) == ([cause], baseline.roc, 0)


def test_the_reference_follows_a_declared_convention_as_it_does_in_the_verdict(data):
    result = study("reference", "tf-block", Settings(cell="gru"), data, updates=10)
    assert result.comparison.verdict == "equivalent"
    assert [run.auc for run in result.runs] == pytest.approx([result.runs[0].auc] * 3, abs=3e-4)
    assert [run.flipped for run in result.runs] == [0, 0, 0]
    assert "follows the convention that tf-block declares" in result.notes[0]


def test_swapped_axes_with_a_state_refuse_a_batch_that_is_not_square(data):
    with pytest.raises(UsageError, match=r"needs 4 sequences of 4 steps\. Drop --pin batch"):
        study("reference", swapped_lstm, Settings(pins={"batch": 3}, cell="lstm"), data)


def test_an_error_among_the_random_cases_is_shown(data):
    def picky_lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0):
        assert len(x) > 1, "one step"
        return lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0)

    text = str(study("reference", picky_lstm, Settings(), data, updates=1))
    assert text.startswith("ERROR") and "picky_lstm raised AssertionError: one step" in text


def test_a_batch_major_function_is_served_in_its_layout(data):
    result = study("reference", swapped_lstm, Settings(layout="batch-major"), data, updates=10)
    assert (result.comparison.verdict, result.runs[1].flipped) == ("equivalent", 0)


def test_the_seed_alone_decides_the_result(data):
    first, again, other = (study("reference", lstm, Settings(seed=seed), data, updates=5) for seed in (1, 1, 2))
    assert first == again
    assert first.runs != other.runs


def test_predictions_that_are_no_numbers_count_as_chance(data):
    def broken_lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0):
        return lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0) * (np.nan if x.shape[1] > 100 else 1)

    result = study("reference", broken_lstm, Settings(), data, updates=10)
    assert result.runs[1].auc == 0.5
    assert "120 predictions were NaN or infinite" in result.notes[-1]


def test_updates_with_gradients_that_are_no_numbers_are_skipped(cli, tmp_path, data):
    (tmp_path / "port.py").write_text(
        "import torch\n"
        "def tanh(x: torch.Tensor, w_ih, w_hh):\n"
        "    y = [torch.zeros(x.shape[1], len(w_hh))]\n"
        "    for row in x:\n"
        "        # At zero a square root has no finite slope.\n"
        "        y.append(torch.tanh(row @ w_ih.T + y[-1] @ w_hh.T + (0 * w_hh.sum()).sqrt()))\n"
        "    return torch.stack(y[1:])\n"
    )
    done = cli("impact", "port.py:tanh", "--data", data, "--updates", 20, "--json", "out.json")
    assert "port.py:tanh: 20 updates were skipped" in done.stdout
    _, retrained, served = json.loads((tmp_path / "out.json").read_text())["runs"]
    assert retrained["difference"]["high"] < 0
    assert served["flipped"] == 0


def test_a_side_that_fails_on_the_real_batches_is_an_error(data):
    def small_lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0):
        assert x.shape[1] < 100, "too many rows"
        return lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0)

    with pytest.raises(Unavailable, match=r"small_lstm raised AssertionError: too many rows.* on a batch of 128"):
        study("reference", small_lstm, Settings(), data, updates=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "absent.npz"], "Cannot read absent.npz"),
        (["--data", "own.npz", "--json", "own.npz"], "own.npz is an input"),
        (["port.py:f", "--html", "port.py"], "port.py is an input"),
        (["--pin", "steps=1000", "--pin", "input=100"], "too much memory"),
        (["tourch", "torch"], "Did you mean 'torch'?"),
        (["--updates", "0"], "--updates 0 is out of range"),
        (["--pin", "directions=2"], "cannot pin directions"),
        (["--layout", "batch-major"], "--layout describes a function"),
    ],
)
def test_bad_usage_gets_one_message(cli, arguments, message):
    done = cli("impact", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
