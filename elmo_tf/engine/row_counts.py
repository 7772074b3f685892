"""Rounds the rows of a product up to one of a few counts, for about 2% more arithmetic.

oneDNN builds a kernel for each shape that it meets and keeps hundreds of megabytes of them, so
ever new row counts would make memory grow with the text.
"""

import numpy as np
import tensorflow as tf

# Every count up to 32, then 16 counts to each doubling.
_COUNTS = np.unique(np.arange(32) << np.arange(26)[:, None]).astype(np.int32)


def rounded_up(rows: tf.Tensor) -> tf.Tensor:
    """`rows`, followed by copies of the last one."""
    count = tf.shape(rows)[0]
    rounded = tf.gather(_COUNTS, tf.searchsorted(_COUNTS, [count])[0])
    return tf.gather(rows, tf.minimum(tf.range(rounded), count - 1))
