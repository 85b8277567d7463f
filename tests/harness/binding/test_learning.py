"""What is learnt of a function from its example: values, sizes and roles."""

import numpy as np
import pytest

from rnnparity.cases.case import MODEL, REGIMES, Case
from rnnparity.harness.binding.binding import bind
from rnnparity.harness.opening.programs import open_program
from rnnparity.harness.settings import Settings

STREAM = np.random.RandomState(0)
W = STREAM.randn(6, 6)


def learnt(function, told=(), **data):
    settings = Settings(data=data, bind=told)
    return bind([open_program(function, settings)], settings).trial


def shapes(trial):
    return {one.name: (one.role, one.shape) for one in trial.recipe.inputs}


@pytest.mark.parametrize(
    ("function", "shape", "named"),
    [
        (lambda x: (x @ W).cumsum(1), (6, 6, 6), ("batch", "steps", 6)),
        (lambda x: (x @ W).cumsum(0), (6, 6, 6), ("steps", "batch", 6)),
        (lambda x: (W @ x).cumsum(2), (6, 6, 6), ("batch", 6, "steps")),
        (lambda x: (W @ x[:, 0]).cumsum(2) + 0 * x.reshape(len(x), 6, -1), (2, 1, 6, 9), ("batch", 1, 6, "steps")),
        (lambda x: (x @ W).cumsum(0), (9, 6), ("steps", 6)),
        (lambda x: x @ W, (9, 6), ("batch", 6)),
        (lambda x: x @ W - (x @ W).mean(0), (9, 6), ("batch", 6)),
        (lambda x: x.cumsum(), (9,), ("steps",)),
    ],
)
def test_the_roles_of_axes(function, shape, named):
    assert shapes(learnt(function, x=STREAM.randn(*shape))) == {"x": ("values", named)}


def attending(query, keys, n):
    real = np.arange(keys.shape[1]) < n[:, None]
    return (query @ W).cumsum(1) @ (keys * real[..., None]).transpose(0, 2, 1) @ (keys @ W)


def test_two_time_axes_and_lengths_that_no_name_tells_of():
    trial = learnt(attending, query=STREAM.randn(3, 4, 6), keys=STREAM.randn(3, 7, 6), n=np.array([7, 2, 5]))
    assert shapes(trial) == {
        "keys": ("values", ("batch", "steps", 6)),
        "query": ("values", ("batch", "axis 1 of query", 6)),
        "n": ("lengths", ("batch",)),
    }
    assert len(trial.recipe.other_sizes["axis 1 of query"]) > 3


def test_whole_numbers_that_cut_nothing_off_are_no_lengths_unless_an_option_says_so():
    def scaled(x, n):
        return (x @ W).cumsum(1) * n[:, None, None]

    data = {"x": STREAM.randn(3, 7, 6), "n": np.array([7, 2, 5])}
    assert shapes(learnt(scaled, **data))["n"][0] == "tokens"
    assert shapes(learnt(scaled, ["n=lengths"], **data))["n"][0] == "lengths"


@pytest.mark.parametrize("regime", REGIMES)
def test_each_input_stays_in_the_domain_of_its_example(regime):
    k = STREAM.randn(2, 9, 6)
    data = {
        "k": k / np.linalg.norm(k, axis=-1, keepdims=True),
        "gate": -STREAM.rand(2, 9, 6) - 0.01,
        "share": STREAM.rand(2, 9, 6),
        "counts": STREAM.poisson(3, (2, 9, 6)).astype("f"),
        "letters": np.eye(6)[STREAM.randint(6, size=(2, 9))],
    }
    trial = learnt(lambda k, gate, share, counts, letters: (k + gate + share + counts + letters).cumsum(1) @ W, **data)
    drawn = trial.recipe.build(trial.adapted(Case(MODEL, 12, 3, regime=regime))).values
    assert np.allclose(np.linalg.norm(drawn["k"], axis=-1), 1) and (drawn["gate"] < 0).all()
    assert ((drawn["share"] > 0) & (drawn["share"] <= 1)).all()
    assert (drawn["counts"] >= 0).all() and not (drawn["counts"] % 1).any()
    assert np.isin(drawn["letters"], (0, 1)).all() and (drawn["letters"].sum(axis=-1) <= 1).all()


def test_the_least_length_and_the_multiple_that_a_function_takes():
    def framed(x):
        assert x.shape[1] >= 12
        return x.reshape(len(x), -1, 4, 6).sum(2).cumsum(1) @ W if x.shape[1] % 4 == 0 else x + None

    limits = learnt(framed, x=STREAM.randn(2, 40, 6)).limits
    assert (limits.smallest["steps"], limits.multiple["steps"]) == (12, 4)
