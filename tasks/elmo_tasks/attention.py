"""Attention and pooling that padding cannot reach."""

import tensorflow as tf

IMPOSSIBLE = -1e9  # As a log-score. Infinity would give NaN in a row with nothing possible.


def masked(scores: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    return tf.where(mask, scores, IMPOSSIBLE)


def attend(scores: tf.Tensor, values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Means of `[B, T, dim]` values, weighted by the softmax of `[B, queries, T]` scores."""
    real = mask[:, None, :]
    return tf.where(real, tf.nn.softmax(masked(scores, real)), 0.0) @ values


def compared(own: tf.Tensor, attended: tf.Tensor) -> list[tf.Tensor]:
    return [own, own - attended, own * attended]


def max_pooled(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    largest = tf.reduce_max(masked(values, mask[:, :, None]), axis=1)
    return tf.where(tf.reduce_any(mask, axis=1, keepdims=True), largest, 0.0)


def mean_pooled(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    return attend(tf.zeros_like(mask, tf.float32)[:, None], values, mask)[:, 0]
