"""The highway layer (Srivastava et al. 2015)."""

from typing import Any

import keras
import tensorflow as tf

from elmo_tf.layers.sublayers import inherited


@keras.saving.register_keras_serializable(package="elmo_tf")
class Highway(keras.layers.Layer):
    """Lets a gate choose, for each feature, between the input and a transform of it.

        g = sigmoid(x W_carry + b_carry)
        y = g * relu(x W_transform + b_transform) + (1 - g) * x

    The gate's bias starts at -2, so that a new layer mostly passes its input on.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def build(self, input_shape: tuple[int, ...]) -> None:
        width = input_shape[-1]
        self.carry = keras.layers.Dense(
            width,
            activation="sigmoid",
            kernel_initializer="lecun_normal",
            bias_initializer=keras.initializers.Constant(-2.0),
            name="carry",
            **inherited(self),
        )
        self.transform = keras.layers.Dense(
            width,
            activation="relu",
            kernel_initializer="lecun_normal",
            name="transform",
            **inherited(self),
        )
        self.carry.build(input_shape)
        self.transform.build(input_shape)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        gate = self.carry(inputs)
        return gate * self.transform(inputs) + (1 - gate) * inputs

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape
