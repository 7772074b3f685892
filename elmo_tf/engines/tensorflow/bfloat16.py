"""bfloat16 on TensorFlow, on processors that have no instructions for it."""

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.bilm import BiLM
from elmo_tf.layers import Highway, ProjectedLSTM
from elmo_tf.layers.variants.transformer_block import TransformerBlock
from elmo_tf.loaders.keras_weights import layers_within

_KERNELS = {
    Highway: ("carry_kernel", "transform_kernel"),
    ProjectedLSTM: ("kernel", "recurrent_kernel", "projection"),
    TransformerBlock: ("kernels",),
}


def round_products(bilm: BiLM) -> None:
    """Puts other matrices in the places of the large kernels, where TensorFlow's will not do.

    Only for a biLM that runs here: they have no gradient, and cannot be exported.
    """
    if _bfloat16_products_truncate():
        for layer in layers_within(bilm):
            for name in _KERNELS.get(type(layer), ()):
                if (kernels := getattr(layer, name)) is not None:
                    setattr(layer, name, keras.tree.map_structure(_RoundedMatrix, kernels))


def _bfloat16_products_truncate() -> bool:
    """Without instructions for bfloat16, TensorFlow cuts each product towards zero."""
    row, column = tf.cast([[1.0, 0.007]] * 2, "bfloat16"), tf.ones([2, 2], "bfloat16")
    return float((row @ column)[0, 0]) == 1.0  # The nearest bfloat16 is 1.0078.


class _RoundedMatrix:
    """A bfloat16 kernel whose products round to the nearest value, so errors do not add up."""

    def __init__(self, kernel: keras.Variable) -> None:
        self._kernel = tf.Variable(kernel.numpy().astype(np.float32), trainable=False)

    def __rmatmul__(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.cast(inputs, tf.float32) @ self._kernel, tf.bfloat16)
