"""TensorFlow's gradient of an embedding, which has a row for each occurrence of an id.

Keras 3 squares and clips those rows one by one, and every other optimizer adds them up first. While a script is
followed, they are always added up, so that the rest of its update can be compared. What that changed is measured.
"""

from __future__ import annotations

import sys
from typing import Any


def is_by_occurrence(gradient: Any) -> bool:
    return type(gradient).__name__ == "IndexedSlices"


def added_up(gradient: Any) -> Any:
    """Return the gradient with one row for each id. Any other kind of gradient is returned as it is."""
    if not is_by_occurrence(gradient):
        return gradient
    tf = sys.modules["tensorflow"]
    ids, places = tf.unique(gradient.indices)
    rows = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(ids))
    return tf.IndexedSlices(rows, ids, gradient.dense_shape)


def gain_of(gradient: Any) -> Any:
    """Return how many times as far an adaptive optimizer moves the table, if it squares each occurrence."""
    tf = sys.modules["tensorflow"]
    squared = tf.IndexedSlices(tf.square(gradient.values), gradient.indices, gradient.dense_shape)
    sums, squares = added_up(gradient).values, added_up(squared).values
    gains = tf.math.divide_no_nan(tf.square(sums), squares)
    count = tf.math.count_nonzero(squares, dtype=gains.dtype)
    return tf.sqrt(tf.math.divide_no_nan(tf.reduce_sum(gains), count))
