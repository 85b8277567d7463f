"""Gated linear attention as a loop, and in chunks. Run as a script, it writes one example of their inputs."""

import numpy as np
import torch


def loop(q, k, v, decay):
    """q, k and v are [batch, steps, size]. The decay is [batch, steps], and a logarithm."""
    state, outputs = 0, []
    for t in range(q.shape[1]):
        state = decay[:, t, None, None].exp() * state + k[:, t, :, None] * v[:, t, None]
        outputs.append(q[:, t, None] @ state)
    return torch.cat(outputs, 1)


def chunked(q, k, v, decay):
    state, outputs = q.new_zeros(len(q), k.shape[2], v.shape[2]), []
    for qc, kc, vc, dc in zip(*(one.split(32, 1) for one in (q, k, v, decay))):
        total = dc.cumsum(1)[..., None]
        within = (total - total.mT).tril().exp().tril()
        outputs.append((qc @ kc.mT * within) @ vc + total.exp() * (qc @ state))
        state = total[:, -1:].exp() * state + kc.mT @ vc
    return torch.cat(outputs, 1)


if __name__ == "__main__":
    stream = np.random.RandomState(0)
    q, k, v = stream.randn(3, 2, 20, 8)
    np.savez("qkv.npz", q=q, k=k, v=v, decay=-stream.rand(2, 20))
