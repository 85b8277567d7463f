"""One model alone: each fault is named by the property that it breaks, and no right model is blamed."""

import copy
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from generate_docs import DOCS
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from trained import cause_ids
from zoo import export, made

from rnnparity.harness import UsageError, assert_consistent, check

pytestmark = pytest.mark.filterwarnings("ignore")


def checked(name, wiring=None, **options):
    entry = made(name, wiring)
    return check(entry.model, **{"data": entry.inputs, "layout": "batch-major", "cases": 10} | options)


def broken(result):
    return [one.name for one in result.properties if one.holds is False]


def untested(result):
    return [one.name for one in result.properties if one.holds is None]


@pytest.mark.parametrize("name", zoo.NAMES)
def test_a_right_model_is_not_blamed_live_or_exported(name):
    entry = made(name)
    for result in (checked(name, layout=None), check(export(entry, "m.onnx"), cases=10)):
        assert (bool(result), result.recurs_along) == (True, 1)
        assert ("padding-independent" in untested(result)) == entry.inputs.keys().isdisjoint({"lengths", "mask"})
        assert ("streams" in untested(result)) == ("h" not in entry.inputs)


def unpacked(net, tokens, lengths):
    return zoo.at_both_ends(net, net.rnn(net.embed(tokens))[0], lengths)


def last_of_the_padded(net, tokens, lengths):
    y = net.rnn(pack_padded_sequence(net.embed(tokens), lengths, True, False))[0]
    return net.head(pad_packed_sequence(y, True)[0][:, -1])


def left_sorted(net, tokens, lengths):
    lengths, order = lengths.sort(descending=True, stable=True)
    return zoo.packed(net, tokens[order], lengths)


def across(net, x):
    return net.rnn(x.transpose(0, 1))[0].transpose(0, 1)


def crossed(net, x, h, c):
    y, h, c = zoo.streaming(net, x, h, c)
    return y, c, h


def convolved_then_across(net, x):
    return net.head(across(net, net.conv(x.transpose(1, 2)).transpose(1, 2))[:, -1])


BATCH, PADDING = "batch-independent", "padding-independent"
FAULTS = {
    "no batch_first": ("classifier", lambda n, x: n.head(across(n, x)[:, -1]), BATCH, "axes-swapped"),
    "the same, two directions": ("bidirectional", lambda n, x: n.head(across(n, x)), BATCH, "axes-swapped"),
    "the same, after a convolution": ("convolution", convolved_then_across, BATCH, "axes-swapped"),
    "view": ("gru", lambda n, x: zoo.every(n, x.reshape(x.shape[1], -1, 7).transpose(0, 1)), BATCH, "batch-leak"),
    "the first row for all": ("gru", lambda n, x: zoo.every(n, x + x[:1]), BATCH, "batch-leak"),
    "divided by the batch size": ("gru", lambda n, x: zoo.every(n, x) / len(x), BATCH, "batch-leak"),
    "left sorted": ("packed text", left_sorted, BATCH, "batch-leak"),
    "not packed": ("packed text", unpacked, PADDING, "reverse-over-padding"),
    "out[:, -1]": ("packed text", last_of_the_padded, PADDING, "final-state-at-padding"),
    "mask not used": ("masked mean", lambda n, x, mask: n.head(n.rnn(x)[0].mean(1)), PADDING, "lengths-ignored"),
    "dropout": ("gru", lambda n, x: nn.functional.dropout(zoo.every(n, x)), "repeatable", "training-mode"),
    "noise": ("gru", lambda n, x: zoo.every(n, x + 0.01 * torch.randn_like(x)), "repeatable", "nondeterministic"),
    "c dropped": ("streaming", lambda n, x, h, c: zoo.streaming(n, x, h, 0 * c), "streams", "initial-state-ignored"),
    "h and c crossed": ("streaming", crossed, "streams", "state-order"),
    "centred": ("streaming", lambda n, x, *s: zoo.streaming(n, x - x.mean(1, True), *s), "streams", "looks-ahead"),
    "scaled by the length": ("gru", lambda n, x: zoo.every(n, x) / x.shape[1], "any-size", "fixed-size"),
}


@pytest.mark.parametrize(("name", "wiring", "property", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_breaks_its_property_with_a_small_case_and_can_be_allowed(name, wiring, property, cause):
    result = checked(name, wiring)
    assert (result.headline, broken(result), cause_ids(result)) == ("inconsistent", [property], [cause])
    assert result.smallest_case.steps <= (5 if name == "convolution" else 4) and result.smallest_case.batch <= 4
    assert property in broken(checked(name, wiring, case=result.smallest_case.id))
    allowed = checked(name, wiring, allow=[cause])
    assert (allowed.verdict, [one.id for one in allowed.allowed]) == ("equivalent", [cause])


def test_batch_statistics_are_found_and_the_model_is_left_as_it_was():
    entry = made("convolution")
    before = copy.deepcopy(entry.model.train().state_dict())
    with pytest.raises(AssertionError, match=r"training-mode .*\n.*\n.*model\.eval\(\)"):
        assert_consistent(entry.model, data=entry.inputs, cases=10)
    assert entry.model.training and all(torch.equal(before[k], v) for k, v in entry.model.state_dict().items())


def test_a_state_on_self_is_a_leak_unless_the_model_offers_to_reset_it():
    def keeping(net, x):
        y, net.kept = net.rnn(x, net.kept)
        return net.head(y)

    entry = made("gru", keeping)
    entry.model.kept = None
    result = check(entry.model, data=entry.inputs, cases=10)
    assert (broken(result), cause_ids(result)) == (["stateless"], ["state-leaks-between-calls"])
    entry.model.reset_states = lambda: None
    assert "stateless" in untested(assert_consistent(entry.model, data=entry.inputs, cases=10))


def test_lengths_in_the_data_show_that_a_model_without_any_reads_the_padding():
    data = made("classifier").inputs | {"lengths": np.array([9, 3, 5, 1])}
    assert cause_ids(checked("classifier", data=data)) == ["lengths-ignored"]


@pytest.mark.parametrize(("passes_it", "causes"), [(True, []), (False, ["initial-state-ignored"])])
def test_an_optional_state_is_fed_back(passes_it, causes):
    class Streamer(zoo.Net):
        def forward(self, x, hx=None):
            y, hx = self.rnn(x, hx if passes_it else None)
            return self.head(y), hx

    entry = made("classifier")
    result = check(Streamer(None, **dict(entry.model.named_children())), data=entry.inputs, cases=10)
    assert (cause_ids(result), "streams" in untested(result)) == (causes, False)


def test_a_frame_that_ignores_its_state():
    entry = made("streaming", lambda n, x, h, c: zoo.streaming(n, x, 0 * h, 0 * c))
    entry.inputs["x"] = entry.inputs["x"][:, :1]
    assert cause_ids(check(export(entry, "m.onnx", free=False), cases=10)) == ["initial-state-ignored"]


def unrolled(net, x):
    return net.head(sum(net.rnn(x[:, t, None])[0][:, 0] for t in range(x.shape[1])))


@pytest.mark.parametrize(
    ("wiring", "sizes"),
    [
        (unrolled, {"steps": 9}),
        (lambda n, x: zoo.last(n, x).reshape(4, 3), {"batch": 4}),
        (lambda n, x: zoo.last(n, x.reshape(-1, 9, 6)), {"steps": 9}),
    ],
)
def test_a_size_that_tracing_baked_in(wiring, sizes):
    result = check(export(made("classifier", wiring), "m.onnx"), cases=10)
    assert [(cause.id, cause.value) for cause in result.causes] == [("fixed-size", sizes)]
    assert check(export(made("classifier", wiring), "m.onnx", free=False), cases=10)


def test_a_model_that_recurs_along_axis_0_gets_a_question():
    def time_major(layout):
        return checked("gru", lambda n, x: n.head(across(n, x)), layout=layout)

    asked = time_major(None)
    assert (asked.verdict, asked.recurs_along, "--layout time-major" in asked.question) == ("inconclusive", 0, True)
    assert time_major("time-major") and cause_ids(time_major("batch-major")) == ["axes-swapped"]


def test_a_shared_scale_is_no_leak_and_hides_none():
    def quantised(wiring=None):
        return torch.ao.quantization.quantize_dynamic(made("bidirectional", wiring).model, {nn.LSTM, nn.Linear})

    options = {"data": made("bidirectional").inputs, "layout": "batch-major", "cases": 10}
    assert cause_ids(check(quantised(), **options)) == ["reduced-precision"]
    assert check(quantised(), allow=["reduced-precision"], **options)
    assert not check(quantised(lambda n, x: zoo.every(n, x).softmax(0)), allow=["reduced-precision"], **options)


@pytest.mark.parametrize(
    ("model", "message"),
    [("torch", "not a whole model"), ("absent.onnx", "no file"), ("m.pt", "only weights")],
)
def test_what_cannot_be_checked_gets_one_message(model, message):
    torch.save(made("gru").model.state_dict(), "m.pt")
    with pytest.raises(UsageError, match=message):
        check(model)


def test_the_command_line_with_every_report_and_a_replay(cli):
    shutil.copy(DOCS / "examples" / "model.py", ".")
    np.savez("x.npz", x=np.random.RandomState(0).randn(8, 5, 4))
    reports = "--json", "r.json", "--html", "r.html", "--junit", "r.xml"
    done = cli("check", "model.py:net", "--data", "x.npz", "--layout", "batch-major", *reports)
    record = json.loads(Path("r.json").read_text())
    assert (done.returncode, record["kind"], record["causes"][0]["id"]) == (1, "check", "axes-swapped")
    assert [one["holds"] for one in record["properties"]] == [True, True, False, None, None, None]
    assert all(tag in Path("r.xml").read_text() for tag in ("<failure", "<skipped"))
    cli("report", "r.json", "--html", "again.html")
    assert "batch_first=True" in Path("r.html").read_text() == Path("again.html").read_text()
    assert record["smallest_case"]["finding"] in cli(*shlex.split(record["smallest_case"]["replay"])[1:]).stdout
