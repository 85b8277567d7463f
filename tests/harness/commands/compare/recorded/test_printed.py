"""`outputs:FILE` as a side."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
import torch
from firmware import Amp, causes, export, export_one_step, log, port, signal

from rnnparity import UsageError, compare, impact
from rnnparity.harness.binding import frames
from rnnparity.reports.html.page import to_html

MODEL, X = Amp(), signal()
Y = port(MODEL, X)[:, 0]


def text(lines, encoding="utf-8", end="\n"):
    return lambda path: path.write_bytes(end.join(lines).encode(encoding))


FILES = {
    "y.npy": lambda path: np.save(path, Y),
    "half.npy": lambda path: np.save(path, Y.astype(np.float16)),
    "y.npz": lambda path: np.savez(path, anything=Y[None, :, None]),
    "y.wav": lambda path: soundfile.write(path, Y, 8000, "PCM_16"),
    "dump.bin": lambda path: Y.tofile(path),
    "short.csv": text(f"{y:g}" for y in Y),
    "indexed.csv": text(["n,time,out", *(f"{n},{n / 8:.3f},{y:.5f}" for n, y in enumerate(Y))], "utf-8-sig", "\r\n"),
    "commas.csv": text(f"{n};{y:.5f}".replace(".", ",") for n, y in enumerate(Y)),
    "blocks.txt": text("out: " + ", ".join(f"{y:.4e}" for y in Y[n : n + 16]) for n in range(0, len(Y), 16)),
    "numpy.txt": text([str(Y)]),
    "y.h": text(
        ["/* 2 arrays,", "v1.5 */", "int size[1] = {200};", "float y[200] = { // 0.5", *(f"{y:.6f}f," for y in Y), "};"]
    ),
    "colours.log": text(
        f"\x1b[32m2024-05-01 12:00:{n // 10:02}.{n % 10}00 -> step {n}: y={y:.5f} took 12 us\x1b[0m"
        for n, y in enumerate(Y)
    ),
    "time last.csv": text(f"{y:.5f},{1000 + 62 * n + n % 3}" for n, y in enumerate(Y)),
    "pasted.txt": text(f"{y:.5f}".replace("-", "−") for y in Y),
    "blocks again.log": text(f"y[{n % 64}] = {y:.5f}" for n, y in enumerate(Y)),
    "powershell.log": text((f"y {y:.5f}" for y in Y), "utf-16"),
    "truncated.log": text(f"{np.trunc(y * 1e4) / 1e4:.4f}" for y in Y),
}


@pytest.mark.parametrize("name", FILES)
def test_right_outputs_pass_however_they_were_saved(name):
    FILES[name](Path(name))
    result = compare(MODEL, f"outputs:{name}", data=X[None])
    assert result.equivalent and result.resolution.share, str(result)
    assert f"From {name}: 200 values" in result.sections[0].notes[0]


@pytest.mark.parametrize(
    "side", [lambda: log(Y[:1, None]), lambda: log(Y[:, None], digits=1), lambda: log(Y[:2, None], digits=3)]
)
def test_too_few_numbers_or_digits_are_inconclusive(side):
    result = compare(MODEL, side(), data=X[None])
    assert result.verdict == "inconclusive" and "Print more" in result.open_questions[0]


@pytest.mark.parametrize("wrong", [Y[150] + 0.001, np.nan, np.inf])
def test_one_wrong_number_is_found_with_its_step_and_its_second(wrong):
    soundfile.write("in.wav", X, 100, "FLOAT")
    result = compare(MODEL, log(np.where(np.arange(200) == 150, wrong, Y)[:, None]), data="in.wav")
    beginning = result.sections[0].beginning
    assert (result.verdict, result.causes, beginning.row, beginning.step, beginning.second) == (
        "different",
        [],
        0,
        150,
        1.5,
    )
    assert "at step 150, at 1.5 s" in str(result) and "Both outputs where the gap begins" in to_html(result)


def test_the_gap_between_two_models_begins_in_a_row_of_the_data():
    x = np.zeros((5, 9, 1), np.float32)
    x[3, 6] = 40
    beginning = compare(MODEL, lambda x: MODEL(x.clamp(-30, 30)), data=x, cases=20, layout="batch-major")
    assert (beginning.sections[0].beginning.row, beginning.sections[0].beginning.step) == (3, 6)


@pytest.mark.parametrize(
    ("lines", "choice"),
    [
        ([f"in={x[0]:.5f} out={y:.5f}" for x, y in zip(X, Y)], "out"),
        ([f"{x[0]:.5f},{y:.5f}" for x, y in zip(X, Y)], "2"),
    ],
)
def test_a_log_with_several_readings_is_a_question_that_names_the_answers(lines, choice):
    text(lines)(Path("two.log"))
    result = compare(MODEL, "outputs:two.log", data=X[None])
    assert result.verdict == "inconclusive" and f"outputs:two.log:{choice} for" in result.open_questions[0]
    assert compare(MODEL, f"outputs:two.log:{choice}", data=X[None]).equivalent


@pytest.mark.parametrize(
    ("form", "damaged", "said"),
    [
        ("y[{n}] = {y:.5f}", None, "line 41 has the index 41, after 39"),
        ("y[{n}] = {y:.5f}", "y[40] = ovf", "line 42 has the index 41, after 39"),
        ("step {n}: {y:.5f}", "stp 40: 0.1", "line 42 has the index 41, after 39"),
        ("{n},{y:.5f}", "40,", "numbers in line 41 is 1, and in most others 2"),
        ("{y:.5f}", "0.1 0.2", "numbers in line 41 is 2, and in most others 1"),
    ],
)
def test_a_lost_or_garbled_line_does_not_blame_the_port(form, damaged, said):
    lines = [form.format(n=n, y=y) for n, y in enumerate(Y)]
    lines[40:41] = [damaged] if damaged else []
    text(lines)(Path("a.log"))
    result = compare(MODEL, "outputs:a.log", data=X[None])
    assert result.verdict == "inconclusive" and said in result.open_questions[0]


def test_a_dump_of_whole_numbers_needs_its_type_unless_its_size_tells():
    np.int16(Y[:150] * 32768).tofile("pcm.raw")
    assert "outputs:pcm.raw:int16" in compare(MODEL, "outputs:pcm.raw", data=X[None]).open_questions[0]
    assert causes(compare(MODEL, "outputs:pcm.raw:int16", data=X[None]))["output-scale"]["gain"] == 32768


def test_the_values_of_a_step_may_have_a_label_each():
    model, x = Amp(2, 3), signal(30, 2)
    text(f"t={t} left: {a:.5f} up: {b:.5f} down: {c:.5f}" for t, (a, b, c) in enumerate(port(model, x)))(Path("a.log"))
    assert compare(model, "outputs:a.log", data=x[None]).equivalent


def test_whole_numbers_are_read_with_the_scale_of_a_quantised_output():
    centred = Amp()
    centred.head.bias.data -= Y.mean()
    model = onnx.load(export(centred, "amp.onnx"))
    graph, make = model.graph, onnx.helper.make_node
    graph.initializer.extend(map(onnx.numpy_helper.from_array, (np.float32(0.002), np.int8(-7)), ("scale", "zero")))
    graph.node.append(make("QuantizeLinear", [graph.output[0].name, "scale", "zero"], ["bytes"]))
    graph.node.append(make("DequantizeLinear", ["bytes", "scale", "zero"], ["y"]))
    graph.output[0].name = "y"
    np.savetxt("bytes.txt", np.clip(np.rint(port(centred, X) / 0.002) - 7, -128, 127), "%d")
    result = compare(model, "outputs:bytes.txt", data=X[None])
    assert result.equivalent and "0.002 × (value − -7)" in str(result), str(result)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, {"data": X[None]}, "There is no file 'a.log'"),
        ("", {"data": X[None]}, "is empty"),
        ("boot\nno luck\n", {"data": X[None]}, "holds no numbers"),
        ("0.5", {}, "Add --data"),
        ("0.5", {"data": X[None], "weights": "a"}, "--weights cannot be used"),
        ("0.5", {"data": X[None], "hop": 0}, "hop=0 is out of range"),
    ],
)
def test_bad_input_is_refused_with_the_next_step(content, options, message):
    if content is not None:
        Path("a.log").write_text(content)
    with pytest.raises(UsageError, match=message):
        compare(MODEL, "outputs:a.log", **options)


def test_examples_for_a_fixed_batch_are_not_steps_and_add_up_to_evidence():
    x = np.stack([signal(3, seed=seed) for seed in range(20)])
    model = onnx.load(export(MODEL, "fixed.onnx", batch=1, steps=3))
    assert compare(model, log(np.concatenate([port(MODEL, row) for row in x])), data=x).equivalent
    wrong = np.concatenate([port(MODEL, row, order="igfo") for row in x])
    assert list(causes(compare(model, log(wrong), data=x))) == ["gate-order"]


def overlapping(sound, hop, frame):
    padded = np.concatenate([np.zeros(frame - hop, np.float32), sound])
    return np.stack([padded[start : start + frame] for start in range(0, len(sound) - hop + 1, hop)])


def streaming(amp, form):
    def optional(frame, state=None):
        y, state = amp.lstm(frame[:, None], state)
        return amp.head(y[:, 0]), state

    class Module(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.amp, self.state = amp, None

    class Optional(Module):
        def forward(self, frame, state=None):
            return optional(frame, state)

    class TwoOptional(Module):
        def forward(self, x, h=None, c=None):
            y, (h, c) = optional(x, None if h is None else (h, c))
            return y, h, c

    class Hidden(Module):
        def forward(self, frame):
            y, self.state = optional(frame, self.state)
            return y

    return {"optional": Optional, "two optional": TwoOptional, "hidden": Hidden}[form]().eval()


class TestOneFrameAtATime:
    MODEL, SOUND = Amp(6, 2), signal(1000)[:, 0]
    FRAMES = overlapping(SOUND, 4, 6)

    @pytest.fixture
    def model(self, monkeypatch):
        monkeypatch.setattr(frames, "_VALUES_IN_A_PIECE", 600)
        soundfile.write("in.wav", self.SOUND, 1000, "FLOAT")
        return onnx.load(export_one_step(self.MODEL, "step.onnx"))

    def test_the_state_is_carried_from_piece_to_piece(self, model):
        side = log(port(self.MODEL, self.FRAMES))
        for options in ({"data": "in.wav", "hop": 4}, {"data": self.FRAMES}, {"data": self.FRAMES[None]}):
            result = compare(model, side, **options)
            assert (result.verdict, result.cases_run) == ("equivalent", 3)

    def test_frames_without_their_overlap_are_named(self, model):
        side = log(port(self.MODEL, self.FRAMES * (np.arange(6) >= 2)))
        assert causes(compare(model, side, data="in.wav", hop=4)) == {"missing-context": 2}

    @pytest.mark.parametrize("block", [30, 128, 100])
    def test_a_lost_state_is_named_in_any_piece_and_can_be_allowed(self, model, block):
        side = log(port(self.MODEL, self.FRAMES, block=block))
        result = compare(model, side, data="in.wav", hop=4)
        beginning = result.sections[0].beginning
        assert (causes(result), beginning.step, beginning.second) == ({"state-reset": block}, block, 4 * block / 1000)
        assert compare(model, side, data="in.wav", hop=4, allow=["state-reset"]).equivalent

    def test_two_models_take_a_recording_frame_by_frame(self, model):
        result = compare(model, onnx.load("step.onnx"), data="in.wav", hop=4, cases=20)
        assert result.equivalent and any(row.check == "outputs on your data" for row in result.sections[0].ledger)

    @pytest.mark.parametrize("form", ["optional", "two optional", "hidden"])
    def test_code_keeps_its_state_from_frame_to_frame(self, model, form):
        code, options = streaming(self.MODEL, form), {"data": "in.wav", "hop": 4, "frame": 6}
        assert compare(code, log(port(self.MODEL, self.FRAMES)), **options).equivalent
        forgetful = log(port(self.MODEL, self.FRAMES, block=1))
        assert causes(compare(code, forgetful, **options)) == {"state-reset": 1}
        assert compare(code, streaming(self.MODEL, form), cases=10, **options).equivalent

    def test_an_optional_state_beside_an_export(self, model):
        code, options = streaming(self.MODEL, "two optional"), {"data": "in.wav", "hop": 4, "frame": 6, "cases": 10}
        assert compare(code, model, **options).equivalent
        assert compare(model, code, **options).equivalent

    def test_a_default_state_that_is_not_zeros_has_to_be_given(self, model):
        def step(frame, state=None):
            state = np.tanh(frame + (1 if state is None else state))
            return 2 * state, state

        with pytest.raises(UsageError, match="Give the first state in --data"):
            compare(step, log(Y[:, None]), data="in.wav", hop=4, frame=6)

    @pytest.mark.parametrize(("layout", "steps"), [(None, 20), ("time-major", 20), (None, 120)])
    def test_several_sequences_of_frames(self, model, layout, steps):
        x = self.FRAMES[:240].reshape(-1, steps, 6)[:3]
        side = log(np.concatenate([port(self.MODEL, row) for row in x]))
        for options in ({}, {"hop": 1}):
            assert compare(model, side, data=x.swapaxes(0, 1) if layout else x, layout=layout, **options).equivalent

    def test_impact_follows_a_state_through_the_pieces_and_does_not_score_it(self, model):
        def counting(most):
            def step(frame, state):
                return frame * (1 + (state > most)), state + 1 + 0 * frame[:, :1]

            return step

        data = {"frame": self.SOUND, "state": np.zeros((1, 1), np.float32)}
        cost = impact(counting(np.inf), counting(150), data=data, hop=4, frame=6, min_snr=20)
        (limit,) = cost.limits
        assert not cost and (limit.output, [each.example for each in limit.worst]) == ("output.0", [2, 1])

    def test_many_short_sequences_are_not_cut(self, model):
        x = np.stack([self.FRAMES[start : start + 100] for start in range(5)])
        assert impact(model, onnx.load("step.onnx"), data=x, min_snr=60).examples == 5

    def test_a_state_that_would_broadcast_has_the_batch_of_the_frame(self):
        class Step(torch.nn.Module):
            def forward(self, x, h):
                return torch.tanh(x + h).sum(1, keepdim=True), torch.tanh(x + h)

        names = {"input_names": ["x", "h"], "dynamic_axes": {"x": {0: "batch"}, "h": {0: "batch"}}}
        torch.onnx.export(Step(), (torch.zeros(1, 6), torch.zeros(1, 6)), "free.onnx", dynamo=False, **names)
        result = compare(onnx.load("free.onnx"), onnx.load("free.onnx"), data=self.FRAMES[None, :20], cases=10)
        assert result.equivalent and {link.shape[0] for link in result.binding} == {"batch"}

    def test_a_hop_that_leaves_samples_out_is_refused(self, model):
        with pytest.raises(UsageError, match="--hop 7 is more than the 6 samples"):
            compare(model, log(Y[:, None]), data="in.wav", hop=7)


def test_a_long_sound_runs_in_pieces_that_each_begin_with_the_end_of_the_one_before(monkeypatch):
    monkeypatch.setattr(frames, "LONGEST_AT_ONCE", 500)
    monkeypatch.setattr(frames, "_VALUES_IN_A_PIECE", 400)
    x = signal(1100)
    soundfile.write("in.wav", x, 1000, "FLOAT")
    y = port(MODEL, x)
    result = compare(MODEL, log(y), data="in.wav")
    assert (result.verdict, result.cases_run) == ("equivalent", 3)
    y[1000] += 0.01
    assert compare(MODEL, log(y), data="in.wav").sections[0].beginning.step == 1000


def test_a_file_is_not_said_to_have_run_anywhere():
    assert "ran on" not in str(compare(MODEL, log(Y[:, None]), data=X[None]))
