"""Rounding, as it is imitated on a program's weights and inputs."""

import math
from dataclasses import dataclass

import numpy as np

from ...cases.dtypes import UNIT_ROUNDOFF, Array
from ...cases.thresholds import LONGEST_SUM, SHAKE

# The largest error of one rounding. For int8 it is a share of the tensor's largest value.
STEPS = UNIT_ROUNDOFF | {"int8": 2.0**-8, "tf32": 2.0**-11}
HALF_TYPES = ("float16", "bfloat16")
# Such a side counts as int8, and has this note after its name. Its envelope comes from coarser twins.
FOUR_BITS = "has weights of four bits, which round so coarsely that only a large fault can be told from that"
FOUR_BIT_STEP = 2**4  # in steps of int8
_MOST_DRAWN = 65_521  # a prime, so that the rows of a matrix do not get the same noise


@dataclass(frozen=True)
class Shake:
    """Noise for weights and inputs: a magnified rounding, or the rounding of a narrow type at its true size."""

    seed: int
    precision: str = ""
    inputs: bool = True
    weights: frozenset[str] | None = None  # if only some are shaken, or none
    times: float = 1  # so many roundings at once
    offset: int = 0  # 1 or -1: the noise is added with that sign, so that zeros move too

    @property
    def size(self) -> float:
        return self.times * (STEPS[self.precision] if self.precision else SHAKE)

    def __call__(self, array: Array, stream: np.random.Generator) -> Array:
        """Whole numbers stay: they are shapes, exponents and masks, and are stored exactly."""
        if array.dtype.kind not in "fc":
            return array
        if not self.offset and (array.size < 2 or _is_whole(array)):
            return array
        noise = _normal(array.shape, stream)
        noise *= np.float32(self.size)
        if self.offset:
            return np.asarray(array + self.offset * noise * (np.abs(array).max(initial=0) or 1), array.dtype)
        if self.precision == "int8" and array.ndim > 1:
            # Rounding is uniform over a step that the largest value sets, and zero stays zero.
            return np.asarray(array + noise * np.abs(array).max() * (array != 0) / 3**0.5, array.dtype)
        if not self.precision and array.ndim > 1:
            # A product with this matrix also rounds each partial sum, and kernels add up to some hundred in a row.
            noise *= (1 + min(array.size**0.5, LONGEST_SUM) / 16) ** 0.5
        moved = np.multiply(array, noise, out=noise if array.dtype == noise.dtype else None)
        moved += array
        return np.asarray(moved, array.dtype)


def _is_whole(array: Array) -> bool:
    """The first value mostly settles it."""
    return all(np.array_equal(values, np.rint(values)) for values in (array.flat[:1], array))


def _normal(shape: tuple[int, ...], stream: np.random.Generator) -> Array:
    """Drawing costs far more than a call of a large model does, so a large array repeats its numbers."""
    drawn = stream.standard_normal(min(math.prod(shape), _MOST_DRAWN), np.float32)
    return np.resize(drawn, shape)


def half_type_of(array: Array) -> str:
    """The half type that holds these values exactly, if they are too many and too varied for that to be chance."""
    sample = np.asarray(array.flat[:: 1 + array.size // 256], np.float64)
    sample = sample[np.isfinite(sample)]
    if len(np.unique(sample)) < 8 or not (sample * 16 % 1).any():
        return ""
    # bfloat16 is told from the bits, since importing its type takes half a second.
    single = sample.astype(np.float32)
    if np.array_equal(single, sample) and not (single.view(np.uint32) & 0xFFFF).any():
        return "bfloat16"
    with np.errstate(over="ignore"):
        return "float16" if np.array_equal(sample.astype(np.float16), sample) else ""
