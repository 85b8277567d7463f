"""Linear attention as a loop, and as a Triton kernel that takes 16 steps at once. As a script, it writes an example."""

import numpy as np
import torch
import triton
import triton.language as tl


def loop(q, k, v):
    """q, k and v are [batch, steps, 16]."""
    state, outputs = 0, []
    for t in range(q.shape[1]):
        state = state + k[:, t, :, None] * v[:, t, None]
        outputs.append(q[:, t, None] @ state)
    return torch.cat(outputs, 1)


@triton.jit
def attend(q, k, v, out, steps, SIZE: tl.constexpr, CHUNK: tl.constexpr):
    rows, columns = tl.arange(0, CHUNK)[:, None], tl.arange(0, SIZE)[None, :]
    state = tl.zeros((SIZE, SIZE), out.dtype.element_ty)
    start = 0
    while start < steps:
        places = (tl.program_id(0) * steps + start + rows) * SIZE + columns
        is_real = start + rows < steps
        qc = tl.load(q + places, is_real, 0.0)
        kc = tl.load(k + places, is_real, 0.0)
        vc = tl.load(v + places, is_real, 0.0)
        within = tl.where(rows >= tl.trans(rows), tl.dot(qc, tl.trans(kc)), 0.0)
        tl.store(out + places, tl.dot(within, vc) + tl.dot(qc, state), is_real)
        state = tl.dot(tl.trans(kc), vc)
        start += CHUNK


def fused(q, k, v):
    assert q.shape == k.shape == v.shape and q.shape[2] == 16
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    out = torch.empty_like(v)
    attend[(len(q),)](q, k, v, out, q.shape[1], SIZE=16, CHUNK=16)
    return out


if __name__ == "__main__":
    q, k, v = np.random.RandomState(0).randn(3, 2, 20, 16).astype("float32")
    np.savez("qkv16.npz", q=q, k=k, v=v)
