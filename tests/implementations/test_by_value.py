"""Tensors are matched by value through all that an export does to them, and through nothing else."""

import copy
import io

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from rnnparity.cases.errors import quietly
from rnnparity.implementations.weights.by_value import compare_by_value


def convolutional():
    torch.manual_seed(0)
    blocks = [nn.Conv1d(3, 6, 3), nn.BatchNorm1d(6), nn.ReLU(), nn.Conv1d(6, 6, 3, bias=False), nn.BatchNorm1d(6, 1e-3)]
    normed = nn.utils.parametrizations.weight_norm(nn.Conv1d(6, 6, 1))
    model = nn.Sequential(*blocks, nn.ReLU(), normed, nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 1))
    for name, tensor in model.state_dict().items():
        if name[0] in "14" and tensor.is_floating_point():
            tensor.uniform_(0.3, 1.5)
    return model.eval()


def state_of(model):
    return {name: tensor.numpy().copy() for name, tensor in model.state_dict().items()}


def exported(model):
    stream = io.BytesIO()
    with quietly():
        torch.onnx.export(model, (torch.zeros(1, 3, 9),), stream, dynamo=False)
    return {
        one.name: onnx.numpy_helper.to_array(one) for one in onnx.load_from_string(stream.getvalue()).graph.initializer
    }


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_export_with_folded_norms_has_every_tensor(dtype):
    state, export = state_of(convolutional()), exported(convolutional())
    assert not any("running" in name for name in export)
    export = {name: array.astype(dtype) for name, array in export.items()}
    for a, b in (state, export), (export, state):
        found = compare_by_value(a, b)
        assert (found.different, found.only_a, found.only_b) == ((), (), ())
        assert dtype in {match.precision for match in found.same}


@pytest.mark.parametrize("name", [name for name in state_of(convolutional()) if "num_batches" not in name])
def test_one_value_that_is_off_is_found_in_an_export(name):
    changed = convolutional()
    changed.state_dict()[name].view(-1)[0] *= 1.01
    assert compare_by_value(state_of(convolutional()), exported(changed)).different


RANDOM = np.random.default_rng(0)
KERNEL, OTHER = RANDOM.standard_normal((2, 12, 5)).astype("float32")
BIAS, ZEROS = RANDOM.standard_normal(5).astype("float32"), np.zeros(5, "float32")
HALF = KERNEL.astype("float16")
ONE_UP = np.nextafter(HALF, np.float16(9))


@pytest.mark.parametrize(
    ("a", "b", "different"),
    [
        ({"w": KERNEL}, {"k": KERNEL.T}, []),
        ({"w": KERNEL}, {"k": KERNEL.reshape(3, 4, 5).swapaxes(0, 1).reshape(12, 5).T}, []),  # channels last
        ({"w": KERNEL}, {"k": torch.tensor(KERNEL).bfloat16().float().numpy()}, []),
        ({"w": KERNEL, "tied": KERNEL}, {"k": KERNEL}, []),
        ({"w": KERNEL, "more": OTHER}, {"k": KERNEL}, []),
        ({"w": KERNEL, "step": np.float32(3)}, {"k": KERNEL, "epsilon": np.float32(1e-5)}, []),
        ({"log": KERNEL}, {"k": -np.exp(KERNEL)}, []),
        ({"w": KERNEL}, {"k": KERNEL.reshape(5, 12)}, [("w", "k")]),  # a reshape for a transpose
        ({"w": KERNEL}, {"k": 1.0001 * KERNEL}, [("w", "k")]),
        ({"w": KERNEL, "variance": ZEROS + 1}, {"k": 0.998 * KERNEL}, [("w", "k")]),
        ({"w": KERNEL}, {"k": -KERNEL.T}, [("w", "k")]),
        ({"w": HALF}, {"k": ONE_UP}, [("w", "k")]),
        ({"w": KERNEL, "tied": KERNEL}, {"k": KERNEL, "head": OTHER}, [("tied", "head")]),
        ({"shift": ZEROS, "bias": BIAS}, {"beta": ZEROS, "b": ZEROS}, [("bias", "b")]),
        ({"p": KERNEL, "q": OTHER}, {"p": OTHER, "q": KERNEL}, [("p", "p"), ("q", "q")]),
        ({"w": KERNEL}, {"k": np.full_like(KERNEL, np.nan)}, [("w", "k")]),
    ],
)
def test_what_counts_as_the_same_tensor(a, b, different):
    before = copy.deepcopy(a)
    assert [(one.a, one.b) for one in compare_by_value(a, b).different] == different
    assert sorted((one.b, one.a) for one in compare_by_value(b, a).different) == different
    np.testing.assert_equal(a, before)


def test_a_norm_may_be_folded_into_the_kernel_after_it():
    gain, shift, mean, variance = RANDOM.uniform(0.5, 1.5, (4, 12)).astype("float32")
    model = {"gain": gain, "shift": shift, "mean": mean, "variance": variance, "kernel": KERNEL, "bias": BIAS}
    scale = gain / np.sqrt(variance + 1e-3)
    export = {"w": (scale[:, None] * KERNEL).T, "b": BIAS + (shift - mean * scale) @ KERNEL}
    found = compare_by_value(model, export)
    assert (found.different, found.only_a, found.only_b) == ((), (), ())


def test_a_gain_that_is_folded_and_also_kept_is_a_difference():
    folded = {"k": KERNEL * BIAS}
    assert not compare_by_value({"w": KERNEL, "gain": BIAS}, folded).different
    assert compare_by_value({"w": KERNEL, "gain": BIAS}, folded | {"g": BIAS}).different


def test_a_fused_tensor_is_mended_only_in_the_block_that_differs():
    fused = np.concatenate([OTHER, 1.01 * KERNEL]).T
    (mismatch,) = compare_by_value({"first": KERNEL, "second": OTHER}, {"fused": fused}, ((), ())).different
    assert (mismatch.a, mismatch.beyond_rounding, mismatch.guessed) == ("first", True, False)
    np.testing.assert_array_equal(mismatch.mended, np.concatenate([OTHER, KERNEL]).T)
