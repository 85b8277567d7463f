"""A torch model against its export: right ones pass, and each fault gets its cause and its place."""

import copy
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import zoo
from trained import cause_ids
from zoo import export, made

from rnnparity.harness import UsageError, assert_equivalent, compare

pytestmark = [pytest.mark.xdist_group("whole"), pytest.mark.filterwarnings("ignore")]


def against(name, wiring, **options):
    return compare(made(name).model, export(made(name, wiring), "b.onnx"), **{"cases": 14} | options)


def where(result):
    return result.location and (result.location.where, result.location.layer)


@pytest.mark.parametrize("name", zoo.NAMES)
def test_a_right_export_is_equivalent_with_no_options(name):
    result = against(name, None)
    assert (result.headline, result.scope, result.sections[0].agreed >= 10) == ("equivalent", "whole", True)


@pytest.mark.parametrize("name", ["classifier", "attention", "language model", "streaming"])
def test_one_matrix_times_1_001_is_caught(name):
    faulty = made(name)
    faulty.model.rnn.weight_hh_l0.data *= 1.001
    result = compare(made(name).model, export(faulty, "b.onnx"), cases=10)
    assert (result.verdict, cause_ids(result), where(result)) == ("different", ["different-weights"], ("inside", "rnn"))


def unpacked(net, tokens, lengths):
    return zoo.at_both_ends(net, net.rnn(net.embed(tokens))[0], lengths)


def without_lengths(net, tokens, lengths):
    return net.head(torch.cat(tuple(net.rnn(net.embed(tokens))[1]), -1))


def ones_in_the_padding(net, tokens, lengths):
    return zoo.tagging(net, tokens, lengths) + (torch.arange(tokens.shape[1]) >= lengths[:, None])[..., None]


def kept_apart(net, x, h, c):
    y, h_next, c_next = zoo.streaming(net, x, h, c)
    return y, c_next, h_next


FAULTS = {
    "time-major layer": ("gru", lambda n, x: zoo.every(n, x.transpose(0, 1)).transpose(0, 1), ["axes-swapped"]),
    "time-major, last step": ("classifier", lambda n, x: n.head(n.rnn(x.transpose(0, 1))[0][-1]), ["axes-swapped"]),
    "time-major by design": ("classifier", lambda n, x: zoo.last(n, x.transpose(0, 1)), ["axes-swapped"]),
    "output not transposed back": ("gru", lambda n, x: zoo.every(n, x).transpose(0, 1), ["axes-swapped"]),
    "mean over the batch": ("classifier", lambda n, x: zoo.last(n, x + 0.1 * (x.mean(0) - x)), ["batch-leak"]),
    "not packed": ("packed text", unpacked, ["reverse-over-padding"]),
    "lengths dropped": ("packed text", without_lengths, ["lengths-ignored"]),
    "outputs at padded steps": ("tagger", ones_in_the_padding, ["padding-output"]),
    "c dropped": ("streaming", lambda n, x, h, c: zoo.streaming(n, x, h, 0 * c), ["initial-state-ignored"]),
    "h and c crossed": ("streaming", kept_apart, ["state-order"]),
    "length baked in": ("mean over time", lambda n, x: n.head(n.rnn(x)[0].sum(1) / 9), ["fixed-size"]),
    "batch baked in": ("classifier", lambda n, x: zoo.last(n, x).reshape(4, 3), ["fixed-size"]),
    "scale": ("classifier", lambda n, x: zoo.last(n, 1.01 * x), ["input-scale"]),
    "dropout": ("classifier", lambda n, x: torch.nn.functional.dropout(zoo.last(n, x), 0.3), ["training-mode"]),
}


@pytest.mark.parametrize(("name", "wiring", "causes"), FAULTS.values(), ids=FAULTS)
def test_a_fault_in_the_wiring_is_named_and_can_be_allowed(name, wiring, causes):
    result = against(name, wiring)
    assert (result.verdict, [(cause.id, cause.side) for cause in result.causes]) == (
        "different",
        [(causes[0], "b.onnx")],
    )
    assert compare(made(name).model, "b.onnx", cases=14, allow=causes).headline == "equivalent"


