"""Layer normalisation (Ba et al. 2016) that is always computed in float32."""

from typing import Any

import keras
import tensorflow as tf


class LayerNorm(keras.layers.Layer):
    """Gives each vector a mean of 0 and a variance of 1, then a learned gain and bias."""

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
