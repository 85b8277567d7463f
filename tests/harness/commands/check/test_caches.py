"""Ways of keeping a state, and of laying out steps, that published recurrences have."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from rnnparity import check, compare

X = torch.randn(2, 9, 4, generator=torch.Generator().manual_seed(0))


def decayed(x, h):
    steps = []
    for step in x.unbind(1):
        h = 0.5 * h + step
        steps.append(h)
    return torch.stack(steps, 1)


class _Convolved(nn.Module):
    def __init__(self, faulty):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.faulty = nn.Conv1d(4, 4, 3), faulty


class WithoutFirstCache(_Convolved):
    """Its caller has to know that a layer's first cache is (None, zeros)."""

    def forward(self, x):
        return decayed(self.conv(functional.pad(x.mT, (2, 0))).mT, 0)

    def step(self, x, caches):
        ((h, window),) = caches
        window = torch.cat([window, x[..., None]], -1)
        h = decayed(self.conv(window).mT, 0 if h is None else h)[:, 0]
        return h, [(h, window[..., :2] if self.faulty else window[..., 1:])]


class WithCache(_Convolved):
    def forward(self, x, cache=None):
        window, h = cache or (x.new_zeros(len(x), 4, 2), 0)
        window = torch.cat([window, x.mT], -1)
        y = decayed(self.conv(window).mT, 0 if self.faulty and x.shape[1] > 1 else h)
        return y, (window[..., -2:].clone(), y[:, -1].clone())


@pytest.mark.parametrize("faulty", [False, True])
def test_a_step_that_needs_a_first_cache_is_held_to_forward(faulty):
    result = check(WithoutFirstCache(faulty), data=X, cases=10)
    assert {one.name: one.holds for one in result.properties}["streams"] is (not faulty)


@pytest.mark.parametrize(("faulty", "causes"), [(False, []), (True, ["initial-state-ignored"])])
def test_a_part_of_a_cache_that_only_single_steps_read_is_named(faulty, causes):
    result = check(WithCache(faulty), data=X, cases=10)
    assert [cause.id for cause in result.causes] == causes and bool(result) != faulty, result


def test_heads_may_come_before_the_steps():
    def summed(q, v):
        return q * v.cumsum(2)

    result = compare(summed, summed, data=(X[:, None].repeat(1, 3, 1, 1), X[:, None].repeat(1, 3, 1, 1) + 1), cases=10)
    assert result.equivalent and result.binding[0].shape.index("steps") == 2
