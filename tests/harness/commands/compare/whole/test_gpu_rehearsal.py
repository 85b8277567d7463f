"""`cuda:model.py:net` as a user types it, on a pretended GPU. None of this has been run on a real one."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

DRIVER = """
#include <stdlib.h>
#include <string.h>
int cuInit(int flags) { char *shown = getenv("CUDA_VISIBLE_DEVICES"); return shown && *shown == '-' ? 100 : 0; }
int cuDeviceGet(int *device, int number) { return *device = 0; }
int cuDeviceGetName(char *name, int size, int device) { return !strcpy(name, "Pretend GPU"); }
int cuDevicePrimaryCtxGetState(int device, int *flags, int *active) { *active = !!getenv("PRETEND_CONTEXT"); return 0; }
"""
MODELS = """
import os, pretend_gpu, torch
from torch import nn
torch.manual_seed(0)
ON_GPU = torch.cuda.is_available()
torch.backends.cudnn.allow_tf32 = "CUDNN_TF32" in os.environ
torch.backends.cuda.matmul.allow_tf32 = "MATMUL_TF32" in os.environ

class Net(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.embed, self.conv, self.head = nn.Embedding(20, 6), nn.Conv1d(6, 6, 1), nn.Linear(8, 3)
        self.rnn = nn.LSTM(6, 8, 2, batch_first=True, dropout=dropout)
    def forward(self, x):
        return self.head(self.rnn(x)[0])

class Convolving(Net):
    def forward(self, x):
        return self.conv(x.transpose(1, 2)).transpose(1, 2).cumsum(1)

class Speaking(Net):
    def forward(self, x, speaker, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x + self.embed(speaker)[:, None], lengths, True)
        return self.head(self.rnn(packed)[1][0][-1])

class Faulty(Net):
    def forward(self, x):
        return self.head(self.rnn(x)[0].abs() if ON_GPU else self.rnn(x)[0])

class Dropping(Net):
    def forward(self, x):
        return self.head(self.rnn.train(ON_GPU)(x)[0])

def net(): return Net()
def convolving(): return Convolving()
def speaking(): return Speaking()
def faulty(): return Faulty()
def dropping(): return Dropping(0.5)
def placing_itself(): return Net().to("cuda" if ON_GPU else "cpu")
def needing_a_gpu(): return Net().to("cuda")
def kernel(x): return torch.tanh(x).cumsum(1) + (x.is_cuda != ON_GPU)
"""


@pytest.fixture
def rehearse(cli, tmp_path):
    """Gives the exit status and the result of `compare A B`."""
    Path("model.py").write_text(MODELS)
    np.savez("x.npz", x=np.random.RandomState(0).randn(3, 7, 6).astype("float32"))
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", "libcuda.so.1"], input=DRIVER, text=True, check=True)
    paths = os.pathsep.join([str(Path(__file__).parents[4]), os.environ.get("PYTHONPATH", "")])

    def run(name, *options, b=None, **variables):
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": paths} | variables
        sides = f"model.py:{name}", b or f"cuda:model.py:{name}"
        done = cli("compare", *sides, "--cases", 10, "--json", "r.json", *options, env=environment)
        return done.returncode, json.loads(Path("r.json").read_text()) if done.returncode != 2 else done.stderr

    return run


def causes(result):
    return [(cause["id"], cause["value"]) for cause in result["causes"]]


def devices(result):
    return [side["device"] for side in result["sides"]]


@pytest.mark.parametrize("name", ["net", "placing_itself", "kernel"])
@pytest.mark.sampled(3)
def test_one_side_runs_whole_on_each_device(rehearse, name):
    status, result = rehearse(name, *("--data", "x.npz") * (name == "kernel"))
    assert (status, result["scope"], devices(result)) == (0, "whole", ["cpu", "Pretend GPU"])


@pytest.mark.thorough
def test_ids_of_one_dimension_go_to_the_gpu_and_lengths_do_not(rehearse):
    np.savez("three.npz", x=np.load("x.npz")["x"], speaker=[4, 0, 19], lengths=[7, 5, 2])
    assert rehearse("speaking", "--data", "three.npz")[0] == 0


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "setting", "expected"),
    [
        ("net", "CUDNN_TF32", [("reduced-precision", "tf32")]),
        ("net", "MATMUL_TF32", [("reduced-precision", "tf32")]),
        ("convolving", "CUDNN_TF32", [("reduced-precision", "tf32")]),
        ("convolving", "MATMUL_TF32", []),
    ],
)
def test_tf32_is_judged_by_the_setting_of_each_operator_that_runs(rehearse, name, setting, expected):
    assert causes(rehearse(name, "--data", "x.npz", **{setting: "1"})[1]) == expected


@pytest.mark.thorough
def test_a_fault_is_located_beneath_tf32(rehearse):
    status, result = rehearse("faulty", "--data", "x.npz", "--allow", "reduced-precision", CUDNN_TF32="1")
    assert (status, result["location"]["where"]) == (1, "after")


@pytest.mark.thorough
def test_dropout_inside_cudnn_is_training_mode(rehearse):
    assert causes(rehearse("dropping", "--data", "x.npz")[1])[0][0] == "training-mode"


@pytest.mark.thorough
def test_code_that_needs_the_gpu_is_told_how_to_get_it(rehearse):
    status, result = rehearse("needing_a_gpu")
    assert status in (2, 3) and "write cuda: before" in str(result)


ON_NUMPY = """
import json, os, numpy as np
with open(f"environment-{os.getpid()}.json", "w") as file:
    json.dump(dict(os.environ), file)
def net(x): return np.tanh(x).cumsum(1)
"""


def test_a_side_that_stays_on_the_cpu_is_never_equivalent_and_each_worker_gets_its_device(rehearse):
    Path("model.py").write_text(ON_NUMPY)
    status, result = rehearse("net", "--data", "x.npz")
    assert status != 0 and "ran without the GPU" in str(result)
    seen = [json.loads(path.read_text()) for path in Path().glob("environment-*.json")]
    names = "CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "XLA_PYTHON_CLIENT_PREALLOCATE", "TF_FORCE_GPU_ALLOW_GROWTH"
    assert {tuple(map(one.get, names)) for one in seen} == {("-1", "cpu", None, None), (None, None, "false", "true")}


@pytest.mark.thorough
def test_a_keras_model_reports_the_gpu_that_its_backend_took(monkeypatch):
    import keras
    import tensorflow as tf

    from rnnparity.implementations.frameworks.keras.program import from_object

    program = from_object(keras.Sequential([keras.Input((None, 3)), keras.layers.GRU(4)]), True)
    assert (program.about()["device"], program.describe().precision) == ("cpu", "")
    details = {"device_name": "Pretend GPU", "compute_capability": (9, 0)}
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["first"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda device: details)
    assert (program.about()["device"], program.describe().precision) == ("Pretend GPU", "tf32")
