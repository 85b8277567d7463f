"""Sequences of tokens, whose length is part of the answer. An output is [steps, batch, columns] here."""

import numpy as np

from ....cases.dtypes import Array

END = -(2**40)  # stands for each token after the end of a sequence


def differ_in_length(a: Array, b: Array) -> bool:
    """Tell whether both hold a row of whole numbers for each example, and the rows have other lengths."""
    if a.shape == b.shape or a.shape[1] != b.shape[1] or not (a.dtype.kind in "iu" and b.dtype.kind in "iu"):
        return False
    return len(a) == len(b) == 1 or a.shape[2] == b.shape[2] == 1


def of_length(array: Array, shape: tuple[int, ...]) -> Array:
    """Cut the sequences to that shape, or fill them up with `END`."""
    filled = np.full(shape, END, np.int64)
    if np.ma.isMaskedArray(array):
        filled = np.ma.MaskedArray(filled, np.zeros(shape, bool))
    shared = tuple(slice(min(sizes)) for sizes in zip(array.shape, shape))
    filled[shared] = array[shared]
    return filled


def equally_long(a: Array, b: Array) -> tuple[Array, Array]:
    if not differ_in_length(a, b):
        return a, b
    shape = tuple(map(max, a.shape, b.shape))
    return of_length(a, shape), of_length(b, shape)
