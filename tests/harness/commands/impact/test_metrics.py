"""Labels in every usual form give scikit-learn's metric, or a question."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, mean_squared_error, roc_auc_score

from rnnparity.harness import UsageError
from rnnparity.harness.commands.impact.auc import Ranking, bootstrap
from rnnparity.harness.commands.impact.metrics.labels import survey
from rnnparity.harness.commands.impact.metrics.scorer import Scorer, score
from rnnparity.harness.commands.impact.metrics.task import Asked


class Drawn:
    """Logits of A and B, with labels at which A is good and B less so."""

    def __init__(self, seed):
        self.stream = np.random.RandomState(seed)
        self.n, self.t, self.k = self.stream.randint(150, 300), self.stream.randint(3, 9), self.stream.randint(3, 8)
        self.steps = np.arange(self.t) < self.stream.randint(1, self.t + 1, (self.n, 1))
        self.rows = self.stream.rand(self.n) < 0.8

    def logits(self, *shape):
        """Those of A, of B, and behind the labels. They are rounded, so that there are ties."""
        a = self.stream.randn(self.n, *shape)
        return [(a + noise * self.stream.randn(*a.shape)).round(2).astype(np.float32) for noise in (0, 1, 0.4)]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def classes(write, per_step=False, partly=False, outputs=lambda x: x, kept_apart=False):
    def form(d):
        *pair, truth = d.logits(d.t, d.k) if per_step else d.logits(d.k)
        y = truth.argmax(-1)
        kept = (d.steps if per_step else d.rows) | (not partly)
        right = [accuracy_score(y[kept], one.argmax(-1)[kept]) for one in pair]
        return [outputs(one) for one in pair], write(y, kept, d.k), kept if kept_apart else None, "accuracy", right

    return form


def binary(write, per_step=False, partly=False, outputs=lambda x: x[..., None], metric="auc", kept_apart=False):
    def form(d):
        *pair, truth = d.logits(d.t) if per_step else d.logits()
        y = truth > 0.3
        kept = (d.steps if per_step else d.rows) | (not partly)
        if metric == "auc":
            right = [roc_auc_score(y[kept], one[kept]) for one in pair]
        else:
            right = [accuracy_score(y[kept], one[kept] > 0) for one in pair]
        return [outputs(one) for one in pair], write(y, kept), kept if kept_apart else None, metric, right

    return form


def several(metric, outputs=lambda x: x):
    def form(d):
        *pair, truth = d.logits(d.k)
        y = truth > 0.5
        right = [accuracy_score(y.ravel(), one.ravel() > 0) for one in pair]
        if metric == "auc":
            right = [roc_auc_score(y, one, average="macro") for one in pair]
        return [outputs(one) for one in pair], y.astype(np.uint8), None, metric, right

    return form


def numbers(mark=None, whole=False):
    def form(d):
        *pair, y = (3 * one + 20 for one in d.logits(d.t, 2))
        y, kept = y.round() if whole else y, d.steps | (mark is None)
        right = [mean_squared_error(y[kept].astype(float), one[kept].astype(float)) for one in pair]
        return pair, np.where(kept[..., None], y, mark or 0), None, "mse", right

    return form


def two_logits(x):
    return np.stack([0 * x, x], axis=-1)


def marked(mark):
    return lambda y, kept, *_: np.where(kept, y, mark)


def hot_where_kept(y, kept, k):
    return np.eye(k)[y] * kept[..., None]


FORMS = {
    "classes": classes(lambda y, *_: y),
    "a column of floats": classes(lambda y, *_: y[:, None].astype(np.float32)),
    "text": classes(lambda y, *_: np.array(list("abcdefgh"))[y]),
    "digits as text": classes(lambda y, *_: y.astype("S")),
    "from one": classes(lambda y, *_: y + 1),
    "from minus one": classes(lambda y, *_: y - 1),
    "from one, the last class missing": classes(lambda y, *_: y + 1, outputs=lambda x: np.c_[x, x[:, 0] - 9]),
    "from zero, the first class missing": classes(lambda y, *_: y + 1, outputs=lambda x: np.c_[x[:, 0] - 9, x]),
    "one-hot": classes(lambda y, _, k: np.eye(k, dtype=bool)[y]),
    "smoothed": classes(lambda y, _, k: 0.9 * np.eye(k)[y] + 0.1 / k),
    "smoothed, not to a sum of one": classes(lambda y, _, k: np.where(np.eye(k)[y], 0.9, 0.1)),
    "empty rows": classes(hot_where_kept, partly=True),
    "-1 for an example": classes(marked(-1), partly=True),
    "NaN for an example": classes(marked(np.nan), partly=True),
    "a mask of examples": classes(marked(0), partly=True, kept_apart=True),
    "the model returns the class": classes(marked(-1), partly=True, outputs=lambda x: x.argmax(-1)),
    "… as a float, from one": classes(lambda y, *_: y + 1, outputs=lambda x: x.argmax(-1).astype(float)),
    "steps with -100": classes(marked(-100), True, True),
    "steps with empty rows": classes(hot_where_kept, True, True),
    "steps with a mask": classes(marked(0), True, True, kept_apart=True),
    "classes before steps": classes(marked(-1), True, True, outputs=lambda x: x.swapaxes(1, 2)),
    "one logit": binary(lambda y, _: y),
    "a probability": binary(lambda y, _: y, outputs=sigmoid, metric="accuracy"),
    "±1": binary(lambda y, _: 2 * y - 1),
    "1 and 2": binary(lambda y, _: y + 1, outputs=two_logits),
    "0.1 and 0.9": binary(lambda y, _: 0.1 + 0.8 * y),
    "two columns": binary(lambda y, _: np.c_[~y, y], outputs=two_logits),
    "one logit with -1": binary(marked(-1), partly=True),
    "two logits with -100": binary(marked(-100), partly=True, outputs=two_logits),
    "±1 with -100": binary(lambda y, kept: np.where(kept, 2 * y - 1, -100), partly=True),
    "a logit for each step": binary(marked(-100), True, True, metric="accuracy"),
    "… ranked": binary(marked(-1), True, True),
    "… flat, with a mask": binary(marked(0), True, True, outputs=sigmoid, kept_apart=True),
    "several labels": several("accuracy"),
    "… as probabilities": several("accuracy", sigmoid),
    "… ranked ": several("auc"),
    "numbers": numbers(),
    "whole numbers": numbers(whole=True),
    "numbers with -100": numbers(-100),
    "numbers with NaN": numbers(np.nan),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_metric_is_scikit_learns_whole_and_in_batches(form):
    for seed in range(3):
        pair, labels, real, metric, right = form(Drawn(seed))
        models = {name: {"out": output} for name, output in zip("AB", pair)}
        whole = score(models, labels, real)
        if whole.runs[0].metric != metric:
            assert {metric, whole.runs[0].metric} == {"auc", "accuracy"}
            whole = score(models, labels, real, Asked(metric))
        assert [run.value for run in whole.runs] == pytest.approx(right, 1e-6)
        batches = np.array_split(np.arange(len(labels)), [1, 40])
        scorer = Scorer("AB", survey("labels", [labels[rows] for rows in batches]), Asked(metric))
        for rows in batches:
            scorer.add([{"out": one[rows]} for one in pair], labels[rows], None if real is None else real[rows])
        assert [run.value for run in scorer.finish().runs] == pytest.approx(right, 1e-6)


A, B, TRUTH = Drawn(0).logits(5)
Y = TRUTH.argmax(-1)
NOISE = np.random.RandomState(1).randn(len(A), 16)


def scored(labels, outputs=lambda x: {"out": x}, **asked):
    return score({"A": outputs(A), "B": outputs(B)}, labels, asked=Asked(**asked))


def first(x):
    return {"out": x[:, 0]}


def test_the_output_at_which_a_is_good_is_scored_and_said():
    found = scored(np.where(np.arange(len(Y)) < 7, -100, Y), lambda x: {"embedding": NOISE, "logits": x})
    assert found.reading == (
        "The accuracy is that of logits against labels, read as a class for each example, numbered from 0. "
        f"Scored: {len(Y) - 7} predictions. Left out: 7 whose label is -100."
    )


@pytest.mark.parametrize(
    ("labels", "outputs", "words", "answer"),
    [
        (Y, lambda x: {"logits": x, "scaled": 2 * x}, "--output logits", {"output": "scaled"}),
        (1 + (NOISE[:, :3].argmax(1)), lambda x: {"out": x}, "--first-class 0 or", {"first_class": 1}),
        (np.where(NOISE[:, 0] > 1, 255, Y), lambda x: {"out": x}, "0 to 255, and out has 5", {"ignore": (255,)}),
        (np.where(NOISE[:, 0] > 1, -1, A[:, 0]), first, "--ignore none or --ignore -1", {"ignore": ()}),
        (Y, first, "If they are quantities", {"metric": "mse"}),
        (A[:, 0] + 50, first, "on the scale", {"metric": "mse"}),
        (NOISE[:, 0] > 0, lambda x: {"out": x}, "If the 5 values of out are classes", {"metric": "accuracy"}),
        (TRUTH[:, 0] < 0, first, "far below chance", None),
        ((Y + 2) % 5, lambda x: {"out": x}, "far below chance", None),
        (np.array(list("bacde"))[Y], lambda x: {"out": x}, "nearly always predicts", None),
        (np.array(list("aabcd"))[Y], lambda x: {"out": x}, "4 different texts", None),
        (TRUTH[:, 0] > 0, lambda x: {"out": x[..., None]}, "one value for each example, and out has 5", None),
        (0 * Y, first, "one class only", None),
    ],
)
def test_what_the_data_cannot_tell_is_asked(labels, outputs, words, answer):
    with pytest.raises(UsageError, match=words):
        scored(labels, outputs)
    if answer:
        assert scored(labels, outputs, **answer).runs[1].value > 0


def test_a_mask_of_other_steps_than_the_output_has_is_not_dropped():
    scorer = Scorer("AB", survey("labels", [A > 0]), Asked(), {"out": 1})
    scorer.add([{"out": A}, {"out": B}], A > 0, NOISE > 0)
    with pytest.raises(UsageError, match="another number of steps"):
        scorer.finish()


def test_nan_is_wrong_on_one_side_and_left_out_on_both():
    a, b = np.eye(3)[[0, 1, 2] * 4], np.eye(3)[[0, 1, 2] * 4]
    a[0], b[[0, 3]] = np.nan, np.nan
    found = score({"A": {"y": a}, "B": {"y": b}}, np.array([0, 1, 2] * 4))
    assert [run.value for run in found.runs] == [1, 10 / 11]
    assert ("1 for which A and B both give NaN" in found.reading, found.moved[0].example) == (True, 3)


def test_without_labels_every_output_has_its_shift():
    scorer = Scorer("AB", None, Asked())
    for rows in (slice(50), slice(50, None)):
        scorer.add([{"same": NOISE[rows], "out": one[rows] + np.float64(1e7)} for one in (A, B)], None, None)
    found = scorer.finish()
    same, shift = found.shifts
    right = np.abs(B - A).mean(), np.abs(B - A).max(), np.corrcoef(A.ravel(), B.ravel())[0, 1]
    assert (shift.mean, shift.largest, shift.correlation) == pytest.approx(right, 1e-6)
    assert (same.largest, found.output, found.runs[1].flipped) == (0, "out", np.mean(A.argmax(1) != B.argmax(1)))


@pytest.mark.parametrize("count", [300, 5000])
def test_the_intervals_are_those_of_ranking_each_resample_anew(count):
    stream = np.random.RandomState(0)
    a, b, truth = stream.randn(count) + stream.randn(3, count) * [[0], [1], [1]]
    a_drawn, b_drawn = bootstrap([Ranking(one, truth > 1).auc for one in (a, b)], truth > 1, stream)
    run = score({"A": {"y": a}, "B": {"y": b}}, truth > 1).runs[1]
    for ours, drawn in ((run, b_drawn), (run.difference, b_drawn - a_drawn)):
        assert (ours.low, ours.high) == pytest.approx(np.percentile(drawn, (2.5, 97.5)), abs=0.4 * drawn.std())
