"""Functions with any names, arrays and results, as they are found in courses and in code bases."""

from typing import NamedTuple

import numpy as np
import pytest

from rnnparity.harness import UsageError, assert_equivalent, compare


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def advance(gates, c, tanh=np.tanh, sigmoid=sigmoid):
    n = c.shape[-1]
    i, f, o, g = (gates[..., k * n : (k + 1) * n] for k in range(4))
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def with_a_cache(x, prev_h, prev_c, Wx, Wh, b):
    gates = x.dot(Wx) + prev_h.dot(Wh) + b
    next_h, next_c = advance(gates, prev_c)
    return next_h, next_c, (x, prev_h, prev_c, Wx, Wh, gates)


def sequence_with_a_cache(x, h0, Wx, Wh, b):
    h, c, out, caches = h0, np.zeros_like(h0), np.zeros((*x.shape[:2], h0.shape[1]), x.dtype), []
    for t in range(x.shape[1]):
        h, c, cache = with_a_cache(x[:, t], h, c, Wx, Wh, b)
        out[:, t] = h
        caches.append(cache)
    return out, caches


def in_columns(xt, a_prev, c_prev, parameters):
    both = np.vstack([a_prev, xt])
    f, i, g, o = (parameters[f"W{gate}"] @ both + parameters[f"b{gate}"] for gate in "fico")
    c = sigmoid(f) * c_prev + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def only_the_last_step(sequence, W, U, b):
    h = c = np.zeros((sequence.shape[1], len(U)), sequence.dtype)
    for frame in sequence:
        h, c = advance(frame @ W + h @ U + b, c)
    return h


def one_sequence(xs, Wxh, Whh, bh):
    h, hs = np.zeros(len(Whh), xs.dtype), []
    for x in xs:
        hs.append(h := np.tanh(Wxh @ x + Whh @ h + bh))
    return hs


def told_its_size(x, w, b, hidden_size):
    h = c = np.zeros((x.shape[1], hidden_size), x.dtype)
    ys = []
    for frame in x:
        h, c = advance(np.hstack([frame, h]) @ w + b, c)
        ys.append(h)
    return {"outputs": np.stack(ys), "h": h, "c": c}


def with_attributes(p, carry, x):
    h, c = advance(x @ p.wx + carry[1] @ p.wh + p.b, carry[0])
    return (c, h), h


@pytest.mark.parametrize(
    ("function", "cell", "returns"),
    [
        (with_a_cache, "lstm", "hc"),
        (sequence_with_a_cache, "lstm", "y"),
        (in_columns, "lstm", "hc"),
        (only_the_last_step, "lstm", "h"),
        (one_sequence, "rnn-tanh", "y"),
        (told_its_size, "lstm", "yhc"),
        (with_attributes, "lstm", "yhc"),
    ],
)
def test_it_runs_as_it_is_written(function, cell, returns):
    found = assert_equivalent(function, cases=10).sides[0].found
    assert (found.cell, "".join(found.returns)) == (cell, returns)


def test_the_printed_recipe_loads_torch_s_weights():
    import torch

    layer, x = torch.nn.LSTM(3, 5).double(), torch.randn(4, 2, 3).double()

    class ByGate(NamedTuple):
        array: np.ndarray

        def __getitem__(self, gates):
            return np.concatenate([np.split(tuple.__getitem__(self, 0), 4)[gate] for gate in gates])

    names = {name.removesuffix("_l0"): ByGate(one.numpy()) for name, one in layer.state_dict().items()}
    names |= dict(zip("ifgo", range(4))) | {"hstack": lambda *arrays: np.hstack(arrays)}
    recipes = compare(told_its_size, cases=10).sides[0].found.weights
    got = told_its_size(x.numpy(), hidden_size=5, **{name: eval(recipe, names) for name, recipe in recipes.items()})
    assert np.allclose(got["outputs"], layer(x)[0].detach())