@pytest.mark.parametrize(
    ("name", "wiring", "place"),
    [
        ("classifier", lambda n, x: zoo.last(n, x.tanh()), ("before", "rnn")),
        ("convolution", lambda n, x: zoo.last(n, n.conv(x.transpose(1, 2)).relu().transpose(1, 2)), ("before", "rnn")),
        ("classifier", lambda n, x: zoo.last(n, x).tanh(), ("after", "rnn")),
        ("classifier", lambda n, x: n.head(n.rnn(x)[0][:, 0]), ("after", "rnn")),
        ("gru", lambda n, x: zoo.every(n, x).flip(1), ("after", "rnn")),
        ("gru", lambda n, x: zoo.last(n, x), None),
    ],
)
def test_a_gap_without_a_cause_is_located_and_blamed_on_nothing(name, wiring, place):
    result = against(name, wiring)
    assert (result.verdict, result.causes, where(result)) == ("different", [], place)


def test_a_convention_inside_a_layer_is_named_and_allowing_it_judges_all_else():
    model = onnx.load(export(made("gru"), "b.onnx"))
    (node,) = (node for node in model.graph.node if node.op_type == "GRU")
    next(one for one in node.attribute if one.name == "linear_before_reset").i = 0
    result = compare(made("gru").model, model, cases=10)
    assert (cause_ids(result), where(result)) == (["gru-reset-placement"], ("inside", "rnn"))
    onnx.save(model, "b.onnx")
    assert compare(made("gru").model, "b.onnx", cases=10, allow=cause_ids(result)).headline == "equivalent"
    negated = made("gru", lambda n, x: -zoo.every(n, x)).model
    assert compare(negated, "b.onnx", cases=10, allow=cause_ids(result)).verdict == "different"


class Sequence(zoo.Net):
    def forward(self, x, state=None):
        return self.head(self.rnn(self.enter(x).relu(), state)[0]).sigmoid()


def frames(wiring=None, steps=1):
    entry = made("streaming", wiring)
    entry.inputs = {"x": torch.randn(1, steps, 12), "h": torch.zeros(1, 1, 20), "c": torch.zeros(1, 1, 20)}
    return export(entry, "frame.onnx", free=False), Sequence(None, **dict(entry.model.named_children()))


@pytest.mark.parametrize("steps", [1, 4])
def test_frames_add_up_to_the_whole_sequence_in_either_order(steps):
    path, whole = frames(steps=steps)
    for sides in ((whole, path), (path, whole)):
        result = assert_equivalent(*sides, cases=10)
        assert [link.role for link in result.binding] == ["values", "state", "state", "output"]
    path, whole = frames(lambda n, x, h, c: zoo.streaming(n, x, 0 * h, 0 * c), steps)
    assert cause_ids(compare(whole, path, cases=10)) == ["initial-state-ignored"]


def test_a_state_that_is_told_is_fed_back_so():
    path, whole = frames(kept_apart)
    (cause,) = compare(whole, path, cases=10).causes
    assert compare(whole, path, cases=10, state=cause.value).equivalent


def test_a_frame_export_without_any_state_is_not_the_model():
    entry = made("gru")
    entry.inputs = {"x": torch.randn(1, 1, 7)}
    assert cause_ids(compare(entry.model, export(entry, "b.onnx", free=False), cases=10)) == ["initial-state-ignored"]


def test_a_state_as_one_argument_meets_two_inputs():
    class Paired(zoo.Net):
        def forward(self, x, state):
            y, *state = zoo.streaming(self, x, *state)
            return y, state

    entry = made("streaming")
    paired = Paired(None, **dict(entry.model.named_children()))
    assert_equivalent(paired, export(entry, "b.onnx"), cases=10)
    x, h, c = entry.inputs.values()
    assert_equivalent(paired, copy.deepcopy(paired), data=(x, (h, c)), cases=10)


def test_fixed_sizes_settle_the_order_of_the_axes():
    entry = made("classifier", lambda n, x: zoo.last(n, x.permute(2, 0, 1)))
    entry.inputs = {"x": torch.randn(9, 6, 1)}
    a = export(made("classifier"), "a.onnx")
    result = assert_equivalent(a, export(entry, "b.onnx", free=False), data=np.ones((1, 9, 6)), cases=10)
    assert any("axes in another order" in note for note in result.sections[0].notes)


def test_a_time_major_model_and_one_with_its_steps_last_vary_their_length():
    for order, example in (((1, 0, 2), (9, 4, 6)), ((0, 2, 1), (4, 6, 9))):
        right, late = (
            made("classifier", lambda n, x, cut=cut, order=order: zoo.last(n, x.permute(order)[:, :cut])).model
            for cut in (None, 40)
        )
        assert compare(right, copy.deepcopy(right), data=torch.randn(example), cases=10).equivalent
        assert compare(right, late, data=torch.randn(example), cases=10).verdict == "different"


