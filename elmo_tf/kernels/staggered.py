"""A wide matrix, laid out for products with few rows.

Where its rows lie a power of two apart, a column falls into one set of the cache, and each number
that is read evicts another. A few spare columns stagger the rows.
"""

from typing import Any

import tensorflow as tf

LEAST_WIDTH, SPARE_COLUMNS = 8192, 16


def staggered(matrix: Any, is_worth_a_copy: tf.Tensor) -> Any:
    """It gives the same `inputs @ matrix`."""
    is_wide = tf.is_tensor(matrix) and matrix.shape[1] >= LEAST_WIDTH
    return _Staggered(matrix, is_worth_a_copy) if is_wide else matrix


class _Staggered:
    def __init__(self, matrix: tf.Tensor, is_worth_a_copy: tf.Tensor) -> None:
        spare = tf.where(is_worth_a_copy, SPARE_COLUMNS, 0)  # Padding with none copies nothing.
        self._padded, self._width = tf.pad(matrix, [[0, 0], [0, spare]]), matrix.shape[1]

    def __rmatmul__(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.slice(inputs @ self._padded, [0, 0], [-1, self._width])
