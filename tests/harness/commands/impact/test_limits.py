"""The limits of `impact`, against the figures worked out directly."""

import copy
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pytest
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from sklearn.metrics import accuracy_score, mean_squared_error, roc_auc_score
from sklearn.metrics.pairwise import paired_cosine_distances

from rnnparity import UsageError, assert_no_worse, impact
from rnnparity.harness.commands.impact.metrics.scorer import Scorer, score
from rnnparity.harness.commands.impact.metrics.task import Asked
from rnnparity.harness.commands.impact.models.limits import Limits, hold

pytestmark = pytest.mark.filterwarnings("ignore")
LOGITS = np.random.RandomState(0).randn(100, 4)
CLASSES = LOGITS.argmax(1)
X = np.random.RandomState(1).randn(60, 9, 5).astype(np.float32)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def held(a, b, labels=None, real=None, asked=None, **limits):
    outputs = [side if isinstance(side, dict) else {"y": side} for side in (a, b)]
    return hold(Limits(**limits), score(dict(zip("ab", outputs)), labels, real, asked), lambda example: "")


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


def snr(a, b):
    return 10 * np.log10(np.sum(a**2) / np.sum((a - b) ** 2))


@pytest.mark.parametrize("seed", range(10))
def test_cosine_and_snr_are_those_of_each_example_s_real_steps_in_any_batches(seed):
    stream = np.random.RandomState(seed)
    a = stream.randn(40, 6, 3) * 10.0 ** stream.randint(-6, 6, (40, 1, 1))
    b = a * (1 + stream.rand(40, 1, 1) * stream.randn(*a.shape))
    real = np.arange(6) < stream.randint(1, 7, (40, 1))
    b[~real] = np.nan
    scorer = Scorer(["a", "b"], None, Asked(), {"y": 1})
    for rows in np.array_split(np.arange(40), stream.randint(1, 9)):
        scorer.add([{"y": a[rows]}, {"y": b[rows]}], None, real[rows])
    pairs = [(a[k, real[k]].reshape(1, -1), b[k, real[k]].reshape(1, -1)) for k in range(40)]
    cosines = np.array([1 - paired_cosine_distances(*pair)[0] for pair in pairs])
    ratios = np.array([snr(*pair) for pair in pairs])
    limits = hold(Limits(min_cosine=0.95, min_snr=10), scorer.finish(), str)
    for limit, expected in zip(limits, (cosines, ratios), strict=True):
        assert limit.value == pytest.approx(expected.min())
        assert (limit.met, limit.below) == (False, np.sum(expected < limit.limit))
        assert [worst.example for worst in limit.worst] == list(np.argsort(expected)[:5])


@pytest.mark.parametrize("seed", range(5))
def test_the_drop_is_scikit_learn_s_and_a_gain_is_no_drop(seed):
    stream = np.random.RandomState(seed)
    truth = stream.randn(300, 3)
    a, b = (truth + noise * stream.randn(300, 3) for noise in (0.3, 1))
    tasks = [
        (slice(None), truth.argmax(1), lambda y: accuracy_score(truth.argmax(1), y.argmax(1))),
        (slice(1), truth[:, 0] > 0, lambda y: roc_auc_score(truth[:, 0] > 0, y[:, 0])),
        (slice(None), truth, lambda y: -mean_squared_error(truth, y)),
    ]
    for columns, labels, metric in tasks:
        (limit,) = held(a[:, columns], b[:, columns], labels, max_drop=0.01)
        assert (limit.met, limit.value) == (False, pytest.approx(metric(a) - metric(b)))
        assert held(b[:, columns], a[:, columns], labels, max_drop=0)[0].met


def test_a_limit_is_met_exactly_at_its_value_and_the_examples_to_blame_are_named():
    b = changed(LOGITS, [7, 30, 31], -LOGITS[[7, 30, 31]])
    assert [limit.met for limit in held(LOGITS, b, CLASSES, max_drop=0.03, max_flipped=0.03)] == [True, True]
    for limit in held(LOGITS, b, CLASSES, max_drop=0.029, max_flipped=0.029):
        assert (limit.met, [worst.example for worst in limit.worst]) == (False, [7, 30, 31])
    assert all(limit.met for limit in held(LOGITS, LOGITS, CLASSES, max_drop=0, min_cosine=1, min_snr=1000))