def test_a_model_that_wants_sorted_lengths_gets_them():
    entry = made("packed text", lambda n, tokens, lengths: zoo.packed(n, tokens, lengths, True))
    result = assert_equivalent(entry.model, export(made("packed text"), "b.onnx"), cases=14)
    assert result.sections[0].agreed == result.cases_run >= 14


def test_whole_numbers_must_be_equal():
    def labels(offset):
        return lambda n, x: (zoo.every(n, x) - zoo.every(n, 0 * x) + offset).argmax(-1)

    right = made("bidirectional", labels(0)).model
    assert compare(right, export(made("bidirectional", labels(0)), "b.onnx"), cases=30).equivalent
    faulty = made("bidirectional", labels(torch.tensor([0.2, 0, 0, 0])))
    assert compare(right, export(faulty, "b.onnx"), cases=14).verdict == "different"


def test_the_users_data_is_run_as_it_is_and_teaches_the_range():
    x = np.random.RandomState(0).uniform(100, 101, (300, 5, 6)).astype(np.float32)
    x[299, 2, 3], seen = 100.5, []

    def spoilt(x):
        seen.append(x)
        return made_once(torch.tensor(np.where(x == 100.5, 0, x))).detach().numpy()

    made_once = made("classifier").model
    result = compare(made_once, spoilt, data=x, cases=10)
    assert (result.verdict, ".data." in result.smallest_case.id) == ("different", True)
    assert min(one.min() for one in seen) >= 0 and np.median([np.median(one) for one in seen]) > 99
    assert compare(made_once, spoilt, data=x, case=result.smallest_case.id).verdict == "different"


def test_batched_against_one_at_a_time():
    model = made("attention").model
    x = np.random.RandomState(0).randn(5, 8, 6)
    assert_equivalent(lambda x: model(x), lambda x: torch.cat([model(row[None]) for row in x]), data=x, cases=20)


def test_the_gradients_of_the_inputs_are_compared():
    detached = made("gru", lambda n, x: zoo.every(n, x).detach() + 0 * x[..., :1]).model
    result = compare(made("gru").model, detached, data=torch.randn(3, 5, 7), cases=14)
    assert (cause_ids(result), result.smallest_case.tensor) == (["backward-only"], "d_x")


def test_a_module_that_keeps_its_state_is_caught_and_left_as_it_was():
    def keeping(net, x):
        fits = net.kept is not None and net.kept.shape[1] == len(x)
        y, h = net.rnn(x, net.kept if fits else None)
        net.kept = h.detach()
        return net.head(y)

    faulty = made("gru", keeping).model.train()
    faulty.kept, weights, x = None, copy.deepcopy(faulty.state_dict()), torch.randn(3, 5, 7)
    assert cause_ids(compare(made("gru").model, faulty, data=x, cases=10)) == ["state-leaks-between-calls"]
    assert compare(made("gru").model, faulty, data=x, cases=10, allow=["state-leaks-between-calls"]).equivalent
    assert faulty.kept is None and faulty.training and faulty.rnn.training
    assert all(torch.equal(p, weights[name]) and p.grad is None for name, p in faulty.named_parameters())


def swap_gates(model):
    for weight in model.rnn.parameters():
        weight.data = torch.cat([weight.chunk(4)[k] for k in (0, 2, 1, 3)])
    return model


def with_half_weights(model):
    return model.half().float()


def quantised(model):
    return torch.ao.quantization.quantize_dynamic(model, {torch.nn.LSTM, torch.nn.Linear})


@pytest.mark.parametrize("name", ["bidirectional", "language model"])
@pytest.mark.parametrize(
    ("narrow", "precision"),
    [
        (with_half_weights, "float16"),
        (torch.nn.Module.half, "float16"),
        (torch.nn.Module.bfloat16, "bfloat16"),
        (quantised, "int8"),
    ],
)
def test_a_narrow_side_is_judged_in_its_own_envelope(name, narrow, precision):
    right, options = made(name), {"data": made(name).inputs, "cases": 10, "pin": {"steps": 6}}
    result = compare(right.model, narrow(made(name).model), **options)
    assert [(cause.id, cause.value) for cause in result.causes] == [("reduced-precision", precision)]
    options["allow"] = ["reduced-precision"]
    assert compare(right.model, narrow(made(name).model), **options).equivalent
    assert compare(right.model, narrow(swap_gates(made(name).model)), **options).verdict == "different"


