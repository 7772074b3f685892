"""Section 3.4 of the paper: the highway layer (Srivastava et al. 2015)."""

from typing import Any

import keras
import tensorflow as tf

from elmo_tf.layers.base import Layer
from elmo_tf.layers.weights import affine


@keras.saving.register_keras_serializable(package="elmo_tf")
class Highway(Layer):
    """Lets a gate choose, for each feature, between the input and a transform of it.

        g = sigmoid(x W_carry + b_carry)
        y = g * relu(x W_transform + b_transform) + (1 - g) * x

    `carry` is bilm-tf's name for the gate. Its bias starts at -2, so that a new layer mostly
    passes its input on.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        width = input_shape[-1]
        self.carry_kernel = self.add_weight((width, width), "lecun_normal", name="carry_kernel")
        self.carry_bias = self.add_weight(
            (width,), keras.initializers.Constant(-2.0), name="carry_bias"
        )
        self.transform_kernel = self.add_weight(
            (width, width), "lecun_normal", name="transform_kernel"
        )
        self.transform_bias = self.add_weight((width,), "zeros", name="transform_bias")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        gate = tf.sigmoid(affine(inputs, self.carry_kernel, self.carry_bias, self.compute_dtype))
        transformed = affine(inputs, self.transform_kernel, self.transform_bias, self.compute_dtype)
        return gate * tf.nn.relu(transformed) + (1 - gate) * inputs

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape
