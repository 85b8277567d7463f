"""The same arrays come back, however they were kept."""

import itertools
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
import soundfile
import torch
from keeping import WRITERS

from rnnparity.harness import UsageError
from rnnparity.implementations.data import reading
from rnnparity.implementations.data.reading import open_data

STREAM = np.random.RandomState(0)
X, LABELS = STREAM.randn(6, 5, 3).astype(np.float32), np.array([0, 1, 2, 2, 1, 0])


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(given):
    return [{name: stored.read() for name, stored in part.arrays.items()} for part in open_data(given).parts]


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_every_format_gives_the_arrays_whole_and_in_part(write):
    data = open_data(write({"x": X, "labels": LABELS}))
    np.testing.assert_equal(read(data), [{"x": X, "labels": LABELS}])
    assert (data.arrays["x"].dtype, data.arrays["labels"].read().dtype) == (np.float32, np.int64)
    np.testing.assert_equal(data.arrays["x"].read(slice(4, 99)), X[4:])
    np.testing.assert_equal(data.arrays["x"].read(slice(1, 3), axis=1), X[:, 1:3])


@pytest.mark.parametrize("order", "CF")
def test_a_large_compressed_array_is_read_in_part(order):
    x = np.arange(1_200_000, dtype=">f4").reshape(1000, 400, 3).copy(order)
    np.savez_compressed("d.npz", x)
    np.testing.assert_equal(open_data("d.npz").arrays["#0"].read(slice(990, 995)), x[990:995])


def test_an_array_that_nothing_reads_refuses_nothing():
    np.savez("d.npz", x=X, ids=np.array([{}, None]))
    data = open_data("d.npz")
    assert data.use(["x"]) == "Used from d.npz: x. Not used: ids."
    with pytest.raises(UsageError, match=r"ids in d\.npz holds pickled Python objects"):
        data.arrays["ids"].read()


def test_an_array_is_chosen_from_a_file_and_named():
    np.savez("d.npz", X_train=X[:2], X_test=X, y_test=LABELS)
    np.testing.assert_equal(read(["audio=d.npz:X_test", "d.npz:y_test"]), [{"audio": X, "y_test": LABELS}])
    with pytest.raises(UsageError, match=r"Say which of them is x, as in --data x=d\.npz:X_train"):
        open_data("x=d.npz")


def test_torch_files_hold_tensors_of_any_kind_and_no_code():
    half = torch.tensor(X).bfloat16()
    torch.save((half.requires_grad_(), [torch.ones(2), torch.tensor(3)]), "d.pt")
    np.testing.assert_equal(read("d.pt"), [{"#0": half.detach().float().numpy(), "#1.0": [1, 1], "#1.1": 3}])
    torch.save(torch.utils.data.TensorDataset(half), "d.pt")
    with pytest.raises(UsageError, match="Save plain tensors"):
        open_data("d.pt")


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_sound_runs_from_minus_one_to_one(subtype):
    sound = STREAM.randint(-(2**15), 2**15, (40, 2)) / 2**15
    soundfile.write("mono.wav", sound[:, 0], 8000, subtype), soundfile.write("stereo.wav", sound, 8000, subtype)
    np.testing.assert_equal(read(["mono.wav", "stereo.wav"]), [{"mono": sound[:, 0], "stereo": sound}])


def clips():
    Path("clips").mkdir()
    sequences = {f"clip_{k}": X[k % 6, : 1 + k % 5] for k in (1, 2, 10)}
    for name, sequence in sequences.items():
        np.save(f"clips/{name}.npy", sequence)
    Path("clips/.DS_Store").write_text("?"), Path("clips/notes.md").write_text("?")
    return list(sequences.values())


