"""Where code runs on a machine with a GPU. The GPU is a pretended one: none of this has been run on a real one."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from rnnparity.harness.opening.workers.worker import Worker

pytestmark = pytest.mark.xdist_group("pretend_gpu")
GPU, BOTH = "Pretend GPU", "Pretend GPU and cpu"
FEW = "data=X, cases=10"
MODELS = "pretend_gpu.models"


def devices(result):
    return [side["device"] for side in result["sides"]]


def causes(result):
    return [(cause["id"], cause["value"]) for cause in result["causes"]]


def assert_is(result, verdict, *places):
    assert (result["verdict"], devices(result) if "sides" in result else []) == (verdict, [*places]), result["text"]


def has_gradients(result):
    return any(row["check"] == "gradients" and row["status"] == "agreed" for row in result["sections"][0]["ledger"])


def on_both_devices(name, options=FEW):
    return f"compare('{MODELS}:{name}', 'cuda:{MODELS}:{name}', {options})"


@pytest.mark.parametrize("cell", ["cell_wrong_on_gpu", "CellWrongOnGpu", "CellWrongOnGpu(4, 6).cuda()"])
def test_a_cell_that_is_wrong_only_on_the_gpu_differs(python, cell):
    assert_is(python(f"compare({cell}, cell='rnn-tanh', cases=10)"), "different", GPU, "cpu")


@pytest.mark.parametrize(("cell", "device"), [("Cell(4, 6).cuda()", GPU), ("Cell", "cpu"), ("packing_cell", BOTH)])
def test_a_right_cell_names_where_it_ran(python, cell, device):
    python("torch.ones(1).cuda().item()")
    result = python(f"compare({cell}, cell='rnn-tanh', cases=10)")
    assert_is(result, "equivalent", device, "cpu")
    assert has_gradients(result)


def test_a_cell_can_be_named_with_cuda(python):
    result = python(f"compare('cuda:{MODELS}:cell', cell='rnn-tanh', cases=10)")
    assert_is(result, "equivalent", GPU, "cpu")
    assert has_gradients(result)


@pytest.mark.parametrize(
    ("kernel", "verdict", "device"),
    [
        ("wrong_on_gpu", "different", GPU),
        ("wrong_on_cpu", "different", "cpu"),
        ("right_on_both", "equivalent", BOTH),
        ("only_on_gpu", "equivalent", GPU),
        ("back_on_cpu", "equivalent", "cpu"),
        ("plain", "equivalent", "cpu"),
    ],
)
def test_code_that_asks_for_a_gpu_runs_there_too_and_the_verdict_says_where(python, kernel, verdict, device):
    result = python(f"compare(plain, {kernel}, {FEW})")
    assert_is(result, verdict, "cpu", device)
    assert f"ran on {device}." in result["text"]


def test_an_original_may_need_the_gpu_too(python):
    result = python(f"compare(only_on_gpu, plain, {FEW})")
    assert_is(result, "equivalent", GPU, "cpu")
    assert "Without the GPU" in result["text"]


def test_a_named_kernel_does_not_pass_on_its_fall_back(python):
    assert_is(python(f"compare(plain, '{MODELS}:wrong_on_gpu', {FEW})"), "different", "cpu", GPU)


def test_a_named_model_that_places_itself_runs_on_both_without_tf32(python):
    assert_is(python(f"compare(net(), '{MODELS}:placing_itself', {FEW})"), "equivalent", "cpu", BOTH)
    assert_is(python(f"compare(net(), '{MODELS}:needing_a_gpu', {FEW})"), "equivalent", "cpu", GPU)


def test_a_live_model_is_put_back_and_may_share_its_layers_with_the_other_side(python):
    python("bool((a := net(), b := branching(), b.add_module('rnn', a.rnn)))")
    assert_is(python(f"compare(a, b, {FEW})"), "equivalent", "cpu", BOTH)
    assert python("[any(p.is_cuda for p in b.parameters()), torch.backends.cudnn.allow_tf32]") == [False, True]


def test_check_runs_on_both_too(python):
    assert_is(python("check(right_on_both, data=X, layout='batch-major', cases=5)"), "equivalent", BOTH)
    leaking = "lambda x: plain(x + x.mean(0) * x.is_cuda)"
    assert_is(python(f"check({leaking}, data=X, layout='batch-major', cases=5)"), "different", GPU)


def test_beside_its_cuda_form_code_stays_on_the_cpu(python):
    assert_is(python(on_both_devices("wrong_on_gpu")), "different", "cpu", GPU)


def test_a_function_s_global_tensors_go_with_it(python):
    assert_is(python(f"compare(scan, 'cuda:{MODELS}:scan', {FEW})"), "equivalent", "cpu", GPU)


def test_ids_of_one_dimension_go_to_the_gpu_and_lengths_do_not(python):
    data = "{'x': X, 'speaker': torch.tensor([4, 0, 19]), 'lengths': torch.tensor([7, 5, 2])}"
    result = python(f"compare(speaking(), speaking().cuda(), data={data}, cases=10, allow=['reduced-precision'])")
    assert_is(result, "equivalent", "cpu", GPU)


@pytest.fixture
def tf32(python):
    """Sets torch's two switches, which are both off at first."""

    def allow(cudnn=False, matmul=False):
        python(f"setattr(torch.backends.cudnn, 'allow_tf32', {cudnn})")
        python(f"setattr(torch.backends.cuda.matmul, 'allow_tf32', {matmul})")

    allow()
    yield allow
    allow(cudnn=True)


