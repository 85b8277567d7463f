"""`impact` for two whole models, against the metrics worked out directly."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from zoo import export, made

from rnnparity.harness import UsageError
from rnnparity.harness.commands.impact.metrics.task import Asked
from rnnparity.harness.commands.impact.models.run import price
from rnnparity.harness.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore")
STREAM = np.random.RandomState(0)
X = STREAM.randn(601, 5, 7).astype(np.float32)


def pair(name, wiring=None, **options):
    """An export, the same with two gates swapped, and what each returns."""
    right, wrong = made(name, wiring), made(name, wiring)
    for weight in wrong.model.rnn.parameters():
        first, second, *others = weight.data.chunk(len(weight) // wrong.model.rnn.hidden_size)
        weight.data = torch.cat([second, first, *others])
    export(right, "a.onnx", **options), export(wrong, "b.onnx", **options)
    return [lambda *x, m=one.model: m(*map(torch.tensor, x)).detach().numpy() for one in (right, wrong)]


def priced(metric=None, **arrays):
    np.savez("d.npz", **arrays)
    return price("a.onnx", "b.onnx", Asked(metric), Settings(data="d.npz"))


def auc(scores, labels):
    return (scores[labels][:, None] > scores[~labels]).mean()


def test_auc_flips_the_examples_that_move_and_what_a_repair_wins_back(cli):
    a, b = (model(X) for model in pair("bidirectional gru"))
    margins = [one[:, 1] - one[:, 0] for one in (a, b)]
    labels = margins[0] + STREAM.normal(0, 0.02, len(X)) > np.median(margins[0])
    np.savez_compressed("d.npz", X=X, y=labels[:, None])
    done = cli("impact", "a.onnx", "b.onnx", "--data", "d.npz", "--json", "r.json", "--html", "r.html")
    record = json.loads(Path("r.json").read_text())
    first, second, mended = record["runs"]
    assert [run["value"] for run in record["runs"]] == pytest.approx([auc(margins[k], labels) for k in (0, 1, 0)], 1e-4)
    assert first["metric"] == "auc" and first["low"] < first["value"] < first["high"]
    assert second["difference"]["low"] < second["value"] - first["value"] < second["difference"]["high"] < 0
    assert (second["flipped"], mended["flipped"]) == (pytest.approx(np.mean(a.argmax(1) != b.argmax(1))), 0)
    assert [one["example"] for one in record["moved"]] == list(np.argsort(-abs(a - b).max(1))[:5])
    assert (done.returncode, "AUC falls" in done.stdout, record["repaired"]) == (0, True, ["gate-order"])
    cli("report", "r.json", "--html", "again.html")
    assert "AUC falls" in Path("r.html").read_text() == Path("again.html").read_text()


def test_accuracy_for_each_real_step():
    lengths, tokens = STREAM.randint(1, 9, 300), STREAM.randint(1, 50, (300, 9))
    a, b = (model(tokens, lengths).argmax(-1) for model in pair("tagger"))
    real = np.arange(8) < lengths[:, None]
    runs = priced(tokens=tokens, lengths=lengths, labels=np.pad(a, ((0, 0), (0, 1)))).runs
    assert [(run.metric, run.value) for run in runs[:2]] == [("accuracy", 1), ("accuracy", (a == b)[real].mean())]


@pytest.mark.parametrize("one_hot", [False, True])
def test_accuracy_with_a_fixed_batch_that_does_not_divide_the_examples(one_hot):
    x = STREAM.randn(103, 9, 6).astype(np.float32)
    outputs, labels = [model(x) for model in pair("classifier", free=False)], STREAM.randint(0, 3, 103)
    runs = priced(x=x, labels=np.eye(3)[labels] if one_hot else labels).runs
    assert [run.value for run in runs[:2]] == pytest.approx([np.mean(y.argmax(1) == labels) for y in outputs])


def test_squared_error_of_a_time_major_model_and_no_labels():
    names = {"dynamic_axes": {"x": {0: "time", 1: "batch"}}}
    x = X.transpose(1, 0, 2)
    a, b = (model(x) for model in pair("gru", lambda n, x: zoo.every(n, x.transpose(0, 1)).transpose(0, 1), **names))
    runs = priced(x=x, targets=a + 0.1).runs
    assert [(run.metric, run.flipped) for run in runs] == [("mse", None)] * 3
    assert [run.value for run in runs] == pytest.approx([0.01, np.mean((b - a - 0.1) ** 2), 0.01], 1e-4)
    bare = priced(x=x)
    assert (bare.runs[1].value, bare.runs[1].flipped) == (None, pytest.approx(np.mean((a > 0) != (b > 0))))
    assert bare.moved[0].example == abs(a - b).max(axis=(0, 2)).argmax()


CLASSES = np.arange(601) % 2


@pytest.mark.parametrize(
    ("metric", "arrays", "message"),
    [
        (None, {"labels": CLASSES[:-1]}, r"labels in d\.npz has shape \(600,\), and x holds 601 examples"),
        (None, {"labels": np.ones((601, 3))}, "labels has 3 values for each example, and .* has 2"),
        (None, {"labels": 0 * CLASSES}, "labels has one class only"),
        (None, {"labels": np.arange(601) % 3}, "labels runs from 0 to 2"),
        (None, {"y_train": CLASSES, "y_test": CLASSES}, "holds y_train and y_test"),
        (None, {"x": X[..., :5]}, r"x in d\.npz has shape \(601, 5, 5\), and a\.onnx takes x as \[.*, 7\]"),
        ("mse", {"labels": CLASSES}, "no squared error"),
        ("auc", {}, "needs an array named labels"),
        ("f1", {"labels": CLASSES}, "Unknown metric"),
    ],
)
def test_bad_data_is_named(metric, arrays, message):
    export(made("bidirectional gru"), "a.onnx"), export(made("bidirectional gru"), "b.onnx")
    with pytest.raises(UsageError, match=message):
        priced(metric, **{"x": X} | arrays)
