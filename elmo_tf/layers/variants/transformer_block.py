"""One layer of a causal transformer, whose attention reaches back a fixed number of tokens.

Shapes: T steps, B rows, P the size of a vector, W the window, H heads of size D.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.layers.stack import Dropout
from elmo_tf.layers.weights import affine, inherited


class LayerNorm(keras.layers.Layer):
    """Layer normalisation (Ba et al. 2016), always computed in float32."""

    def __init__(self, first_gain: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.first_gain = first_gain

    def build(self, input_shape: tuple[Any, ...]) -> None:
        start = keras.initializers.Constant(self.first_gain)
        self.gain = self.add_weight(input_shape[-1:], start, name="gain")
        self.bias = self.add_weight(input_shape[-1:], "zeros", name="bias")

    def normalise(self, x: tf.Tensor) -> tf.Tensor:
        x -= tf.reduce_mean(x, axis=-1, keepdims=True)
        x *= tf.math.rsqrt(tf.reduce_mean(x * x, axis=-1, keepdims=True) + 1e-5)
        return x * tf.cast(self.gain, tf.float32) + tf.cast(self.bias, tf.float32)


class TransformerBlock(keras.layers.Layer):
    """A part of `TransformerStack`, which documents the arguments.

        q, k, v = norm(x) W_qkv + b
        a[t] = sum_d softmax_d(q[t] . k[t - d] / sqrt(D) + distance_bias[d]) v[t - d],  0 <= d < W
        x = x + (a W_attended + b) / sqrt(P)
        x = x + (relu(norm(x) W_widen + b) W_narrow + b) / sqrt(units)

    Each head has its own q, k, v and bias. Only distances count, never positions, so it makes no
    difference where a row is cut, or how long a sentence is. The last two divisions keep Adam from
    growing the additions until they drown the token's vector, here and in a mix of layers.
    """

    def __init__(self, units: int, num_heads: int, window: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.num_heads = num_heads
        self.window = window

    def build(self, input_shape: tuple[Any, ...]) -> None:
        size = input_shape[-1]
        self.attention_norm = LayerNorm(name="attention_norm", **inherited(self))
        self.feed_forward_norm = LayerNorm(name="feed_forward_norm", **inherited(self))
        for norm in (self.attention_norm, self.feed_forward_norm):
            norm.build(input_shape)
        self.kernels, self.biases = {}, {}
        for name, shape in [
            ("qkv", (size, 3 * size)),
            ("attended", (size, size)),
            ("widen", (size, self.units)),
            ("narrow", (self.units, size)),
        ]:
            # What is added to x starts small, so that a new block mostly passes its input on.
            scale = 0.01 if name in ("attended", "narrow") else 1.0
            start = keras.initializers.VarianceScaling(scale)
            self.kernels[name] = self.add_weight(shape, start, name=f"{name}_kernel")
            self.biases[name] = self.add_weight(shape[1:], "zeros", name=f"{name}_bias")
        # Heads start biased towards near tokens, each half as strongly as the one before.
        slopes = -np.outer(np.arange(self.window), 0.5 ** np.arange(self.num_heads))
        self.distance_bias = self.add_weight(
            slopes.shape, lambda _, dtype: tf.constant(slopes, dtype), name="distance_bias"
        )

    def unroll(
        self,
        inputs: tf.Tensor,
        memory: tf.Tensor,
        reach: tf.Tensor,
        dropout: Dropout,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the outputs, `[T, B, P]`, and the new memory.

        Args:
            inputs: `[T, B, P]`.
            memory: `[B, W - 1, 2P]`, the keys and values of the steps before these.
            reach: `[T, B]`, how many earlier steps each one may see.
        """
        shape, size = tf.shape(inputs), inputs.shape[-1]
        x = tf.reshape(inputs, [-1, size])  # [T * B, P]
        qkv = self._affine("qkv", self.attention_norm.normalise(x))
        qkv = tf.reshape(qkv, [shape[0], shape[1], 3 * size])
        queries, keys_values = tf.split(qkv, [size, 2 * size], axis=-1)
        keys_values = tf.concat([tf.transpose(memory, [1, 0, 2]), keys_values], axis=0)
        attended = tf.reshape(self._attend(queries, keys_values, reach), [-1, size])
        x += dropout(self._affine("attended", attended) * size**-0.5)
        hidden = tf.nn.relu(self._affine("widen", self.feed_forward_norm.normalise(x)))
        x += dropout(self._affine("narrow", hidden) * self.units**-0.5)
        new_memory = tf.transpose(keys_values[1 - self.window :], [1, 0, 2])
        return tf.reshape(x, shape), tf.ensure_shape(new_memory, memory.shape)

    def _affine(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        outputs = affine(inputs, self.kernels[name], self.biases[name], self.compute_dtype)
        return tf.cast(outputs, tf.float32)

    def _attend(self, queries: tf.Tensor, keys_values: tf.Tensor, reach: tf.Tensor) -> tf.Tensor:
        """Queries go in N spans of at most W, each with the K keys that it may see.

        The work therefore grows with T, and not with its square.
        """
        steps, rows, size = tf.shape(queries)[0], tf.shape(queries)[1], queries.shape[-1]
        span, earlier = tf.minimum(steps, self.window), self.window - 1
        firsts = tf.range(0, steps, span)[:, None]
        asking = tf.minimum(firsts + tf.range(span), steps - 1)  # [N, Q]
        seen = tf.minimum(firsts + tf.range(earlier + span), earlier + steps - 1)  # [N, K]
        distances = tf.range(span)[:, None] + earlier - tf.range(earlier + span)  # [Q, K]

        def by_head(vectors: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
            heads = tf.reshape(vectors, [-1, rows, self.num_heads, size // self.num_heads])
            return tf.transpose(tf.gather(heads, places), [0, 2, 3, 1, 4])  # [N, B, H, Q or K, D]

        keys, values = (by_head(part, seen) for part in tf.split(keys_values, 2, axis=-1))
        queries = by_head(queries * (size // self.num_heads) ** -0.5, asking)
        bias = tf.transpose(tf.cast(self.distance_bias, tf.float32))  # [H, W]
        logits = tf.matmul(queries, keys, transpose_b=True)  # [N, B, H, Q, K]
        logits += tf.gather(bias, tf.clip_by_value(distances, 0, earlier), axis=1)
        reach = tf.transpose(tf.gather(reach, asking), [0, 2, 1])[:, :, None, :, None]
        logits += tf.where((distances >= 0) & (distances <= reach), 0.0, -1e30)
        attended = tf.transpose(tf.nn.softmax(logits) @ values, [0, 3, 1, 2, 4])
        return tf.reshape(attended, [-1, rows, size])[:steps]