@pytest.mark.parametrize("model", ["net", "subclassed", "scripted"])
def test_a_layer_in_eval_mode_has_gradients_on_cudnn(python, tf32, model):
    result = python(f"compare({model}().eval(), {model}().eval().cuda(), {FEW})")
    assert_is(result, "equivalent", "cpu", GPU)
    assert has_gradients(result)


def test_a_gpu_side_is_judged_in_float64(python):
    result = python(f"compare(lambda x: 1.1 * plain(x), unstable_on_gpu, {FEW})")
    assert causes(result) == [("reduced-precision", "unstable")]


@pytest.mark.parametrize(
    ("model", "switch", "expected"),
    [
        ("net", "cudnn", [("reduced-precision", "tf32")]),
        ("net", "matmul", [("reduced-precision", "tf32")]),
        ("convolving", "cudnn", [("reduced-precision", "tf32")]),
        ("convolving", "matmul", []),
    ],
)
def test_tf32_is_judged_by_the_setting_of_each_operator_that_runs(python, tf32, model, switch, expected):
    tf32(**{switch: True})
    assert causes(python(f"compare({model}(), {model}().cuda(), {FEW})")) == expected


def test_a_fault_is_located_beneath_tf32(python):
    result = python(f"compare(net(), faulty().cuda(), {FEW}, allow=['reduced-precision'])")
    assert (result["verdict"], result["location"]["where"]) == ("different", "after")


def test_dropout_inside_cudnn_is_training_mode(python, tf32):
    assert causes(python(f"compare(Net(dropout=0.5), dropping().cuda(), {FEW})"))[0][0] == "training-mode"


ON_NUMPY = """
import json, os, numpy as np
with open(f"{__file__}-{os.getpid()}.json", "w") as file:
    json.dump(dict(os.environ), file)
def net(x): return np.tanh(x).cumsum(1)
def cell(x, w_ih, w_hh):
    states = [np.zeros((x.shape[1], len(w_hh)))]
    for step in x:
        states.append(np.tanh(step @ w_ih.T + states[-1] @ w_hh.T))
    return np.stack(states[1:])
"""


def test_a_side_that_stays_on_the_cpu_is_never_equivalent_and_each_worker_gets_its_device(python, tmp_path):
    (file := tmp_path / "model.py").write_text(ON_NUMPY)
    result = python(f"compare('{file}:net', 'cuda:{file}:net', {FEW})")
    assert result["verdict"] != "equivalent" and "ran without the GPU" in result["text"]
    seen = [json.loads(path.read_text()) for path in Path().glob("model.py-*.json")]
    assert {(worker.get("CUDA_VISIBLE_DEVICES"), worker.get("JAX_PLATFORMS")) for worker in seen} == {
        ("-1", "cpu"),
        (None, None),
    }
    result = python(f"compare('cuda:{file}:cell', cell='rnn-tanh', cases=10)")
    assert result["verdict"] == "error" and "ran without the GPU" in result["text"]


IN_JAX = """
import os
os.environ["PRETEND_CPU_BUILD"] = "1"
import jax.numpy as jnp, pretend_gpu.as_cuda
from rnnparity.implementations.frameworks import gpus
def on_gpu(jax):
    os.environ["PRETEND_CONTEXT"] = str(os.getpid())
    return gpus.Device("Pretend GPU")
gpus._FINDERS["jax"] = on_gpu
def net(x): return jnp.tanh(x).cumsum(1)
"""


def test_a_jax_function_may_import_a_torch_that_has_no_gpu(python, tmp_path):
    (file := tmp_path / "model.py").write_text(IN_JAX)
    assert_is(python(f"compare(plain, 'cuda:{file}:net', data=X, cases=5)"), "equivalent", "cpu", GPU)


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
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert program.describe().precision == ""


def test_every_worker_leaves_the_gpu_s_memory_to_the_others(tmp_path):
    """Such as those in which `impact` trains, four at a time."""
    (tmp_path / "model.py").write_text(ON_NUMPY)
    with closing(
        Worker(".loading.programs:open_code", {"path": "model.py", "name": "net", "inference": True}, {}, 9)
    ) as worker:
        worker.introduction()
    (seen,) = (json.loads(path.read_text()) for path in Path().glob("model.py-*.json"))
    assert (seen["XLA_PYTHON_CLIENT_PREALLOCATE"], seen["TF_FORCE_GPU_ALLOW_GROWTH"]) == ("false", "true")


def test_impact_names_the_devices(python):
    result = python("impact(plain, wrong_on_gpu, data=X)")
    assert devices(result) == ["cpu", GPU] and f"ran on {GPU}." in result["text"]


def test_a_model_that_its_author_has_split_between_the_devices_stays_so(python):
    assert_is(python(f"compare(split := Split(), Split(), {FEW})"), "equivalent", GPU, GPU)
    assert python("[split.embed.weight.is_cuda, split.head.weight.is_cuda]") == [False, True]


def test_layers_on_the_cpu_are_no_pass_for_a_side_that_is_named_with_cuda(python):
    result = python(f"compare(net(), 'cuda:{MODELS}:net', scope='layers', cases=10)")
    assert result["verdict"] == "inconclusive" and "and on the CPU" in result["text"], result["text"]
