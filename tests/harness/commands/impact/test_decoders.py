"""Text and decoded sequences, in `compare`, `check` and `impact`."""

import copy
import itertools
from pathlib import Path

import jiwer
import numpy as np
import pytest
import torch
from onnx import TensorProto, helper
from torch import nn

import rnnparity
from rnnparity.cases.errors import UsageError
from rnnparity.harness.commands.impact.metrics.sequence_scorer import score_sequences
from rnnparity.reports.html.page import to_html
from rnnparity.reports.stored import to_json

WORDS = ["cat", "über", "42", "recurrent", "counterrevolutionaries"]
LETTERS = "_abcdefg "


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("words.txt").write_text("\n".join(WORDS) + "\n")


def compare(a, b, data, **options):
    return rnnparity.compare(a, b, data=data, cases=20, **options)


def shout(word):
    return word.upper()


def shout_briefly(word):
    return word.upper()[:10]


@pytest.mark.parametrize("metric", ["wer", "cer", "ter"])
@pytest.mark.parametrize("seed", range(8))
def test_error_rates_are_jiwer_s(metric, seed):
    stream = np.random.default_rng(seed)

    def spoilt(text, share):
        edits = [[word, "", f"{word} ñ", "x"] for word in text.split()]
        return "  ".join(options[stream.integers(4) * (stream.random() < share)] for options in edits) + " "

    labels = [" ".join(stream.choice(["a", "be", "sea", "dé"], stream.integers(1, 15))) for _ in range(12)]
    texts = {"a": [spoilt(label, 0.2) for label in labels], "b": [spoilt(label, 0.7) for label in labels]}
    models = {name: [text.split() for text in own] for name, own in texts.items()} if metric == "ter" else texts
    scores = score_sequences("y", models, labels, metric)
    measure = jiwer.cer if metric == "cer" else jiwer.wer
    wanted = [measure(labels, own) for own in texts.values()]
    assert [run.value for run in scores.runs] == pytest.approx(wanted)
    assert scores.rate == pytest.approx(measure(texts["a"], texts["b"]))
    assert scores.measures[-1].value == pytest.approx(wanted[1] - wanted[0])


@pytest.mark.parametrize(
    "name, content",
    [
        ("words.txt", "\ufeff" + "\r\n".join(WORDS) + "\r\n\r\n"),
        ("words.csv", "word\n" + "\n".join(WORDS)),
        ("words.tsv", "id\tText\n" + "\n".join(f"{k}\t{word}" for k, word in enumerate(WORDS))),
    ],
)
def test_each_text_reaches_the_model_as_it_was_written(name, content):
    Path(name).write_bytes(content.encode())
    cost = rnnparity.impact(shout, lambda word: "?" if word in WORDS else word.upper(), data=name)
    assert (cost.examples, cost.decoding.differing) == (5, 5)
    assert {parting.excerpts[0] for parting in cost.decoding.worst} == {f'"{word.upper()}"' for word in WORDS}


@pytest.mark.parametrize(
    "content, said", [(b"\n \n", "only empty lines"), ("cat".encode("utf-16"), "not text in UTF-8")]
)
def test_a_bad_file_of_lines_is_refused(content, said):
    Path("bad.txt").write_bytes(content)
    with pytest.raises(UsageError, match=said):
        compare(shout, shout, "bad.txt")


def test_labels_must_be_as_many_as_the_texts():
    Path("labels.txt").write_text("CAT\n")
    with pytest.raises(UsageError, match="5 texts in words, and 1 rows in labels"):
        rnnparity.impact(shout, shout, data=["words.txt", "labels=labels.txt"])


@pytest.mark.parametrize("form", [str, list, lambda text: list(map(ord, text)), lambda text: np.array(list(text))])
def test_the_first_token_that_differs_is_shown(form):
    assert compare(lambda word: form(shout(word)), lambda word: form(shout(word)), "words.txt")
    result = compare(lambda word: form(word.upper()), lambda word: form(word.upper()[:10]), "words.txt")
    token = result.smallest_case.token
    assert (result.verdict, token.place, token.tokens[1]) == ("different", 10, None)
    assert "first differs at" in str(result) and "The input is" in str(result)
    assert result.sections[0].beginning.values == [] and "In your data, the gap begins in row" in str(result)


