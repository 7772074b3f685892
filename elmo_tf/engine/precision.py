"""The number formats that the biLM can run in."""

import functools
import operator
import timeit
import warnings

import numpy as np
import tensorflow as tf

from elmo_tf.errors import ElmoWarning, InputError

STOCK_PRECISIONS = "float32", "bfloat16"
PRECISIONS = *STOCK_PRECISIONS, "int8"


def checked_precision(precision: str, known: tuple[str, ...] = PRECISIONS) -> str:
    if precision not in known:
        raise InputError(f"precision must be one of {', '.join(known)}, not {precision!r}.")
    return precision


def warn_if_slower(precision: str) -> None:
    """Measured, since it depends on the processor's instructions and on oneDNN being on."""
    if precision != "float32" and _product_seconds(precision) > _product_seconds("float32"):
        warnings.warn(
            f"This machine runs {precision} slower than float32, which is also more exact.",
            ElmoWarning,
            stacklevel=3,
        )


@functools.cache
def _product_seconds(precision: str) -> float:
    inputs, kernel = np.ones((256, 512), np.float32), np.ones((512, 2048), np.float32)
    if precision == "int8":
        from elmo_tf.engine.int8 import Int8Matrix

        multiply = functools.partial(operator.matmul, tf.constant(inputs), Int8Matrix(kernel))
    else:
        multiply = functools.partial(
            tf.matmul, tf.cast(inputs, precision), tf.cast(kernel, precision)
        )
    return min(timeit.repeat(lambda: float(multiply()[0, 0]), number=1, repeat=8))
