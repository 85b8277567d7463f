"""Each kind of bad file gets a message that says which kind it is."""

import io
import json
import pickle
import struct
import sys
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest
from trained import GROUP, onnx_model, saved, torch_layer

from rnnparity.cases.errors import Unavailable, UsageError
from rnnparity.implementations.layers.assumptions import Assumptions
from rnnparity.implementations.loading.reading import read_model

pytestmark = GROUP
HUGE = (400_000, 100_000)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    import torch
    from safetensors.torch import save_file

    folder, state = tmp_path_factory.mktemp("good"), torch_layer().state_dict()
    torch.save(state, folder / "m.pt")
    torch.save(state, folder / "old.pt", _use_new_zipfile_serialization=False)
    save_file(state, folder / "m.safetensors")
    np.savez_compressed(folder / "m.npz", **state)
    (folder / "m.onnx").write_bytes(onnx_model().SerializeToString())
    with h5py.File(folder / "m.h5", "w") as file:
        file["a/kernel"], file["a/recurrent_kernel"] = np.ones((3, 20)), np.ones((5, 20))
    return folder


@pytest.mark.parametrize("name", ["m.pt", "old.pt", "m.safetensors", "m.npz", "m.onnx", "m.h5"])
def test_truncated_files(tmp_path, good, name):
    whole = (good / name).read_bytes()
    assert read_model(str(good / name)).layers
    for length in (30, len(whole) // 3, len(whole) // 2, len(whole) - 6):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(UsageError, match="truncated"):
            read_model(str(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        ("m.tflite", b"\x1c\0\0\0TFL3" + bytes(40), "truncated or damaged TFLite file"),
        ("m.h5", b"\n<!DOCTYPE html><html>", "web page"),
        ("m.pt", b"", "is empty"),
        ("m.h5", b"\x89PNG\r\n\x1a\n" + bytes(40), "is not the Keras HDF5 file that its name says"),
        ("notes.txt", b"some words", "in no format that is read"),
        ("m.pkl", pickle.dumps({"a": 1}), "pickle, which needs code"),
        ("m.bin", bytes(400), "records no sizes"),
    ],
)
def test_foreign_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_model(str(tmp_path / name))


def test_paths_that_are_no_files(tmp_path):
    with pytest.raises(UsageError, match="There is no file"):
        read_model(str(tmp_path / "missing.onnx"))
    with pytest.raises(UsageError, match="is a folder"):
        read_model(str(tmp_path))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_code_in_a_file_is_not_run(tmp_path):
    marker = tmp_path / "ran"
    with pytest.raises(UsageError, match=r"pickle that needs code to load \(.*open\)"):
        read_model(saved(tmp_path / "m.pt", {"weights": Touches(str(marker))}))
    np.savez(tmp_path / "m.npz", weight_ih=np.array([[Touches(str(marker))]]), weight_hh=np.ones((1, 1)))
    with pytest.raises(UsageError, match="holds object values"):
        read_model(str(tmp_path / "m.npz"))
    assert not marker.exists()


def test_a_pickled_module_is_refused_with_the_way_out(tmp_path):
    import torch

    torch.save(torch_layer(), tmp_path / "m.pt")
    with pytest.raises(UsageError, match=r"needs code.*state_dict"):
        read_model(str(tmp_path / "m.pt"))


def test_dense_layers_of_recurrent_shapes_are_no_recurrent_layer(tmp_path):
    import torch

    sizes = ((5, 20), (5, 20), (20, 5), (5, 15))
    path = saved(tmp_path / "m.pt", torch.nn.Sequential(*(torch.nn.Linear(*pair) for pair in sizes)))
    with pytest.raises(UsageError, match="has no recurrent layer"):
        read_model(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: state.pop("weight_hh_l0"), "has no weight_hh matrix"),
        (lambda state: state["bias_ih_l0"].fill_(float("nan")), "NaN or infinity"),
        (lambda state: state.update(bias_ih_l0=state["bias_ih_l0"][:7]), "shapes that do not fit"),
        (lambda state: state.update(weight_ih_l0=state["weight_ih_l0"].char()), "quantised"),
    ],
)
def test_broken_layers(tmp_path, edit, message):
    edit(state := torch_layer().state_dict())
    with pytest.raises(UsageError, match=message):
        read_model(saved(tmp_path / "m.pt", state))


def huge_npz(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": HUGE})
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("weight_ih", "weight_hh"):
            archive.writestr(f"{name}.npy", header.getvalue())


def huge_h5(path):
    with h5py.File(path, "w") as file:
        for name in ("kernel", "recurrent_kernel"):
            file.create_dataset(f"a/{name}", (4000, 16000), "f4", chunks=True)


def huge_torch(path):
    import torch

    saved(path, dict.fromkeys(("weight_ih", "weight_hh"), torch.zeros(1).expand(HUGE)))


def huge_safetensors(path):
    header = json.dumps({"weight_hh": {"dtype": "F32", "shape": HUGE, "data_offsets": [0, 16 * 10**10]}}).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)


def huge_onnx(path):
    model = onnx_model()
    model.graph.initializer[1].dims[:] = (1, *HUGE)
    path.write_bytes(model.SerializeToString())


def huge_onnx_node(path):
    from onnx import helper, numpy_helper

    model = onnx_model()
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.array([1, *HUGE]), "shape"))
    model.graph.node.insert(0, helper.make_node("ConstantOfShape", ["shape"], ["W"]))
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("write", [huge_npz, huge_h5, huge_torch, huge_safetensors, huge_onnx, huge_onnx_node])
def test_a_huge_claim_is_refused_before_memory_is_taken(tmp_path, write):
    write(tmp_path / "model")
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match="claims a huge tensor"):
            read_model(str(tmp_path / "model"))
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_missing_library_names_its_extra(good, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(Unavailable, match=r"pip install 'rnnparity\[keras\]'"):
        read_model(str(good / "m.h5"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("relu", "has no value"),
        ("gate-activaton=sigmoid", "Did you mean 'gate-activation'"),
        ("reset=middle", "Choose from: after, before"),
        ("forget-bias=nan", "needs a number"),
        ("hidden=-1", "whole number"),
    ],
)
def test_bad_assumptions(text, message):
    with pytest.raises(UsageError, match=message):
        Assumptions([text])
