"""Whether a convention maps one layer's weights onto another's. This is exact, where a fit to outputs is not."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .....cases.case import GATES
from .....cases.dtypes import Array
from .....cases.forms import FORMS
from .....cases.problem import Weights
from .....cases.thresholds import NEAR_WEIGHTS
from .....implementations.conventions import CANONICAL
from .....implementations.conventions.catalogue import in_use, undone
from .....implementations.conventions.formula import bias_handlings
from .....implementations.conventions.layout import scrambles
from .....implementations.conventions.switches import Conventions, Switches

_HALF_SUBNORMAL = 2.0**-24
_SAMPLES = 4096
_FEWEST = 4  # values in a block; fewer may be near by chance


@dataclass(frozen=True)
class LayerWeights:
    """The weights of a layer or a stack, with the conventions that it runs them under."""

    cell: str
    weights: tuple[Weights, ...]
    conventions: Conventions
    form: str

    def part(self, index: int) -> "LayerWeights":
        return replace(self, weights=self.weights[index : index + 1])


@dataclass(frozen=True)
class Relation:
    """Under `switches` the reference, given one layer's weights, computes what the other does; but for some arrays."""

    switches: Switches
    near: list[str]  # of w_ih, w_hh, bias, w_hr and w_ch
    unrelated: list[str]

    @property
    def exact(self) -> bool:
        return not (self.near or self.unrelated)


@dataclass(frozen=True)
class _Fit:
    switches: Switches
    exact: bool


def _close(a: Array, b: Array, unit: float, size: Array | None = None) -> bool:
    size = np.abs(a) if size is None else size
    return bool((np.abs(a - b) <= 2 * unit * size + (_HALF_SUBNORMAL if unit == 2.0**-11 else 1e-37)).all())


def _biases(weights: Sequence[Weights], cell: str, conventions: Conventions) -> tuple[Array, Array]:
    """[layers, blocks, H]: the biases as they act, and the size of the terms that were rounded on the way.

    The two biases act through their sum, except the candidate's recurrent one, where the reset gate scales it.
    """
    b_ih, b_hh = (
        np.stack([getattr(one.biased(), name).reshape(len(GATES[cell]), -1) for one in weights])
        for name in ("b_ih", "b_hh")
    )
    acting, size = b_ih + b_hh, np.abs(b_ih) + np.abs(b_hh)
    if cell == "gru":
        inside = np.zeros_like(b_hh[:, 2:]) if conventions.reset_before else b_hh[:, 2:]
        acting, size = np.concatenate([acting, inside], axis=1), np.concatenate([size, size[:, 2:]], axis=1)
    return acting, size


def _distance(a: Array, b: Array) -> float:
    """About 1.4 for unrelated values."""
    return float(2 * np.linalg.norm(a - b) / (np.linalg.norm(a) + np.linalg.norm(b) + 1e-300))


