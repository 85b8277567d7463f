"""The same examples give the same verdict and metric however they are kept, and all of them count."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
import torch
import zoo
from keeping import WRITERS

from rnnparity.harness import UsageError, check, compare
from rnnparity.harness.commands.impact.metrics.task import Asked
from rnnparity.harness.commands.impact.models.run import price
from rnnparity.harness.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore")
STREAM = np.random.RandomState(0)
X = (STREAM.randint(-(2**14), 2**14, (40, 12, 2)) / 2**15).astype(np.float32)  # exact in a 16-bit sound
LENGTHS = STREAM.randint(3, 13, 40)


def on_mono(net, x):
    return zoo.last(net, x[..., None])


def exported(wiring=zoo.last, example=X[:3], features=2):
    """a.onnx, and b.onnx with another head. Returns what each predicts for one sequence."""
    torch.manual_seed(0)
    nets = [zoo.Net(wiring, rnn=zoo.lstm(features, 8), head=torch.nn.Linear(8, 3, False)) for _ in "ab"]
    nets[0].rnn.weight_ih_l0.data *= 20
    nets[1].load_state_dict(nets[0].state_dict())
    nets[1].head.weight.data[0] *= -1
    for net, name in zip(nets, "ab"):
        names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 1: "time"}}}
        torch.onnx.export(net, (torch.tensor(example),), f"{name}.onnx", dynamo=False, **names)
    return [lambda x, net=net: net(torch.tensor(x[None]))[0].argmax(-1).numpy() for net in nets]


def priced(data, padding=None, **asked):
    return price("a.onnx", "b.onnx", Asked(**asked), Settings(data=data, padding=padding))


def in_a_folder(suffix, write):
    def keep(sequences, labels):
        Path("clips").mkdir()
        for k, sequence in enumerate(sequences):
            write(f"clips/clip {k}{suffix}", sequence)
        rows = [f"clip {k}{suffix};{label}" for k, label in enumerate(labels)]
        Path("answers.csv").write_text("\n".join(["File;Label", *rows[::-1]]))
        return ["clips", "labels=answers.csv"]

    return keep


def as_test_sets(sequences, labels):
    for k, sequence in enumerate(sequences):
        Path(f"sets/test_data_set_{k}").mkdir(parents=True)
        onnx.save_tensor(onnx.numpy_helper.from_array(sequence[None]), f"sets/test_data_set_{k}/input_0.pb")
    np.save("y.npy", labels)
    return ["sets", "y.npy"]


def in_one_list(sequences, _):
    torch.save([torch.tensor(one) for one in sequences], "d.pt")
    return ["d.pt"]


FOLDERS = {
    "csv": in_a_folder(".csv", lambda path, x: np.savetxt(path, x, delimiter=",", header="left,right", comments="")),
    "npy": in_a_folder(".npy", np.save),
    "pt": in_a_folder(".pt", lambda path, x: torch.save(torch.tensor(x[None]), path)),
    "stereo": in_a_folder(".wav", lambda path, x: soundfile.write(path, x, 8000, "PCM_16")),
    "test sets": as_test_sets,
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_every_format_gives_the_same_metric(write):
    a, b = (np.array([model(x) for x in X]) for model in exported())
    cost = priced(write({"X_test": X, "y_test": a}))
    assert (cost.comparison.verdict, [run.value for run in cost.runs]) == ("different", [1, np.mean(a == b)])


@pytest.mark.parametrize("keep", FOLDERS.values(), ids=FOLDERS)
def test_sequences_of_different_lengths_run_as_they_are(keep):
    sequences = [x[:length] for x, length in zip(X, np.sort(LENGTHS))]
    a, b = (np.array([model(x) for x in sequences]) for model in exported())
    data = keep(sequences, a)
    cost = priced(data)
    assert (cost.examples, [run.value for run in cost.runs]) == (40, [1, np.mean(a == b)])
    assert Path(cost.moved[0].name).exists()
    assert compare("a.onnx", "a.onnx", data=data, cases=20).sections[0].agreed >= 20 + len(set(LENGTHS))


def test_a_sound_is_one_example_and_stereo_is_named():
    exported(on_mono, X[:3, :, 0], 1)
    soundfile.write("mono.wav", X[0, :, 0], 8000), soundfile.write("stereo.wav", X[0], 8000)
    result = compare("a.onnx", "a.onnx", data="mono.wav", cases=20)
    assert result and "x in mono.wav has shape (12,), and was run as (1, 12)." in result.sections[0].notes
    with pytest.raises(UsageError, match=r"\(12, 2\) \(stereo sound\), .* \[batch, time\]\. Mix it down"):
        compare("a.onnx", "a.onnx", data="stereo.wav")


def test_a_table_that_does_not_fit_gets_both_shapes():
    exported()
    Path("d.csv").write_text("step,left,right\n0,0.5,1\n1,0.25,2\n2,0,0\n3,1,1\n")
    with pytest.raises(UsageError, match=r"\(4, 3\) \(the columns step, left, right\), and a\.onnx takes x as .*2\]"):
        check("a.onnx", data="d.csv")


def test_as_many_classes_as_fixed_steps_are_still_classes():
    entry = zoo.Entry(zoo.Net(zoo.last, rnn=zoo.lstm(2, 8), head=zoo.L(8, 12, False)), {"x": torch.tensor(X[:4])})
    zoo.export(entry, "a.onnx", free=False), zoo.export(entry, "b.onnx", free=False)
    np.savez("d.npz", x=X, labels=np.eye(12)[entry.model(torch.tensor(X)).argmax(-1)])
    assert [run.value for run in priced("d.npz").runs] == [1, 1]


def test_tables_of_whole_numbers_for_a_time_major_module():
    Path("tables").mkdir()
    for steps in (4, 7):
        np.savetxt(f"tables/{steps}.csv", STREAM.randint(0, 5, (steps, 3)), "%d", ",")
    model = torch.nn.GRU(3, 4)
    result = compare(model, model, data="tables", cases=5)
    assert result and "x in tables/7.csv has shape (7, 3), and was run as (7, 1, 3)." in result.sections[0].notes
    Path("tables/9.csv").write_text("1,2\n3,4\n")
    with pytest.raises(UsageError, match=r"^x in tables/9\.csv has shape \(2, 2\), .* as \[steps, batch, 3\]"):
        compare(model, model, data="tables")


def running_sum(x):
    return np.tanh(x.cumsum(axis=1))


def wrong_at_seven(x):
    """No generated case comes upon it."""
    return running_sum(np.where(x == 7, -7, x))


def loader(x):
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(x), torch.arange(len(x))), 16)


def in_npz(x):
    np.savez("d.npz", ids=np.array([{}] * len(x)), notes=np.array(["a"]), x=np.concatenate([X] * 1100 + [x]))
    return "d.npz"


KINDS = {
    "a DataLoader": loader,
    "a generator of dicts": lambda x: ({"x": batch, "file": ["a"] * len(batch)} for batch in np.array_split(x, 7)),
    "a list of batches": lambda x: [x[:30, :5], x[30:]],
    "a Dataset of examples": lambda x: loader(x).dataset,
    "a list in a file": lambda x: in_one_list([one[: 3 + k % 9] for k, one in enumerate(x)], None),
    "more than is sampled": in_npz,
}


@pytest.mark.parametrize("given", KINDS.values(), ids=KINDS)
def test_the_last_example_counts(given):
    x = X.copy()
    assert compare(running_sum, wrong_at_seven, data=given(x), cases=20)
    x[-1, 1, 0] = 7
    result = compare(running_sum, wrong_at_seven, data=given(x), cases=20)
    assert (result.verdict, ".data." in result.smallest_case.id) == ("different", True)


def test_a_batch_of_keras_is_its_inputs_and_their_labels():
    def model(left, right):
        return running_sum(left) - 2 * right

    batches = [({"right": x[..., :1], "left": x}, LENGTHS[: len(x)]) for x in (X[:30], X[30:])]
    result = compare(model, model, data=iter(batches), cases=20)
    assert result and not any("labels" in note for note in result.sections[0].notes)
    assert [link.names[0] for link in result.binding] == ["left", "right", "output"]


def test_the_verdict_of_impact_rests_on_all_the_data():
    Path("models.py").write_text(
        "import torch\n"
        "class Sum(torch.nn.Module):\n"
        "    def forward(self, x): return torch.where(x == self.wrong, -x, x).cumsum(1)[:, -1, 0]\n"
        "a, b = Sum(), Sum()\n"
        "a.wrong, b.wrong = 0, 7\n"
    )
    x = np.concatenate([X] * 20)
    x[700:, 0, 0], x[5, 3, 0] = 7, np.nan
    np.savez("d.npz", x=x, labels=x.sum(axis=1)[:, 0] > 0)
    cost = price("models.py:a", "models.py:b", Asked(), Settings(data="d.npz"))
    assert (cost.comparison.verdict, cost.runs[0].value, cost.runs[1].value < 0.8) == ("different", 1, True)
    assert "Left out: 1 for which A and B both give NaN" in cost.reading


REAL = np.arange(12) < LENGTHS[:, None]
PADDED = {
    "a mask": ({"mask": REAL}, {}),
    "lengths": ({"seq_len": LENGTHS}, {}),
    "a mask of the padding": ({"src_key_padding_mask": ~REAL}, {}),
    "a label of its own": ({}, {"ignore": (9,)}),
}


@pytest.mark.parametrize(("arrays", "asked"), PADDED.values(), ids=PADDED)
def test_padding_that_the_model_does_not_know_of_is_left_out(arrays, asked):
    x = X * REAL[..., None]
    a, b = (np.array([model(one) for one in x]) for model in exported(zoo.every))
    np.savez("d.npz", x=x, labels=np.where(REAL, a, 9 if asked else 0), names=np.array(["a"] * 40), **arrays)
    cost = priced("d.npz", **asked)
    assert [run.value for run in cost.runs] == [1, np.mean((a == b)[REAL])]
    assert f"Used from d.npz: {', '.join(['x', 'labels', *arrays])}. Not used: names." in cost.notes


@pytest.mark.parametrize(("left", "words"), [(False, "add lengths or a mask"), (True, "--padding left")])
def test_padding_that_nothing_tells_of_is_asked_about(left, words):
    real = REAL[:, ::-1] if left else REAL
    x = X * real[..., None]
    a, b = (np.array([model(one) for one in x]) for model in exported(zoo.every))
    np.savez("d.npz", x=x, labels=a * real, **{"lengths": LENGTHS} if left else {})
    with pytest.raises(UsageError, match=words):
        priced("d.npz")
    if left:
        assert priced("d.npz", "left").runs[1].value == np.mean((a == b)[real])
