"""A side in another interpreter."""

import io
import json
import os
import pickle
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from portfile import write_port

from rnnparity.harness import UsageError, assert_equivalent, compare
from rnnparity.harness.opening.workers.pipes import Portable

MODEL = """
import numpy as np
W, U = np.random.RandomState(0).uniform(-0.5, 0.5, (2, 4, 4)).astype("float32")
def net(x, gain=1):
    h, ys = np.zeros_like(x[:, 0]), []
    for t in range(x.shape[1]):
        h = np.tanh(x[:, t] @ W + gain * h @ U)
        ys.append(h)
    return {"y": np.stack(ys, 1)}
def other(x):
    return net(x, 1.01)
def step(x, h, p):
    return np.tanh(x @ p["Wx"] + h @ p["Wh"] + p["b"])
"""


@pytest.fixture(params=["as it is", "as a guest"])
def bare(request, tmp_path, monkeypatch):
    """An environment with NumPy alone. One that says its NumPy is old gets no worker, only the user's code."""
    monkeypatch.chdir(tmp_path)
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (site / folder.name).symlink_to(folder)
    if request.param == "as a guest":
        (site / "old.pth").write_text("import numpy; numpy.__version__ = '1.18.5'\n")
    return str(tmp_path / "env")


def test_a_port_is_diagnosed_there_and_its_replay_goes_there_too(bare, cli, tmp_path):
    port = write_port(tmp_path, first="assert 'env' in sys.prefix", gates="f = f + 1")
    assert cli("compare", port, "--python", f"A={bare}", "--cases", 10, "--json", "r.json").returncode == 1
    result = json.loads(Path("r.json").read_text())
    assert [cause["id"] for cause in result["causes"]] == ["forget-bias"] and "python" in result["sides"][0]["versions"]
    assert cli(*shlex.split(result["smallest_case"]["replay"])[1:]).returncode == 1


def test_a_cell_is_recognised_and_a_model_is_run_whole(bare):
    Path("m.py").write_text(MODEL)
    options = {"data": np.ones((2, 5, 4), "float32"), "python": {"b": bare}, "cases": 10}
    assert assert_equivalent("m.py:net", "m.py:net", **options).scope == "whole"
    assert compare("m.py:net", "m.py:other", **options).verdict == "different"
    assert_equivalent("m.py:step", python={"a": bare}, cases=10)


def test_what_goes_wrong_there_is_said(bare, tmp_path):
    port = write_port(tmp_path, first="assert len(x) < 200, 'too long'")
    (fault,) = compare(port, python={"a": bare}, cases=10).sections[0].faults
    assert (fault.exception, "too long (port.py, line 8)" in fault.message) == ("AssertionError", True)
    Path("needy.py").write_text("import scipy\n")
    with pytest.raises(UsageError, match="scipy"):
        compare("needy.py:f", python={"a": bare})


@pytest.fixture(scope="session")
def numpy_1(pytestconfig):
    """An environment with nothing but the oldest NumPy that a worker can have. It is installed once, and kept."""
    folder = pytestconfig.cache.mkdir("numpy-1.26.0")
    python = folder / "bin/python"
    venv.create(folder, symlinks=True)
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile", "numpy==1.26.0"]
    subprocess.run(install, check=True, capture_output=True)
    return str(python)


