"""A linear recurrence as a loop, and as a Triton kernel. `rnnparity gpu` copies this file, and names it."""
# mypy: ignore-errors

import torch
import triton
import triton.language as tl

MIXING = torch.randn(16, 16, generator=torch.Generator().manual_seed(0)) / 8


def loop(x):
    states = [x[:, 0]]
    for step in x.unbind(1)[1:]:
        states.append(states[-1] @ MIXING + step)
    return torch.stack(states, 1)


@triton.jit
def recur(x, mixing, out, batch, steps, SIZE: tl.constexpr):
    units = tl.arange(0, SIZE)
    rows = tl.program_id(0) * SIZE + units[:, None]
    matrix = tl.load(mixing + units[:, None] * SIZE + units[None, :])
    state = tl.zeros((SIZE, SIZE), out.dtype.element_ty)
    step = 0
    while step < steps:  # the interpreter of Triton 3.6 fails on `range(steps)` beside NumPy 2.4
        places = (rows * steps + step) * SIZE + units[None, :]
        state = tl.dot(state, matrix) + tl.load(x + places, rows < batch, 0.0)
        tl.store(out + places, state, rows < batch)
        step += 1


def fused(x):
    batch, steps, size = x.shape
    assert size == len(MIXING)
    out = x.new_empty(x.shape)
    recur[(triton.cdiv(batch, size),)](x.contiguous(), MIXING, out, batch, steps, SIZE=size)
    return out
