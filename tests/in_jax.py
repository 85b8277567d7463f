"""One small tagger in torch and in each of JAX's libraries, each written as that library's users write it."""

import functools

import equinox as eqx
import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import torch
from flax import linen, nnx
from torch import nn

X = np.random.default_rng(0).standard_normal((3, 7, 4)).astype("float32")
KEY = jax.random.key(0)


class InTorch(nn.Module):
    def __init__(self, cell=nn.LSTM):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.rnn = nn.Conv1d(4, 6, 3, padding=1), cell(6, 6, batch_first=True)
        self.norm, self.hidden, self.head = nn.LayerNorm(6), nn.Linear(6, 6), nn.Linear(6, 6)
        nn.init.uniform_(self.norm.weight, 0.5, 1.5)

    def forward(self, x):
        y, _ = self.rnn(self.conv(x.transpose(1, 2)).transpose(1, 2))
        return self.head(self.hidden(self.norm(y)).tanh())


class InLinen(linen.Module):
    cell: type = linen.OptimizedLSTMCell

    @linen.compact
    def __call__(self, x, train: bool):
        head = linen.Dense(6)
        y = linen.RNN(self.cell(6))(linen.Conv(6, 3)(x))
        y = linen.Dropout(0.5, deterministic=not train)(linen.LayerNorm(1e-5, use_fast_variance=False)(y))
        return head(jnp.tanh(linen.Dense(6)(y)))


class InNnx(nnx.Module):
    def __init__(self, cell=nnx.LSTMCell):
        rngs = nnx.Rngs(0)
        self.conv, self.rnn = nnx.Conv(4, 6, 3, rngs=rngs), nnx.RNN(cell(6, 6, rngs=rngs))
        self.norm = nnx.LayerNorm(6, epsilon=1e-5, use_fast_variance=False, rngs=rngs)
        self.hidden, self.head = nnx.Linear(6, 6, rngs=rngs), nnx.Linear(6, 6, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x):
        return self.head(jnp.tanh(self.hidden(self.dropout(self.norm(self.rnn(self.conv(x)))))))


class InEquinox(eqx.Module):
    """For one example."""

    head: eqx.nn.Linear
    hidden: eqx.nn.Linear
    norm: eqx.nn.LayerNorm
    cell: eqx.nn.GRUCell
    conv: eqx.nn.Conv1d

    def __init__(self):
        keys = jax.random.split(KEY, 4)
        self.conv, self.cell = eqx.nn.Conv1d(4, 6, 3, padding=1, key=keys[0]), eqx.nn.GRUCell(6, 6, key=keys[1])
        self.hidden, self.head = (eqx.nn.Linear(6, 6, key=key) for key in keys[2:])
        self.norm = eqx.nn.LayerNorm(6)

    def __call__(self, x):
        _, y = jax.lax.scan(lambda h, step: (self.cell(step, h),) * 2, jnp.zeros(6), self.conv(x.T).T)
        return jax.vmap(lambda h: self.head(jnp.tanh(self.hidden(self.norm(h)))))(y)


def _in_haiku(x):
    core = hk.LSTM(6)
    y, _ = hk.dynamic_unroll(core, hk.Conv1D(6, 3)(x), core.initial_state(len(x)), time_major=False)
    return hk.Linear(6)(jnp.tanh(hk.Linear(6)(hk.LayerNorm(-1, True, True)(y))))


def in_torch():
    return InTorch()


def in_torch_with_gru():
    return InTorch(nn.GRU)


def linen_pair(cell=linen.OptimizedLSTMCell):
    return InLinen(cell), jax.jit(lambda: InLinen(cell).init(KEY, X, False))()


def linen_bound():
    module, variables = linen_pair(linen.GRUCell)
    return module.bind(variables)


def linen_partial():
    module, variables = linen_pair()
    return functools.partial(module.apply, variables)


def linen_closure():
    module, variables = linen_pair()
    return lambda x: module.apply(variables, x, train=False)


def nnx_module():
    return nnx.jit(lambda: InNnx())()


def nnx_fused():
    return nnx.jit(lambda: InNnx(nnx.OptimizedLSTMCell))()


def equinox_module():
    return InEquinox()


def haiku_pair():
    transformed = hk.transform(_in_haiku)
    return transformed, jax.jit(transformed.init)(KEY, X)


def haiku_partial():
    return functools.partial(hk.without_apply_rng(hk.transform(_in_haiku)).apply, haiku_pair()[1])
