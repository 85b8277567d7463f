"""Models of JAX's libraries as programs: their weights, gradients, inner tensors and runs in float64."""

import functools

import in_jax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax import linen, nnx
from in_jax import X

from rnnparity import UsageError
from rnnparity.implementations.frameworks.jax.program import JaxProgram
from rnnparity.implementations.frameworks.torch.weights import weighted_layers
from rnnparity.implementations.weights.listing import side_by_side
from rnnparity.implementations.weights.pairing import pair_layers

INPUTS = {"x": X}


def run(program, inputs=INPUTS):
    with program.fresh():
        return program.run(inputs)["output"]


@pytest.mark.parametrize(
    ("original", "port"),
    [
        (in_jax.in_torch, in_jax.linen_pair),
        (in_jax.in_torch_with_gru, in_jax.linen_bound),
        (in_jax.in_torch, in_jax.linen_partial),
        (in_jax.in_torch, in_jax.linen_closure),
        (in_jax.in_torch, in_jax.nnx_module),
        (in_jax.in_torch, in_jax.nnx_fused),
        (in_jax.in_torch_with_gru, in_jax.equinox_module),
        (in_jax.in_torch, in_jax.haiku_pair),
        (in_jax.in_torch, in_jax.haiku_partial),
    ],
)
def test_with_the_weights_of_a_torch_model_it_has_its_outputs_and_gradients(original, port):
    module, program = original(), JaxProgram(port()).settled(INPUTS)
    before = run(program)
    mapping = pair_layers(weighted_layers(module, lambda: module(torch.tensor(X))), program.weighted_layers(INPUTS))
    assert mapping.complete and not mapping.only_in_b(), "\n".join(side_by_side(mapping))
    loaded = program.with_weights(mapping.weights({name: w.numpy() for name, w in module.state_dict().items()}))

    x = torch.tensor(X, dtype=torch.float64, requires_grad=True)
    expected = module.double()(x)
    expected.sum().backward()
    np.testing.assert_allclose(run(loaded), expected.detach(), atol=1e-5)
    # Two biases were added and rounded to float32 on their way.
    np.testing.assert_allclose(run(loaded.widened()), expected.detach(), atol=3e-7)

    gradients = mapping.gradients({name: w.grad.numpy() for name, w in module.named_parameters()})
    gradients["x"] = x.grad.numpy()
    with loaded.fresh():
        found = loaded.gradients(INPUTS, ["x"], list(loaded.weights()), {"output": np.ones((3, 7, 6), "float32")})
    assert found.keys() == gradients.keys()
    for name, gradient in gradients.items():
        np.testing.assert_allclose(found[name], gradient, atol=1e-4 * np.abs(gradient).max())
    np.testing.assert_array_equal(run(program), before)


def _scanned(x):
    """Casts, a carry that is float32 whatever the input is, and constants that float32 rounds."""

    def step(h, one):
        h = jax.lax.cond(True, lambda: h / 3 + jax.nn.gelu(one) / np.sqrt(7), lambda: h)
        return h, h.astype(jnp.bfloat16).astype(jnp.float32)

    return jax.lax.scan(step, jnp.zeros(x.shape[1:], jnp.float32), x)[1]


def _unrolled(x):
    h, steps = 0.0, []
    for t in range(len(x)):
        h = h / 3 + jax.nn.gelu(x[t]) / np.sqrt(7)
        steps.append(h.astype(jnp.bfloat16).astype(jnp.float32))
    return jnp.stack(steps)


@pytest.mark.parametrize(
    ("function", "steps"),
    [(_scanned, 5), (_unrolled, 5), (jax.jit(_unrolled), 80)],
)
def test_the_wide_run_has_no_rounding_of_float32_left(function, steps):
    x = np.random.default_rng(0).standard_normal((steps, 2)).astype("float32")
    h, expected = 0.0, []
    for one in torch.tensor(x).double():
        h = h / 3 + torch.nn.functional.gelu(one, approximate="tanh").numpy() / np.sqrt(7)
        expected.append(h)
    program = JaxProgram(function).settled({"x": x})
    assert program.describe().precision == "bfloat16"
    np.testing.assert_allclose(run(program.widened(), {"x": x}), expected, atol=1e-14, rtol=0)
    assert not jax.config.jax_enable_x64


def test_a_derivative_of_the_users_own_is_the_one_that_is_widened():
    @jax.custom_vjp
    def doubled(x):
        return 2 * x

    doubled.defvjp(lambda x: (2 * x, None), lambda _, d: (d / 3,))
    program = JaxProgram(lambda x: doubled(x)).settled(INPUTS).widened()
    found = program.gradients(INPUTS, ["x"], [], {"output": np.ones_like(X)})
    np.testing.assert_allclose(found["x"], 1 / 3, atol=1e-15, rtol=0)


def test_each_shape_is_traced_once_whatever_the_weights():
    calls = []

    def model(weights, x):
        calls.append(x.shape)
        return {"z": x * weights["scale"], "a": x}

    program = JaxProgram(functools.partial(model, {"scale": jnp.ones(4)})).settled(INPUTS)
    calls.clear()
    outputs = [program.with_weights({"scale": np.full(4, k)}).run(INPUTS) for k in (2.0, 3.0)]
    assert not calls and list(outputs[0]) == ["z", "a"]
    np.testing.assert_array_equal(outputs[1]["z"], 3 * X)


class _CountingModule(nnx.Module):
    def __init__(self):
        self.scale, self.total = nnx.Param(jnp.ones(())), nnx.Variable(jnp.zeros(()))

    def __call__(self, x):
        self.total[...] += 1
        return x * self.scale * self.total


class _CountingObject:
    def __init__(self):
        self.total = jnp.zeros(())

    def __call__(self, x):
        self.total = self.total + 1
        return x * self.total


@pytest.mark.parametrize("kind", [_CountingModule, _CountingObject])
def test_a_state_goes_from_call_to_call_and_never_into_the_users_object(kind):
    model = kind()
    program = JaxProgram(model).settled(INPUTS)
    with program.fresh():
        program.run(INPUTS)
        np.testing.assert_array_equal(program.run(INPUTS)["output"], 2 * X)
    np.testing.assert_array_equal(run(program), X)
    assert model.total[...] == 0


def test_code_that_reads_its_inputs_runs_as_it_is():
    program = JaxProgram(lambda x: jnp.tanh(x) if x.max() > 0 else x).settled(INPUTS)
    np.testing.assert_allclose(run(program), np.tanh(X), atol=1e-6)
    assert program.widened() is None and not program.describe().has_gradients


def test_a_scan_stands_for_a_recurrent_layer_among_the_inner_tensors():
    outputs, taps = JaxProgram(_scanned).settled(INPUTS).tap(INPUTS)
    by_kind = {tap.kind: tap for tap in taps}
    np.testing.assert_array_equal(by_kind["recurrent-input"].values, X)
    np.testing.assert_array_equal(by_kind["recurrent-output"].values, outputs["output"])
    assert by_kind["recurrent-output"].name.startswith("test_jax_programs.py, line ")


def test_a_module_without_its_weights_is_told_how_to_give_them():
    with pytest.raises(UsageError, match=r"module\.bind\(variables\)"):
        JaxProgram(linen.Dense(3))
