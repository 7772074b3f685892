"""What the task models are built from: a BiLSTM, and attention and pooling that ignore padding."""

from typing import Any

import keras
import tensorflow as tf

IMPOSSIBLE = -1e9  # As a log-score. Infinity would give NaN in a row with nothing possible.


class BiLSTM(keras.layers.Layer):
    """Maps `[B, T, features]` to `[B, T, 2 * units]`, with zeros past each row's end.

    It runs on TensorFlow's fused op, which trains about 1.5 times as fast on a CPU as Keras's LSTM.
    Dropout hides the same inputs at every step (Gal and Ghahramani 2016).
    """

    def __init__(self, units: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.dropout = keras.layers.Dropout(dropout, noise_shape=(None, 1, None))

    def build(self, inputs_shape: tuple[Any, ...]) -> None:
        shape = inputs_shape[-1] + self.units, 4 * self.units
        self.kernels = [self.add_weight(shape, name="kernel") for _ in range(2)]
        self.biases = [self.add_weight(shape[1:], "zeros", name="bias") for _ in range(2)]

    def call(self, inputs: tf.Tensor, mask: tf.Tensor, training: bool = False) -> tf.Tensor:
        lengths = tf.math.count_nonzero(mask, axis=1)

        def reverse(steps: tf.Tensor) -> tf.Tensor:
            """Padding stays at the end, where it can reach no token's state."""
            return tf.reverse_sequence(steps, lengths, seq_axis=0, batch_axis=1)

        steps = tf.transpose(self.dropout(inputs, training=training), [1, 0, 2])
        outputs = tf.concat([self._run(0, steps), reverse(self._run(1, reverse(steps)))], axis=-1)
        return tf.transpose(outputs, [1, 0, 2]) * tf.cast(mask, tf.float32)[:, :, None]

    def compute_mask(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> None:
        """The models pass masks by hand, so that no layer can lose one unnoticed."""

    def _run(self, direction: int, steps: tf.Tensor) -> tf.Tensor:
        start, no_peephole = tf.zeros([tf.shape(steps)[1], self.units]), tf.zeros([self.units])
        # Not BlockLSTMV2: its gates are in another order, but it is given this op's gradient.
        return tf.raw_ops.BlockLSTM(
            seq_len_max=tf.shape(steps, tf.int64)[0],
            x=steps,
            cs_prev=start,
            h_prev=start,
            w=self.kernels[direction].value,
            b=self.biases[direction].value,
            forget_bias=1.0,
            cell_clip=-1.0,  # None, as the gradient would ignore it.
            wci=no_peephole,
            wcf=no_peephole,
            wco=no_peephole,
        ).h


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