def test_a_model_of_words_is_given_only_words_that_it_knows():
    known = {"the": 1, "cat": 2, "sat": 3}

    def numbered(text):
        return [known[word] for word in text.split()]

    assert compare(numbered, numbered, {"text": ["the cat", "cat sat the cat"]})


def test_a_batch_of_texts_is_a_list():
    def annotated(items: list[str]):
        return [item[::-1] for item in items]

    def named(texts):
        return [text[::-1] for text in texts]

    def insisting(x):
        assert isinstance(x, list)
        return named(x)

    for other in (named, lambda word: word[::-1]):
        assert compare(annotated, other, "words.txt")
    assert compare(insisting, insisting, "words.txt")
    assert rnnparity.impact(annotated, lambda texts: texts, data="words.txt").decoding.metric == "cer"


def test_an_onnx_model_takes_and_returns_strings():
    strings = [helper.make_tensor_value_info(name, TensorProto.STRING, ["batch"]) for name in ("text", "same")]
    graph = helper.make_graph([helper.make_node("Identity", ["text"], ["same"])], "same", strings[:1], strings[1:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    assert compare(model, lambda text: text, "words.txt")
    assert compare(model, shout, "words.txt").verdict == "different"


def test_a_limit_holds_the_rise_in_the_error_rate():
    Path("labels.txt").write_text("\n".join(WORDS).upper())
    data = ["words.txt", "labels=labels.txt"]
    missed = rnnparity.impact(shout, shout_briefly, data=data, max_drop=0.2)
    assert [(run.metric, run.value) for run in missed.runs] == [("cer", 0), ("cer", 12 / 40)]
    assert not missed and missed.limits[0].worst[0].example == 4
    assert "Character error rate" in str(missed) and '"COUNTERREV"' in str(missed)
    assert rnnparity.impact(shout, shout_briefly, data=data, max_drop=0.2, metric="wer", max_flipped=0.2)
    assert not rnnparity.impact(shout, shout_briefly, data=data, max_drop=0.19, metric="accuracy")


@pytest.mark.parametrize(
    "options, said",
    [
        ({"min_cosine": 0.9}, "These limits do fit: --max-flipped"),
        ({"max_drop": 0.1}, "it needs labels"),
        ({"metric": "auc"}, "Use wer, cer, ter or accuracy"),
        ({"data": ["words.txt", "labels=words.txt"]}, "may have been misread"),
    ],
)
def test_what_does_not_fit_a_decoder_is_refused(options, said):
    with pytest.raises(UsageError, match=said):
        rnnparity.impact(shout, shout_briefly, **{"data": "words.txt"} | options)


def test_an_error_rate_needs_tokens():
    with pytest.raises(UsageError, match="needs an output of text or ids"):
        rnnparity.impact(np.tanh, np.tanh, data=np.ones((4, 5, 3)), metric="wer")


def test_a_user_s_text_stays_text():
    cost = rnnparity.impact(shout, shout_briefly, data={"word": ["cat", "<script>\x1b[31mlonger"]})
    assert "<SCRIPT>" not in to_html(cost) and "\x1b" not in str(cost)
    assert '"place": 10' in to_json(cost)


class Ctc(nn.Module):
    """A recogniser with greedy decoding. `form` turns its rows of ids into what it returns."""

    def __init__(self, form):
        super().__init__()
        torch.manual_seed(0)
        self.form, self.rnn, self.out = form, nn.GRU(4, 16, batch_first=True), nn.Linear(16, len(LETTERS), bias=False)
        self.rnn.weight_ih_l0.data *= 5
        self.eval()

    def forward(self, x):
        best = self.out(self.rnn(x)[0]).argmax(-1).tolist()
        return self.form([[token for token, _ in itertools.groupby(row) if token] for row in best])


FORMS = {
    "texts": lambda rows: ["".join(LETTERS[token] for token in row) for row in rows],
    "lists of tokens": lambda rows: [[LETTERS[token] for token in row] for row in rows],
    "lists of ids": lambda rows: rows,
    "tensors": lambda rows: [torch.tensor(row, dtype=torch.int64) for row in rows],
    "padded": lambda rows: nn.utils.rnn.pad_sequence([torch.tensor(row, dtype=torch.int64) for row in rows], True),
}
SOUNDS = np.random.default_rng(0).normal(size=(10, 20, 4)).astype(np.float32)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_batch_of_sequences_is_scored_by_example(form):
    a, b = Ctc(FORMS[form]), Ctc(FORMS[form])
    assert compare(a, b, SOUNDS)
    b.out.weight.data[3] *= 1.3
    plain = [Ctc.forward(copy.copy(model), torch.tensor(SOUNDS)) for model in (a, b)]
    rows = [[[token for token in row if token] for row in own] for own in plain]
    flipped = np.mean([left != right for left, right in zip(*rows)])
    cost = rnnparity.impact(a, b, data=SOUNDS)
    assert 0 < flipped < 1 and cost.runs[1].flipped == flipped
    assert cost.comparison.verdict == "different" and cost.comparison.smallest_case.token


def test_padded_labels_are_scored_without_their_padding():
    model = Ctc(FORMS["lists of ids"])
    labels = nn.utils.rnn.pad_sequence(list(map(torch.tensor, model(torch.tensor(SOUNDS)))), True, -100)
    cost = rnnparity.impact(model, Ctc(lambda rows: [row[:-1] for row in rows]), data={"x": SOUNDS, "labels": labels})
    assert [run.value for run in cost.runs] == [0, 10 / (labels > 0).sum().item()]


@pytest.mark.parametrize("form", ["texts", "lists of ids", "padded"])
def test_check_sees_a_decoder_that_mixes_its_examples(form):
    assert rnnparity.check(Ctc(FORMS[form]), data=SOUNDS, layout="batch-major")
    mixing = Ctc(lambda rows: FORMS[form](sorted(rows, key=len)))
    result = rnnparity.check(mixing, data=SOUNDS, layout="batch-major")
    assert [one.holds for one in result.properties if one.name == "batch-independent"] == [False]


class Greedy(nn.Module):
    """It reads one sequence, and then emits tokens until it chooses 0."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(1)
        self.encoder, self.table = nn.GRU(4, 24, batch_first=True), nn.Embedding(9, 24)
        self.cell, self.out = nn.GRUCell(24, 24), nn.Linear(24, 9, bias=False)
        self.encoder.weight_ih_l0.data *= 6
        self.eval()

    def forward(self, x):
        rows = []
        for state in self.encoder(x)[1][0]:
            tokens, state = [1], state[None]
            while tokens[-1] and len(tokens) < 8:
                state = self.cell(self.table(torch.tensor(tokens[-1:])), state)
                tokens.append(int(self.out(state).argmax()))
            rows.append(tokens[1:])
        return rows


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [Greedy(), Ctc(FORMS["texts"])], ids=["greedy", "ctc"])
def test_a_near_tie_is_said_to_be_one_and_a_fault_is_not(model):
    data = np.random.default_rng(1).normal(size=(60, 12, 4)).astype(np.float32)
    narrow = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    partings = rnnparity.impact(model, narrow, data=data, pin={"steps": 12, "batch": 2}).decoding.worst
    assert partings and {parting.token.near_tie for parting in partings} == {"int8"}
    assert "That is a near tie" in partings[0].tie
    wrong = copy.deepcopy(model)
    wrong.out.weight.data = wrong.out.weight.data.flip(0)
    partings = rnnparity.impact(model, wrong, data=data[:8], pin={"steps": 12, "batch": 2}).decoding.worst
    assert all(parting.token.scores and "no near tie" in parting.tie for parting in partings)


@pytest.mark.parametrize("seed", range(12))
def test_a_decoder_that_ends_where_it_likes_is_caught(seed):
    """Its output is as long as the first word, and seems to have that word's steps."""

    def decode(word, end=0):
        stream = np.random.default_rng([seed, *word.encode()])
        tokens = stream.integers(50, size=len(word) if word in WORDS else stream.integers(1, 21))
        return [*tokens[:-1].tolist(), int(tokens[-1]) + end]

    result = compare(decode, lambda word: decode(word, end=len(word) > 3), "words.txt")
    assert (result.verdict, result.causes) == ("different", [])
