"""Before torch 2.10, its files are read without its unpickler, and to the same effect."""

import argparse
import collections
import datetime
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from trained import GROUP

from rnnparity.cases.errors import UsageError
from rnnparity.implementations.frameworks.torch.file import load_safely, named_tensors
from rnnparity.implementations.loading.reading import read_model

pytestmark = GROUP


@pytest.fixture
def torch_load(monkeypatch):
    """torch says that it is old, and only the test may use its loader."""
    load = torch.load
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.1+cpu"))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("torch's unpickler was used"))
    return load


def checkpoint():
    layer, flat = torch.nn.LSTM(3, 4), torch.arange(12.0)
    optimiser = torch.optim.Adam(layer.parameters())
    layer(torch.ones(2, 3))[0].sum().backward()
    optimiser.step()
    tensors = [flat[2:8].view(2, 3).T, flat.bfloat16(), flat > 3, torch.zeros(0, 2), layer.bias_hh_l0, flat.long()[5]]
    plain = {
        "options": argparse.Namespace(rate=0.1, folder=Path("runs"), shape=torch.Size([2]), dtype=torch.half),
        "when": datetime.datetime(2020, 1, 2),
        "scores": [np.float64(0.5), np.arange(3), {1, 2}, collections.Counter("aab"), b"\xff", b""],
    }
    return {"model": layer.state_dict(), "optimizer": optimiser.state_dict(), "others": tuple(tensors), "plain": plain}


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_is_read_and_can_be_saved_again(tmp_path, torch_load, zipped):
    torch.save(saved := checkpoint(), tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    held = load_safely(tmp_path / "m.pt")
    torch.testing.assert_close(dict(named_tensors(held)), dict(named_tensors(saved)), rtol=0, atol=0)
    assert [layer.cell for layer in read_model(str(tmp_path / "m.pt")).layers] == ["lstm"]
    torch.save(held, tmp_path / "again.pt")
    assert repr(torch_load(tmp_path / "again.pt", weights_only=False)) == repr(saved)


def test_code_in_the_file_is_not_run(tmp_path, torch_load):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": torch.ones(2), "more": Opens()}, tmp_path / "m.pt")
    with pytest.raises(UsageError, match=r"needs code to load \(.*open\)"):
        read_model(str(tmp_path / "m.pt"))
    assert not (tmp_path / "ran").exists()


def test_a_tensor_that_is_larger_than_its_storage_is_refused(tmp_path, torch_load):
    torch.save(torch.nn.LSTM(3, 4).state_dict(), tmp_path / "whole.pt")
    with zipfile.ZipFile(tmp_path / "whole.pt") as whole, zipfile.ZipFile(tmp_path / "m.pt", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: 8 if name.endswith("data/0") else None])
    with pytest.raises(UsageError, match="truncated or damaged"):
        read_model(str(tmp_path / "m.pt"))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_view_keeps_its_sign_and_its_conjugation(tmp_path, torch_load, zipped):
    number = torch.tensor([1 + 2j])
    saved = {"plain": number, "conjugate": number.conj(), "negative": number.clone().conj().imag}
    saved["trained"] = torch.nn.Parameter(saved["negative"])
    torch.save(saved, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    held = load_safely(tmp_path / "m.pt")
    values = {name: tensor.detach().numpy().item() for name, tensor in held.items()}
    assert values == {"plain": 1 + 2j, "conjugate": 1 - 2j, "negative": -2, "trained": -2}
