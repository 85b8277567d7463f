"""One step of each cell, forward and backward.

A step takes `wx` = W·x + bW [runs, B, G·H] and the state. It returns the output, the new state, and a function
from their gradients to the gradients of `wx` and the old state.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...cases.dtypes import Array
from ...cases.problem import Weights
from ..conventions.formula import own_activation
from ..conventions.switches import Conventions
from .activations import activation, clip
from .linear import Diagonal, Linear
from .rounding import Exact

State: TypeAlias = tuple[Array, ...]
Back: TypeAlias = Callable[[Array, State], tuple[Array, State]]


class Cell:
    """A plain RNN, and what the gated cells share with it."""

    def __init__(self, cell: str, weights: Weights, conventions: Conventions, rounding: Exact) -> None:
        self.conventions, self.rounding = conventions, rounding
        self.gate = activation(conventions.gate, conventions)
        self.candidate = activation(conventions.candidate or own_activation(cell), conventions)
        self.recurrent = Linear(weights.w_hh, weights.b_hh, rounding)

    def step(self, wx: Array, state: State) -> tuple[Array, State, Back]:
        (h,) = state
        a = wx + self.recurrent(h)
        new_h = self.candidate(a, self.rounding)

        def back(dy: Array, d_state: State) -> tuple[Array, State]:
            da = self.rounding.relative((dy + d_state[0]) * self.candidate.slope(a, new_h))
            return da, (self.recurrent.back(h, da),)

        return new_h, (new_h,), back

    def gradients(self) -> dict[str, Array]:
        return dict(zip(("w_hh", "b_hh"), self.recurrent.gradients()))


class Lstm(Cell):
    def __init__(self, cell: str, weights: Weights, conventions: Conventions, rounding: Exact) -> None:
        super().__init__(cell, weights, conventions, rounding)
        self.output = activation(conventions.output or "tanh", conventions)
        self.clip = clip(conventions.cell_clip) if np.any(conventions.cell_clip) else None
        self.projection = None if weights.w_hr is None else Linear(weights.w_hr, None, rounding)
        self.is_late = bool(np.any(conventions.late_forget_bias))
        self.has_peepholes = weights.w_ch is not None
        self.peep_i, self.peep_f, self.peep_o = (
            Diagonal(None if conventions.ignores_peepholes else vector, rounding)
            for vector in ([None] * 3 if weights.w_ch is None else np.split(weights.w_ch, 3))
        )

    def step(self, wx: Array, state: State) -> tuple[Array, State, Back]:
        (h, c), rounding = state, self.rounding
        n, width = c.shape[-1], h.shape[-1]
        a = wx + self.recurrent(h)
        a_i, a_f, a_g, a_o = a[..., :n], a[..., n : 2 * n], a[..., 2 * n : 3 * n], a[..., 3 * n :]
        a_i, a_f = self.peep_i.added(a_i, c), self.peep_f.added(a_f, c)
        own_i, own_f = self.gate(a_i, rounding), self.gate(a_f, rounding)
        coupled, late = self.conventions.coupled, self.conventions.late_forget_bias
        f = 1 - own_i if coupled == "forget" else own_f
        f = f + late if self.is_late else f
        i = 1 - f if coupled == "input" else own_i
        g = self.candidate(a_g, rounding)
        raw_c = rounding.relative(f * c + i * g)
        new_c = rounding.relative(self.clip(raw_c, rounding)) if self.clip else raw_c
        a_o = self.peep_o.added(a_o, new_c)
        o = self.gate(a_o, rounding)
        squashed = self.output(new_c, rounding)
        m = rounding.relative(o * squashed)
        y = self.projection(m) if self.projection else m
        unprojected = self.projection is not None and bool(self.conventions.feedback)

        def back(dy: Array, d_state: State) -> tuple[Array, State]:
            dh, dc = d_state
            dm = dy if unprojected else dy + dh
            dm = self.projection.back(m, dm) if self.projection else dm
            if unprojected:
                dm[..., :width] += dh
            da_o = dm * squashed * self.gate.slope(a_o, o)
            dc = rounding.relative(dc + dm * o * self.output.slope(new_c, squashed) + self.peep_o.back(new_c, da_o))
            dc = dc * self.clip.slope(raw_c, new_c) if self.clip else dc
            di, df = dc * g, dc * c
            if coupled:
                di, df = (0 * di, df - di) if coupled == "input" else (di - df, 0 * df)
            da_i, da_f = di * self.gate.slope(a_i, own_i), df * self.gate.slope(a_f, own_f)
            da_g = dc * i * self.candidate.slope(a_g, g)
            da = rounding.relative(np.concatenate((da_i, da_f, da_g, da_o), axis=-1))
            d_old_c = dc * f + self.peep_i.back(c, da_i) + self.peep_f.back(c, da_f)
            return da, (self.recurrent.back(h, da), rounding.relative(d_old_c))

        return y, (m[..., :width] if unprojected else y, new_c), back

    def gradients(self) -> dict[str, Array]:
        found = super().gradients()
        if self.projection:
            found["w_hr"] = self.projection.gradients()[0]
        if self.has_peepholes:
            zeros = 0 * found["b_hh"][:, : found["b_hh"].shape[1] // 4]
            found["w_ch"] = np.hstack([zeros + one.gradient for one in (self.peep_i, self.peep_f, self.peep_o)])
        return found


class Gru(Cell):
    def __init__(self, cell: str, weights: Weights, conventions: Conventions, rounding: Exact) -> None:
        super().__init__(cell, weights, conventions, rounding)
        split = 2 * weights.w_hh.shape[-1]
        bias = np.zeros(len(weights.w_hh)) if weights.b_hh is None else weights.b_hh
        self.recurrent = Linear(weights.w_hh[..., :split, :], bias[..., :split], rounding)
        self.recurrent_n = Linear(weights.w_hh[..., split:, :], bias[..., split:], rounding)

    def step(self, wx: Array, state: State) -> tuple[Array, State, Back]:
        (h,), rounding, before = state, self.rounding, self.conventions.reset_before
        size = h.shape[-1]
        a = wx[..., : 2 * size] + self.recurrent(h)
        gates = self.gate(a, rounding)
        r, z = gates[..., :size], gates[..., size:]
        seen = rounding.relative(r * h) if before else h
        rh = self.recurrent_n(seen)
        a_n = wx[..., 2 * size :] + (rh if before else r * rh)
        n = self.candidate(a_n, rounding)
        new_h = rounding.relative((1 - z) * n + z * h)

        def back(dy: Array, d_state: State) -> tuple[Array, State]:
            dh = dy + d_state[0]
            da_n = rounding.relative(dh * (1 - z) * self.candidate.slope(a_n, n))
            d_seen = self.recurrent_n.back(seen, da_n if before else da_n * r)
            dr = d_seen * h if before else da_n * rh
            dz = dh * (h - n)
            da = rounding.relative(np.concatenate((dr, dz), axis=-1) * self.gate.slope(a, gates))
            d_old = dh * z + (d_seen * r if before else d_seen) + self.recurrent.back(h, da)
            return np.concatenate((da, da_n), axis=-1), (rounding.relative(d_old),)

        return new_h, (new_h,), back

    def gradients(self) -> dict[str, Array]:
        parts = zip(self.recurrent.gradients(), self.recurrent_n.gradients())
        return dict(zip(("w_hh", "b_hh"), (np.concatenate(part, axis=1) for part in parts)))


CELL_TYPES: dict[str, type[Cell]] = {"lstm": Lstm, "gru": Gru, "rnn-tanh": Cell, "rnn-relu": Cell}