def test_two_models_run_whole_unless_one_holds_only_weights():
    a, b = made("classifier").model, made("classifier", lambda n, x: -zoo.last(n, x)).model
    assert compare(a, b, cases=10).verdict == "different"
    assert compare(a, b, cases=10, scope="layers").headline == "layers equivalent"
    torch.save(a.state_dict(), "a.pt")
    assert "a.pt holds only weights" in compare("a.pt", b, cases=10).partial


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": np.zeros((2, 5, 7))}, r"on x \(2, 5, 7\). b.onnx takes x as \[batch, time, 6\]"),
        ({"data": np.array(["a"])}, "The data holds texts, and b.onnx takes only numbers"),
        ({"data": "absent.npz"}, "Cannot read absent.npz"),
        ({"data": {"y": np.zeros(3)}}, "no array for x"),
        ({"bind": ["x=input"]}, "Unknown name in b.onnx 'input'"),
        ({"bind": ["x"]}, "Write A_NAME=B_NAME"),
        ({"state": ["y=h"]}, "is no output and further input"),
        ({"scope": "all"}, "Unknown scope"),
    ],
)
def test_bad_input_gets_one_message(options, message):
    with pytest.raises(UsageError, match=message):
        against("classifier", None, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tokens": np.full((4, 9), 50)}, "the id 50"),
        ({"tokens": np.full((4, 9), 0.5)}, "fractions"),
        ({"lengths": np.full(4, 10)}, "from 1 to 9"),
    ],
)
def test_data_of_the_wrong_kind_is_named(change, message):
    with pytest.raises(UsageError, match=message):
        against("packed text", None, data=made("packed text").inputs | change)


def test_an_operator_that_the_runtime_lacks_is_never_a_pass():
    model = onnx.load(export(made("classifier"), "b.onnx"))
    model.graph.node[-1].op_type = "Homemade"
    onnx.save(model, "b.onnx")
    result = compare(made("classifier").model, "b.onnx")
    assert (result.verdict, "Homemade" in result.error, "--scope layers" in result.error) == ("error", True, True)


MODEL_FILE = f"""
import os, sys
sys.path.insert(0, {str(Path(zoo.__file__).parent)!r})
import zoo

def net():
    return zoo.made("classifier").model

model = net()

def crashing(x):
    if x.shape[1] == 260:
        os.abort()
    return model(x)
"""


def test_the_command_line_with_every_report_a_replay_and_a_corpus(cli):
    Path("model.py").write_text(MODEL_FILE)
    export(made("classifier", lambda n, x: zoo.last(n, x).tanh()), "b.onnx")
    reports = "--html", "r.html", "--junit", "r.xml", "--json", "r.json", "--corpus", "saved"
    done = cli("compare", "model.py:net", "b.onnx", "--cases", 10, *reports)
    assert (done.returncode, "They part after the recurrent layer rnn" in done.stdout) == (1, True)
    page = Path("r.html").read_text()
    assert all(text in page for text in ("Inputs, outputs and state", "Along <code>model.py:net", "<svg"))
    assert "<failure" in Path("r.xml").read_text() and cli("report", "r.json", "--html", "again.html").returncode == 0
    smallest, replay = (
        line.strip() for line in done.stdout.splitlines() if line.startswith(("  Smallest", "  Replay"))
    )
    assert smallest in cli(*shlex.split(replay)[2:]).stdout
    plain = compare(made("classifier").model, "b.onnx", cases=10)
    assert compare(made("classifier").model, "b.onnx", cases=10, corpus="saved").cases_run == plain.cases_run + 1


def test_a_crash_costs_one_case():
    Path("model.py").write_text(MODEL_FILE)
    section = compare(export(made("classifier"), "a.onnx"), "model.py:crashing", cases=10).sections[0]
    assert (section.verdict, section.faulted, [fault.kind for fault in section.faults]) == ("different", 1, ["crashed"])
    assert section.agreed >= 9


def test_a_frame_of_one_step_and_one_row_that_forgets_has_no_swapped_axes():
    def one_frame(wiring=None):
        entry = made("streaming", wiring)
        entry.inputs = {name: value[:1, :1] for name, value in entry.inputs.items()}
        return entry

    forgetful = export(one_frame(lambda n, x, h, c: zoo.streaming(n, x, 0 * h, 0 * c)), "b.onnx", free=False)
    result = compare(one_frame().model, forgetful, data=one_frame().inputs, cases=10)
    assert [cause.id for cause in result.causes] == ["initial-state-ignored"]
