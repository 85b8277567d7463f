"""rnnparity beside the oldest frameworks that it claims, under the oldest Python. Run with `make test-oldest`."""

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from keeping import WRITERS
from portfile import write_port

from rnnparity.harness import assert_consistent, assert_equivalent, compare
from rnnparity.implementations.data.reading import open_data

pytestmark = [pytest.mark.oldest, pytest.mark.filterwarnings("ignore")]
ADAPTERS = "torch torch-cell keras-tensorflow keras-torch keras-jax tf-keras tf1-cell tf-block flax onnxruntime"
X = np.random.RandomState(0).uniform(-1, 1, (6, 5, 3)).astype(np.float32)


def test_installing_has_upgraded_nothing():
    pinned = dict(line.split("==") for line in Path(__file__).with_name("oldest.txt").read_text().splitlines()[1:])
    assert {name: metadata.version(name) for name in pinned} == pinned and sys.version_info[:2] == (3, 10)


@pytest.mark.parametrize("name", ADAPTERS.split())
def test_an_adapter_agrees_with_the_reference(name):
    assert_equivalent(name, cell="lstm", cases=10)


def test_a_port_gets_its_cause_and_every_report(cli, tmp_path):
    port = write_port(tmp_path, gates="f = f + 1")
    done = cli("compare", port, "--cases", 10, "--json", "r.json", "--html", "r.html", "--junit", "r.xml")
    assert (done.returncode, "forget-bias" in (tmp_path / "r.html").read_text()) == (1, True)
    (tmp_path / "pyproject.toml").write_text("[tool.rnnparity]\nsides = ['cudnn-model']\n")
    assert cli("matrix", "--quick").returncode == 0


def test_a_class_a_model_and_its_files(tmp_path, cli):
    import torch

    assert_equivalent(torch.nn.GRUCell, cases=10)
    model, x = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.LSTM(4, 5)), torch.zeros(6, 2, 3)
    torch.onnx.export(model, x, tmp_path / "m.onnx")
    torch.save(model.state_dict(), tmp_path / "m.pt")
    assert assert_equivalent(model, tmp_path / "m.onnx", cases=10).scope == "whole"
    assert_consistent(model, data=np.ones((6, 2, 3), np.float32), layout="time-major", cases=10)
    assert cli("convert", "m.pt", "m.keras").returncode == 0
    assert_equivalent(tmp_path / "m.keras", tmp_path / "m.onnx", cases=10)


def test_two_training_scripts_get_their_cause(cli, tmp_path):
    for name in ("original.py", "retrained.py"):
        shutil.copy(Path(__file__).parents[1] / "docs/examples" / name, tmp_path)
    done = cli("training", "original.py", "retrained.py")
    assert done.returncode == 1 and "axes-swapped" in done.stdout and "two-biases" in done.stdout, done
    assert cli("training", "retrained.py", "retrained.py").returncode == 0


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_arrays_in_every_format(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.testing.assert_equal(open_data(write({"x": X, "labels": np.arange(6)})).numbers("x"), X)


def test_tables_and_sounds(tmp_path):
    import pyarrow.parquet
    import soundfile

    np.savetxt(tmp_path / "text.csv", X[0], delimiter=",", header="a,b,c")
    pyarrow.parquet.write_table(pyarrow.table(dict(zip("abc", X[0].T))), tmp_path / "columns.parquet")
    pyarrow.parquet.write_table(pyarrow.table({"x": X[0].tolist()}), tmp_path / "lists.parquet")
    soundfile.write(tmp_path / "sound.wav", X[0], 8000, "FLOAT")
    for name in ("text.csv", "columns.parquet", "lists.parquet", "sound.wav"):
        np.testing.assert_equal(open_data(tmp_path / name).numbers("x"), X[0])


def test_a_torch_view_keeps_its_sign(tmp_path):
    import torch

    torch.save(torch.tensor([1 + 2j]).conj().imag, tmp_path / "x.pt")
    assert open_data(tmp_path / "x.pt").numbers("x").tolist() == [-2]


def test_an_nnx_model_is_run_and_left_as_it_was():
    import jax
    from flax import nnx

    class Net(nnx.Module):
        def __init__(self, kept):
            self.linear, self.kept = nnx.Linear(3 + 4, 4, rngs=nnx.Rngs(0)), kept

        def __call__(self, x):
            def step(h, x):
                h = jax.numpy.tanh(self.linear(jax.numpy.concatenate([x, self.kept * h], -1)))
                return h, h

            return jax.lax.scan(step, jax.numpy.zeros((len(x), 4)), x.swapaxes(0, 1))[1].swapaxes(0, 1)

    model = Net(1.0)
    kernel = np.array(model.linear.kernel.value)
    assert assert_equivalent(model, Net(1.0), data=X, cases=10).scope == "whole"
    assert compare(model, Net(0.9), data=X, cases=10).verdict == "different"
    np.testing.assert_equal(np.array(model.linear.kernel.value), kernel)


def test_an_nnx_cell():
    import jax
    from flax import nnx

    class Cell(nnx.Module):
        def __init__(self, din, dhidden, rngs):
            self.linear = nnx.Linear(din + dhidden, 4 * dhidden, rngs=rngs)

        def __call__(self, carry, x):
            c, h = carry
            i, f, g, o = jax.numpy.split(self.linear(jax.numpy.concatenate([x, h], -1)), 4, -1)
            c = nnx.sigmoid(f) * c + nnx.sigmoid(i) * nnx.tanh(g)
            h = nnx.sigmoid(o) * nnx.tanh(c)
            return (c, h), h

    assert_equivalent(Cell, cases=10)


def test_every_extra_can_be_installed():
    root = str(Path(__file__).parents[1])
    command = [Path(sys.executable).with_name("uv"), "pip", "install", "--dry-run", "--python", sys.executable]
    done = subprocess.run([*command, f"{root}[all]"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