@pytest.mark.parametrize(
    "labels", ["5\n6\n7\n", "file,label\nclip_10.npy,7\nclip_1.npy,5\nother.npy,0\nclips/clip_2.npy,6\n"]
)
def test_a_folder_of_sequences_with_a_label_for_each(labels):
    sequences = clips()
    Path("clips/labels.csv").write_text(labels)
    parts = read("clips")
    np.testing.assert_equal([part["x"] for part in parts], sequences)
    assert [part["labels"].item() for part in parts] == [5, 6, 7]
    assert "Not read in clips: notes.md." in open_data("clips").notes


def test_folders_are_classes():
    for name in ("no", "yes"):
        Path("clips", name).mkdir(parents=True), np.save(f"clips/{name}/0.npy", X[0])
    assert open_data("clips").column("class").tolist() == ["no", "yes"]


def test_onnx_test_sets_give_their_inputs_alone():
    for k in range(2):
        Path(f"m/test_data_set_{k}").mkdir(parents=True)
        for file, array, name in (("input_0", X[k], "audio"), ("input_1", LABELS, ""), ("output_0", X, "y")):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, name), f"m/test_data_set_{k}/{file}.pb")
    np.testing.assert_equal(read("m"), [{"audio": X[k], "#1": LABELS} for k in range(2)])
    np.testing.assert_equal(read("m/test_data_set_1"), read("m")[1:])


def test_python_objects_and_iterables_of_batches():
    np.testing.assert_equal(read(X.tolist()), [{"#0": X}])
    np.testing.assert_equal(read([X, (X[0], None, 2)]), [{"#0": X, "#1.0": X[0], "#1.2": 2}])
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(LABELS)), 4)
    batches = [{"#0": X[rows], "#1": LABELS[rows]} for rows in (slice(4), slice(4, 6))]
    for given in (loader, list(loader), iter(loader)):
        np.testing.assert_equal(read(given), batches)


def test_a_tensorflow_dataset():
    import tensorflow as tf

    dataset = tf.data.Dataset.from_tensor_slices(({"a": X}, LABELS)).batch(3)
    np.testing.assert_equal(read(dataset), [{"#0.a": X[k : k + 3], "#1": LABELS[k : k + 3]} for k in (0, 3)])
    with pytest.raises(UsageError, match="repeats without end"):
        open_data(dataset.repeat())


def test_an_iterable_without_an_end_or_a_start_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_BATCHES", 50)
    for batches, words in ((itertools.repeat(X), "repeats without end"), (iter([]), "has no batches")):
        with pytest.raises(UsageError, match=words):
            open_data(batches)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        *((f"d.{kind}", b"\x01" * 99, f"is no {kind} file") for kind in ("npz", "npy", "h5", "safetensors", "wav")),
        ("d.npz", b"", "is empty"),
        ("d.pkl", b"\x80\x04", "no format that is read"),
        ("d.npy", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("labels.csv", b"1\n2\n", r"labels in .* has shape \(2,\), and clips has 3 files"),
        ("labels.csv", b"file,label\nclip_1.npy,1\nclip_2.npy,1\nclip_3.npy,1", "no row for clips/clip_10.npy"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(name, content, words):
    clips()
    Path(name).write_bytes(content)
    with pytest.raises(UsageError, match=words):
        read(["clips", name])


def external_storage(file):
    file.create_dataset("x", X.shape, X.dtype, external=[("other.bin", 0, X.nbytes)])


def virtual_dataset(file):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("gone.h5", "x", X.shape)
    file.create_virtual_dataset("x", layout)


def external_link(file):
    file["x"] = h5py.ExternalLink("other.h5", "x")


@pytest.mark.parametrize("add_x", [external_storage, virtual_dataset, external_link])
def test_hdf5_data_that_lies_in_another_file_is_refused(add_x):
    X.tofile("other.bin")
    with h5py.File("other.h5", "w") as other:
        other["x"] = X
    with h5py.File("d.h5", "w") as file:
        file["labels"] = LABELS
        add_x(file)
    with pytest.raises(UsageError, match=r"d\.h5 keeps x in another file"):
        open_data("d.h5")
