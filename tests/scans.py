"""Recurrences in two right forms each, a loop and a faster one, for the tests and the calibration."""

import inspect

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


def attention_loop(q, k, v, decay, state=None):
    """Linear attention with a gate. q, k, v: [batch, steps, size]; decay: [batch, steps], a logarithm."""
    s, outputs = q.new_zeros(len(q), k.shape[2], v.shape[2]) if state is None else state, []
    for t in range(q.shape[1]):
        s = decay[:, t, None, None].exp() * s + k[:, t, :, None] * v[:, t, None]
        outputs.append((q[:, t, None] @ s)[:, 0])
    return torch.stack(outputs, 1), s


def attention_chunks(chunk=16, fault=None):
    def chunked(q, k, v, decay, state=None):
        s = q.new_zeros(len(q), k.shape[2], v.shape[2]) if state is None or fault == "cold" else state
        if fault == "whole chunks only":
            assert q.shape[1] % chunk == 0
        outputs = []
        for qc, kc, vc, dc in zip(*(one.split(chunk, 1) for one in (q, k, v, decay))):
            total = (dc.detach() if fault == "detached" else dc).cumsum(1)
            if fault == "quotient":
                between = (total.exp()[:, :, None] / total.exp()[:, None]).tril()
            else:
                between = (total[:, :, None] - total[:, None]).tril().exp().tril()
            outputs.append((qc @ kc.mT * between) @ vc + total.exp()[..., None] * (qc @ s))
            kept = 1 if fault == "undecayed" and outputs[1:] else total[:, -1, None, None].exp()
            if not (fault == "short chunk" and qc.shape[1] < chunk):
                s = kept * s + (kc * (total[:, -1:] - total).exp()[..., None]).mT @ vc
        return torch.cat(outputs, 1) * (1 + 1e-6 * (fault == "faint")), s

    return chunked


def attention_data(steps=12, strength=0.2, state=False):
    stream = np.random.RandomState(0)
    q, k, v = stream.randn(3, 2, steps, 4)
    data = {"q": q, "k": k / np.linalg.norm(k, axis=-1, keepdims=True), "v": v}
    data["decay"] = -strength * stream.uniform(0.01, 1, (2, steps))
    return data | ({"state": stream.randn(2, 4, 4)} if state else {})


def gated_loop(gate, value):
    """h = (1 − z) · h + z · value, for positive values."""
    h, outputs = 0, []
    for t in range(gate.shape[1]):
        z = gate[:, t].sigmoid()
        h = (1 - z) * h + z * value[:, t]
        outputs.append(h)
    return torch.stack(outputs, 1)


def gated_in_log_space(gate, value):
    kept = F.logsigmoid(-gate).cumsum(1)
    return (kept + (F.logsigmoid(gate) + value.log() - kept).logcumsumexp(1)).exp()


def gated_by_doubling(gate, value):
    a, b = (-gate).sigmoid(), gate.sigmoid() * value
    for shift in (2**k for k in range((gate.shape[1] - 1).bit_length())):
        b = torch.cat([b[:, :shift], b[:, shift:] + a[:, shift:] * b[:, :-shift]], 1)
        a = torch.cat([a[:, :shift], a[:, shift:] * a[:, :-shift]], 1)
    return b


def gated_data(steps=12):
    stream = np.random.RandomState(0)
    return {"gate": stream.randn(2, steps, 5), "value": stream.uniform(0.1, 2, (2, steps, 5))}


def compiled(function, dtype=torch.float32):
    """As a kernel is: it computes in its own type, out of anybody's sight."""

    def kernel(*arrays):
        with torch.utils._python_dispatch._disable_current_modes():
            result = function(*(torch.as_tensor(array).detach().to(dtype) for array in arrays))
        return torch.utils._pytree.tree_map(
            lambda one: one.float().numpy() if dtype == torch.bfloat16 else one.numpy(), result
        )

    kernel.__signature__ = inspect.signature(function)
    return kernel


class Cache:
    def __init__(self):
        self.h, self.seen = None, 0


class Generator(nn.Module):
    """It trains by a scan, and generates with a cache that it changes in place."""

    def __init__(self, fault=None):
        super().__init__()
        torch.manual_seed(0)
        self.fault, self.project, self.norm, self.head = fault, nn.Linear(5, 12), nn.LayerNorm(6), nn.Linear(6, 5)

    def forward(self, x, cache=None, use_cache=False):
        gate, value = self.project(x).chunk(2, -1)
        h = gated_in_log_space(gate, value.exp())
        if cache is not None and self.fault != "cold":
            h = h + F.logsigmoid(-gate).cumsum(1).exp() * cache.h[:, None]
        cache = cache or Cache()
        cache.h, cache.seen = h[:, -1], cache.seen + x.shape[1]
        y = self.head(self.norm(h))
        return {"logits": y, "cache": cache} if use_cache else {"logits": y}

    def step(self, x_t, cache=None):
        gate, value = self.project(x_t).chunk(2, -1)
        cache = cache or Cache()
        cache.h = torch.lerp(0 * gate if cache.h is None else cache.h, value.exp(), gate.sigmoid())
        return self.head(cache.h if self.fault == "no norm" else self.norm(cache.h)), cache