def test_the_order_of_the_gates_is_a_fault_only_where_it_was_declared():
    assert compare(with_a_cache, cases=10)
    assert [cause.id for cause in compare(with_a_cache, form="torch", cases=10).causes] == ["gate-order"]


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_unannotated_code_gets_its_library_s_arrays_and_its_gradients_checked(library):
    if library == "torch":
        import torch

        functions, stop = (torch.tanh, torch.sigmoid), torch.detach
    else:
        import jax

        functions, stop = (jax.numpy.tanh, jax.nn.sigmoid), jax.lax.stop_gradient

    def right(x, h, c, W, U, b):
        return advance(x @ W + h @ U + b, c, *functions)

    def truncated(x, h, c, W, U, b):
        return right(x, h, stop(c), W, U, b)

    pins = {"steps": 3, "batch": 2, "input": 4, "hidden": 5}
    assert "gradients" not in assert_equivalent(right, cases=10, pin=pins).sections[0].not_covered
    assert [cause.id for cause in compare(truncated, cases=10, pin=pins).causes] == ["backward-only"]


def masked(x, mask, W, U, b, freezes=lambda mask, t: ~mask[t]):
    h = c = np.zeros((x.shape[1], len(U)), x.dtype)
    ys = []
    for t, frame in enumerate(x):
        new = advance(frame @ W + h @ U + b, c)
        h, c = np.where(freezes(mask, t)[:, None], (h, c), new)
        ys.append(np.where(mask[t, :, None], h, 0))
    return np.stack(ys), h, c


def test_a_mask_gets_padding_on_each_side_and_in_the_middle():
    assert not [gap for gap in assert_equivalent(masked, cases=20).sections[0].not_covered if "padding" in gap]

    def counts_its_mask(x, mask, W, U, b):
        return masked(x, np.arange(len(x))[:, None] < mask.sum(0), W, U, b)

    def runs_through_holes(x, mask, W, U, b):
        return masked(x, mask, W, U, b, lambda mask, t: ~mask[t:].any(0) | ~mask[: t + 1].any(0))

    assert [cause.id for cause in compare(counts_its_mask, cases=20).causes] == ["padding-side"]
    assert compare(runs_through_holes, cases=20).verdict == "different"


def test_lengths_count_from_the_side_that_is_said():
    def from_the_end(x, lengths, W, U, b):
        return masked(x, np.arange(len(x))[::-1, None] < lengths, W, U, b)

    (cause,) = compare(from_the_end, cases=10).causes
    assert cause.id == "padding-side" and "--padding left" in cause.fix
    assert_equivalent(from_the_end, padding="left", cases=10)


def test_every_unknown_parameter_is_listed_with_the_option_that_settles_it():
    def tunable(x, h, c, W, U, b, forget_bias, drop_rate):
        return advance((1 - drop_rate) * (x @ W + h @ U + b) + forget_bias, c)

    with pytest.raises(UsageError, match=r"forget_bias, drop_rate\..*--bind forget_bias=… --bind drop_rate=…") as error:
        compare(tunable)
    assert "default" not in str(error.value)
    assert_equivalent(tunable, bind={"forget_bias": "0", "drop_rate": "0"}, cases=10)
    assert compare(tunable, bind={"forget_bias": "0", "drop_rate": "0.1"}, cases=10).verdict == "different"


@pytest.mark.parametrize(
    ("bind", "words"), [({"Wxx": "matrix"}, "Did you mean 'Wx'"), ({"Wx": "matrx"}, "neither a role .* nor a value")]
)
def test_a_mistyped_binding_is_refused(bind, words):
    with pytest.raises(UsageError, match=words):
        compare(with_a_cache, bind=bind)


def test_an_error_in_the_code_is_quoted():
    def broken(x, h, c, W, U, b):
        return advance(x @ W + h @ U + b, c).missing

    with pytest.raises(UsageError, match=r"called in [\d,]+ ways.*AttributeError in line"):
        compare(broken)
