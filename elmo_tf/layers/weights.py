"""How the layers handle their weights under Keras's precision policies."""

from typing import Any

import keras
import tensorflow as tf


def read_as(weight: Any, dtype: str) -> Any:
    """A weight's value in `dtype`. A matrix that the engine has put in its place is kept."""
    is_variable = isinstance(weight, keras.Variable)
    return tf.cast(tf.convert_to_tensor(weight), dtype) if is_variable else weight


def affine(
    inputs: tf.Tensor, kernel: keras.Variable, bias: keras.Variable, dtype: str
) -> tf.Tensor:
    """`inputs @ kernel + bias`."""
    return tf.nn.bias_add(tf.cast(inputs, dtype) @ read_as(kernel, dtype), read_as(bias, dtype))


def inherited(parent: keras.layers.Layer) -> dict[str, Any]:
    """The arguments that a layer hands to those inside it. Keras passes on neither by itself."""
    return {"dtype": parent.dtype_policy, "trainable": parent.trainable}


def freeze_with(parent: keras.layers.Layer, *parts: keras.layers.Layer) -> None:
    """Keras's `trainable=False` does not reach the layers that a layer is given."""
    if not parent.trainable:
        for part in parts:
            part.trainable = False