@pytest.mark.parametrize("sides", ["a", "b", "ab"])
def test_one_nan_misses_even_the_loosest_limits(sides):
    a, b = (changed(LOGITS, (5, 0), np.nan) if side in sides else LOGITS for side in "ab")
    limits = held(a, b, CLASSES, max_drop=0.9, max_flipped=1, min_cosine=-1, min_snr=-100)
    assert [(limit.met, limit.broken, limit.worst[0].example) for limit in limits] == [(False, 1, 5)] * 4
    assert "NaN or infinity for 1 of 100 examples" in str(limits[0])


def test_what_is_left_out_does_not_help_to_meet_a_limit():
    b = changed(LOGITS, slice(10), -LOGITS[:10])
    (flipped,) = held(LOGITS, b, changed(CLASSES, slice(50, None), -100), max_flipped=0.15)
    assert (flipped.met, flipped.value, flipped.examples) == (False, pytest.approx(0.2), 50)
    (nothing,) = held(LOGITS, b, real=np.zeros(100, bool), max_flipped=1)
    assert not nothing.met and "every example was left out" in str(nothing)


def test_silence_agrees_only_with_silence():
    silent = changed(LOGITS, 3, 0)
    assert [limit.met for limit in held(silent, silent, min_cosine=1, min_snr=100)] == [True, True]
    assert [limit.value for limit in held(silent, LOGITS, min_cosine=0.5, min_snr=1)] == [0, "-inf"]
    assert [limit.value for limit in held(LOGITS, silent, min_cosine=0.5, min_snr=1)] == [0, 0]


def test_a_cosine_is_held_on_every_output_unless_one_is_named():
    wide = np.random.RandomState(2).randn(100, 20)
    a, b = {"logits": LOGITS, "embedding": wide}, {"logits": LOGITS, "embedding": -wide}
    limits = held(a, b, CLASSES, min_cosine=0.9)
    assert {limit.output: limit.met for limit in limits} == {"logits": True, "embedding": False}
    assert [limit.met for limit in held(a, b, CLASSES, asked=Asked(output="logits"), min_cosine=0.9)] == [True]
    with pytest.raises(UsageError, match=r"could mean logits or embedding.*--output logits"):
        held(a, b, max_flipped=0.1)


@pytest.mark.parametrize(
    ("output", "labels", "limit", "message"),
    [
        (LOGITS, None, {"max_drop": 0.1}, "needs labels. These limits do fit: --max-flipped, --min-cosine, --min-snr"),
        (LOGITS, LOGITS + 0.1, {"max_flipped": 0.1}, "do fit: --max-drop, --min-cosine, --min-snr"),
        (LOGITS[:, :1], None, {"min_cosine": 0.9}, "needs several values.*do fit: --max-flipped, --min-snr"),
        (CLASSES, CLASSES, {"min_snr": 30}, "no ids. These limits do fit: --max-drop, --max-flipped"),
        (LOGITS, CLASSES, {"max_drop": 2}, "For 2 points, write 0.02"),
        (LOGITS, None, {"max_flipped": 5}, "--max-flipped 5 is out of range.*0.01 for 1%"),
        (LOGITS, None, {"min_snr": float("nan")}, "--min-snr nan is out of range"),
        (LOGITS, None, {"min_cosine": "0.9"}, "--min-cosine '0.9' is out of range"),
    ],
)
def test_a_limit_that_does_not_fit_is_refused(output, labels, limit, message):
    with pytest.raises(UsageError, match=message):
        held(output, output, labels, **limit)