def test_arrays_reach_numpy_1_and_come_back(numpy_1, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    port = write_port(tmp_path, first="assert np.__version__ == '1.26.0'", gates="f = f + 1")
    assert [cause.id for cause in compare(port, python={"a": numpy_1}, cases=10).causes] == ["forget-bias"]
    Path("m.py").write_text(MODEL)
    options = {"data": np.ones((2, 5, 4), "float32"), "python": {"b": numpy_1}, "cases": 10}
    assert assert_equivalent("m.py:net", "m.py:net", **options).scope == "whole"
    assert compare("m.py:net", "m.py:other", **options).verdict == "different"


@pytest.mark.parametrize(
    "value",
    [
        np.arange(24.0).reshape(2, 3, 4).T,
        np.arange(24).reshape(2, 3, 4)[:, ::-2, 1],
        np.broadcast_to(np.float16(2), (3, 2)),
        np.arange(3).astype(ml_dtypes.bfloat16),
        np.zeros((0, 3), bool),
        np.array(1 + 2j),
        np.array([[b"a", "text"]], object),
        np.array(["a", "text"]),
        np.float32(0.1),
    ],
)
def test_no_message_names_a_private_module_of_numpy(value):
    Portable(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    back = pickle.loads(stream.getvalue())
    assert b"core" not in stream.getvalue()
    assert (type(back), back.dtype, back.shape, back.tolist()) == (
        type(value),
        value.dtype,
        value.shape,
        value.tolist(),
    )


def test_an_adapter_runs_in_another_interpreter():
    a, b = assert_equivalent("cudnn-model", "cudnn-model", python={"b": sys.executable}, cell="gru", cases=10).sides
    assert b.versions.keys() - a.versions.keys() == {"python"}


@pytest.mark.parametrize(
    ("python", "words"),
    [
        ("python3", "Write b=INTERPRETER"),
        ("c=python3", "Choose from: a, b"),
        ("a=/no/such", "there is no interpreter '/no/such'"),
        ("a=true", "does not answer as Python does"),
        (f"b={sys.executable}", "is the reference"),
    ],
)
def test_a_mistake_in_the_option_is_named(python, words):
    with pytest.raises(UsageError, match=words):
        compare("cudnn-model", python=python)


IN_TF1 = """
import numpy as np, tensorflow as tf

def lstm(x, w_ih, w_hh, b_ih, b_hh, h0, c0):
    reorder = lambda a: np.concatenate([np.split(a, 4)[k] for k in (0, 2, 1, 3)]).T
    held = {"kernel": reorder(np.hstack([w_ih, w_hh])), "bias": reorder(b_ih + b_hh)}
    with tf.Session(graph=tf.Graph()) as session:
        with tf.variable_scope("s", custom_getter=lambda name, **_: tf.constant(held[name.rpartition("/")[2]])):
            state = tf.nn.rnn_cell.LSTMStateTuple(tf.constant(c0), tf.constant(h0))
            cell = tf.nn.rnn_cell.LSTMCell(h0.shape[1])
            y, (c, h) = session.run(tf.nn.dynamic_rnn(cell, tf.constant(x), initial_state=state, time_major=True))
    return y, h, c

def graph(cell):
    session = tf.Session(graph=tf.Graph())
    with session.graph.as_default():
        x = tf.placeholder("float32", (None, None, 3))
        stack = tf.nn.rnn_cell.MultiRNNCell([getattr(tf.nn.rnn_cell, cell)(5) for _ in range(2)])
        y = tf.nn.dynamic_rnn(stack, x, dtype="float32", time_major=True)[0]
        return session, tf.train.Saver(), x, y, tf.global_variables_initializer()

def restored(cell):
    session, saver, fed, y, _ = graph(cell)
    saver.restore(session, "./" + cell)
    return lambda x: session.run(y, {fed: x})

def lstm_model(): return restored("LSTMCell")
def gru_model(): return restored("GRUCell")

if __name__ == "__main__":
    for cell in ("LSTMCell", "GRUCell"):
        session, saver, _, _, start = graph(cell)
        session.run(start)
        saver.save(session, "./" + cell)
"""


@pytest.fixture
def tf1(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.py").write_text(IN_TF1)
    return os.environ["RNNPARITY_TF1"]


@pytest.mark.tf1
def test_tensorflow_1_s_own_cell(tf1):
    result = compare("old.py:lstm", python={"a": tf1}, cell="lstm", cases=10)
    assert [(cause.id, cause.value) for cause in result.causes] == [("forget-bias", 1.0)]
    assert result.sides[0].versions["tensorflow"].startswith("1.15")
    assert_equivalent("tf1-cell:forget_bias=1", "old.py:lstm", python={"b": tf1}, cell="lstm", cases=10)


@pytest.mark.tf1
def test_checkpoints_that_tensorflow_1_wrote_are_read_as_it_runs_them(tf1):
    subprocess.run([tf1, "old.py"], check=True, capture_output=True)
    assert_equivalent("LSTMCell", "old.py:lstm_model", python={"b": tf1}, cases=10)
    assert_equivalent("GRUCell", "old.py:gru_model", python={"b": tf1}, cases=10)
    assert not compare("LSTMCell", "old.py:lstm_model", python={"b": tf1}, assume=["forget-bias=0"], cases=10)
    with pytest.raises(UsageError, match=r"needs Python 3\.10"):
        compare("tf1-cell", python={"a": tf1})