def _matrix_fit(base: LayerWeights, other: LayerWeights, name: str, unit: float, scrambled: bool) -> _Fit | None:
    gates, suffix = len(GATES[base.cell]), name[1:]
    wanted = np.concatenate([getattr(one, name).reshape(gates, -1) for one in other.weights], axis=1)
    sample, near = slice(None, None, 1 + wanted.shape[1] // _SAMPLES), None
    # The mistake may have been made before an export put the gates in its own order.
    forms = {FORMS[form].gates(base.cell): form for form in ("keras", "torch", other.form)}.values()
    kinds = [one for form in sorted(forms, key=other.form.__ne__) for one in scrambles(f"scramble{suffix}", form)]
    for switches in kinds if scrambled else kinds[:1]:
        read = (getattr(in_use(one, base.cell, CANONICAL.switched(switches)), name) for one in base.weights)
        blocks = np.concatenate([matrix.reshape(gates, -1) for matrix in read], axis=1)
        distances = np.array([[_distance(a[sample], b[sample]) for b in blocks] for a in wanted])
        orders = [(distances[range(gates), order].max(), order) for order in itertools.permutations(range(gates))]
        distance, order = min(orders)
        found = switches | ({f"order{suffix}": order} if order != tuple(range(gates)) else {})
        if distance < NEAR_WEIGHTS and _close(wanted, blocks[list(order)], unit):
            return _Fit(found, True)
        if distance < NEAR_WEIGHTS and wanted.shape[1] >= _FEWEST:
            near = near or _Fit(found, False)
    return near


def _bias_candidates(cell: str, likely: tuple[int, ...]) -> Iterator[Switches]:
    """The simplest first. Blocks that are all zeros fit any order, so that of the matrices leads."""
    plain = tuple(range(len(GATES[cell])))
    formulas = bias_handlings(cell)
    if cell == "gru":
        formulas.insert(1, {"candidate_bias_outside": True})
    for formula in formulas:
        for order in dict.fromkeys((likely or plain, *itertools.permutations(plain))):
            yield formula | {"order_bias": order if order != plain else ()}


def _bias_fit(base: LayerWeights, other: LayerWeights, likely: tuple[int, ...], unit: float) -> _Fit | None:
    wanted, wanted_size = _biases(other.weights, other.cell, other.conventions)
    near = None
    for switches in _bias_candidates(base.cell, likely):
        read = [in_use(one.biased(), base.cell, CANONICAL.switched(switches)) for one in base.weights]
        acting, size = _biases(read, base.cell, other.conventions)
        offset = float(np.median(wanted[:, 1] - acting[:, 1])) if base.cell == "lstm" else 0.0
        for rounded in dict.fromkeys((0.0, *(round(offset, digits) for digits in range(7)))):
            shift = rounded * (np.arange(acting.shape[1]) == 1)[:, None]
            found = switches | {"forget_bias": rounded}
            if _close(wanted, acting + shift, unit, size + wanted_size + np.abs(shift)):
                return _Fit(found, True)
            # Biases are few, and may drift as a whole in training, so they must be nearer than a matrix.
            distances = map(_distance, (wanted - shift).swapaxes(0, 1), acting.swapaxes(0, 1))
            if not near and max(distances) < NEAR_WEIGHTS / 4:
                near = _Fit(found, False)
    return near


def relation(base: LayerWeights, other: LayerWeights, unit: float) -> Relation:
    """Values count as equal within two units of roundoff."""
    wholes: list[Switches] = [{}, {"joined": "h-first"}, {"joined": "x-first"}]
    wholes += [{"update_flipped": True}] if base.cell == "gru" else []
    found = []
    for whole in wholes:
        conventions = CANONICAL.switched(whole)
        seen = replace(other, weights=tuple(undone(one, other.cell, conventions) for one in other.weights))
        fits = {name: _matrix_fit(base, seen, name, unit, "joined" not in whole) for name in ("w_ih", "w_hh")}
        if whole and None in fits.values():
            continue
        likely = CANONICAL.switched(fits["w_ih"].switches).order_ih if fits["w_ih"] else ()
        fits["bias"] = _bias_fit(base, seen, likely, unit)
        fits |= {name: _plain_fit(base, other, name, unit) for name in ("w_hr", "w_ch")}
        for fit in filter(None, fits.values()):
            conventions = conventions.switched(fit.switches)
        near = [name for name, fit in fits.items() if fit and not fit.exact]
        found.append(Relation(conventions.changes(), near, [name for name, fit in fits.items() if not fit]))
        if found[-1].exact:
            break
    return min(found, key=lambda one: (len(one.unrelated), len(one.near)))


def _plain_fit(base: LayerWeights, other: LayerWeights, name: str, unit: float) -> _Fit | None:
    """For a projection or peepholes."""
    own, wanted = ([getattr(one, name) for one in layer.weights] for layer in (base, other))
    if wanted[0] is None:
        return _Fit({} if own[0] is None else {"ignores_peepholes": True}, True)
    if own[0] is None or _distance(np.array(own), np.array(wanted)) >= NEAR_WEIGHTS:
        return None
    return _Fit({}, _close(np.array(own), np.array(wanted), unit))


def following(a: LayerWeights, b: LayerWeights, unit: float) -> tuple[Weights, ...]:
    """The weights of `a`, with those of `b` wherever they already act alike under a's conventions."""
    mended = []
    for wanted, own in zip(a.weights, b.weights):
        matrices = {name: array for name, array in wanted.arrays().items() if name.startswith("w_")}
        both = matrices.keys() & own.arrays().keys()
        taken = {name: matrices[name] for name in both if not _close(matrices[name], getattr(own, name), unit)}
        (acting, size), (own_acting, own_size) = (_biases([one], a.cell, a.conventions) for one in (wanted, own))
        if not _close(acting, own_acting, unit, size + own_size):
            taken |= {name: array for name, array in wanted.biased().arrays().items() if name not in matrices}
        mended.append(replace(own, **taken))
    return tuple(mended)


def acting(layer: LayerWeights) -> dict[str, Array]:
    """Each array over all its layers and directions, with the biases as they act."""
    first = layer.weights[0]
    matrices = [name for name in first.arrays() if name.startswith("w_")]
    arrays = {name: np.concatenate([getattr(one, name).ravel() for one in layer.weights]) for name in matrices}
    return arrays | {"bias": _biases(layer.weights, layer.cell, layer.conventions)[0].ravel()}


def relative_gap(a: LayerWeights, b: LayerWeights) -> float:
    """The largest difference in any array, as a share of that array's largest value."""
    first, second = acting(a), acting(b)
    if first.keys() != second.keys():
        return 1.0
    return max(float(np.abs(v - second[name]).max() / max(np.abs(v).max(), 1e-30)) for name, v in first.items())