class Encoder(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        torch.manual_seed(0)
        self.lstm, self.head = torch.nn.LSTM(5, 24, batch_first=True), torch.nn.Linear(24, width, bias=False)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def test_an_int8_file_passes_or_fails_a_build(cli):
    names = {"input_names": ["x"], "output_names": ["<embedding>"], "dynamic_axes": {"x": {0: "batch", 1: "time"}}}
    torch.onnx.export(Encoder(16), (torch.tensor(X),), "float.onnx", dynamo=False, **names)
    quantize_dynamic("float.onnx", "int8.onnx", weight_type=QuantType.QInt8, reduce_range=True)
    np.save("x.npy", X)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # as in rnnparity; each thread quantises its part of the batch by itself
    a, b = (onnxruntime.InferenceSession(file, options).run(None, {"x": X})[0] for file in ("float.onnx", "int8.onnx"))
    ratios = [snr(*pair) for pair in zip(a, b)]
    command = ["impact", "float.onnx", "int8.onnx", "--data", "x.npy", "--min-cosine", 0.9]
    done = cli(*command)
    assert (done.returncode, done.stdout.startswith("WITHIN LIMITS"), "median cosine" in done.stdout) == (0, True, True)

    done = cli(*command, "--min-snr", 80, "--json", "r.json", "--html", "r.html", "--junit", "r.xml")
    assert (done.returncode, done.stdout.count("LIMIT MISSED")) == (1, 1)
    cosine, ratio = json.loads(Path("r.json").read_text())["limits"]
    assert (cosine["met"], ratio["met"], ratio["value"]) == (True, False, pytest.approx(min(ratios), abs=0.01))
    passed, failed = ElementTree.parse("r.xml").iter("testcase")
    assert passed.find("failure") is None and failed.get("name") == "min-snr <embedding>"
    cli("report", "r.json", "--html", "again.html")
    page = Path("again.html").read_text()
    assert page == Path("r.html").read_text() and "<embedding>" not in page
    for text in (done.stdout, page, failed.find("failure").text):
        assert f"example {np.argmin(ratios)}" in text


def test_live_models_in_python():
    a = Encoder(3).eval()
    b = copy.deepcopy(a)
    b.head.weight.data[0] *= -1
    labels, others = (model(torch.tensor(X)).argmax(1).numpy() for model in (a, b))
    data = {"x": X, "labels": labels}
    unlimited = impact(a, b, data=data)
    assert not unlimited and str(unlimited).startswith("DIFFERENT  Accuracy falls")
    assert unlimited.runs[1].value == np.mean(labels == others) and "<iframe" in unlimited._repr_html_()
    assert assert_no_worse(a, copy.deepcopy(a), data=data, max_drop=0, max_flipped=0)
    with pytest.raises(AssertionError, match=rf"(?s)--max-drop 0.01 is missed.*example {np.argmax(labels != others)} "):
        assert_no_worse(a, b, data=data, max_drop=0.01)
    with pytest.raises(UsageError, match="needs a limit"):
        assert_no_worse(a, b, data=data)


def test_sound_is_measured_by_its_snr():
    def denoised(sound):
        return np.tanh(sound)

    def coarse(sound):
        return np.tanh(sound).round(2)

    sounds = np.random.RandomState(0).uniform(-1, 1, (5, 2000)).astype(np.float32)
    result = impact(denoised, coarse, data=sounds, layout="batch-major")
    lowest = min(snr(denoised(sound), coarse(sound)) for sound in sounds)
    assert (result.shifts[0].measure, result.shifts[0].lowest) == ("snr", pytest.approx(lowest, abs=0.01))
    assert f"{lowest:.1f} dB at worst" in result.summary().headline


def save_in_folders(names):
    for k, name in enumerate(names):
        Path("clips", name).mkdir(parents=True, exist_ok=True)
        np.save(f"clips/{name}/{k}.npy", X[k])


@pytest.mark.parametrize("width", [16, 3])
def test_the_folders_of_speakers_are_no_labels(width):
    save_in_folders(["ann", "bob", "cy"] * 10)
    model = Encoder(width).eval()
    result = impact(model, model, data="clips", min_cosine=0.99)
    assert result and result.runs[0].metric is None
    assert "folders' names were not used as labels" in str(result) and "Not used: class" in str(result)
    with pytest.raises(UsageError, match=r"needs labels.*--min-cosine.*folders' names"):
        impact(model, model, data="clips", max_drop=0.01)


def test_the_folders_of_classes_are_labels():
    model = Encoder(3).eval()
    save_in_folders(np.array(["down", "stop", "up"])[model(torch.tensor(X)).argmax(1).numpy()])
    result = impact(model, model, data="clips", max_drop=0)
    assert result and (result.runs[0].metric, result.runs[0].value) == ("accuracy", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["torch", "--max-drop", "0.1"], "--max-drop is for two whole models"),
        (["a.py", "b.py", "--min-snr", "30"], "--min-snr is for two whole models"),
        (["a.onnx", "b.onnx", "--junit", "r.xml"], "--junit writes a test for each limit"),
    ],
)
def test_limits_are_for_whole_models(cli, arguments, message):
    done = cli("impact", *arguments)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr
