"""`check` judges every method for steps that it sees, and all of the data."""

import numpy as np
import pytest
import torch
from loops import Net, X, causes, loop

from rnnparity import UsageError, check


class Positional(Net):
    """It adds each step's position to its input."""

    offset = 0

    def forward(self, x):
        return super().forward(x + 0.1 * torch.arange(x.shape[1])[:, None])

    def step(self, x, pos, state):
        y, state = self.gru(x[:, None] + 0.1 * (pos + self.offset), state)
        return self.head(y[:, 0]), state


class OffByOne(Positional):
    offset = 1


class Broken(Net):
    def step(self, x, state):
        return self.gru(x[:, None], state.clone_it())


class OtherName(Net):
    def advance(self, x, state):
        y, state = self.gru(x[:, None], None if state is None else 0.9 * state)
        return self.head(y[:, 0]), state


def streams(result):
    return next(one.holds for one in result.properties if one.name == "streams")


@pytest.mark.parametrize(("model", "holds"), [(Positional, True), (OffByOne, False)])
def test_a_step_is_given_its_position(model, holds):
    result = check(model(), data=X, cases=10)
    assert streams(result) is holds and bool(result) is holds, result


def test_a_step_that_cannot_be_called_is_inconclusive_with_its_error():
    result = check(Broken(), data=X, cases=10)
    assert result.verdict == "inconclusive" and "clone_it" in str(result) and "--step" in str(result), result
    assert check(Broken(), data=X, cases=10, step="none")


def test_the_method_for_steps_can_be_named():
    assert streams(check(OtherName(), data=X, cases=10)) is None
    assert streams(check(OtherName(), data=X, cases=10, step="advance")) is False
    with pytest.raises(UsageError, match="Did you mean 'advance'"):
        check(OtherName(), data=X, cases=10, step="advanse")


def test_all_of_the_data_is_read():
    def scaled_by_its_batch(x):
        return loop(x / max(1, np.abs(x).max() / 1e5))

    data = np.random.RandomState(0).randn(2000, 4, 3).astype("f")
    data[-20, 2, 1] = 3e5
    assert causes(check(scaled_by_its_batch, data=data, layout="batch-major", cases=10)) == ["batch-leak"]
