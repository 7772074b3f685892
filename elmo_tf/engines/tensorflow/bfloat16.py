"""bfloat16 on TensorFlow, on processors that have no instructions for it."""

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.bilm import BiLM
from elmo_tf.layers import CharCNN, CharLSTM, EncoderPair, LSTMStack, ManyLangsCNN, TransformerStack


def round_products(bilm: BiLM) -> None:
    """Puts other matrices in the places of the large kernels, where TensorFlow's will not do.

    Only for a biLM that runs here: they have no gradient, and cannot be exported.
    """
    if _bfloat16_products_truncate():
        for part in (bilm.token_encoder, *bilm.stacks):
            _replace_kernels(part)


def _replace_kernels(part: keras.layers.Layer) -> None:
    if isinstance(part, EncoderPair):
        _replace_kernels(part.forward_encoder)
        _replace_kernels(part.backward_encoder)
    if isinstance(part, ManyLangsCNN):
        _replace_kernels(part.cnn)
    for highway in part.highways if isinstance(part, CharCNN | CharLSTM) else []:
        highway.carry_kernel = _RoundedMatrix(highway.carry_kernel)
        highway.transform_kernel = _RoundedMatrix(highway.transform_kernel)
    for lstm in part.lstms if isinstance(part, LSTMStack | CharLSTM) else []:
        lstm.kernel, lstm.recurrent_kernel = (
            _RoundedMatrix(lstm.kernel),
            _RoundedMatrix(lstm.recurrent_kernel),
        )
        lstm.projection = None if lstm.projection is None else _RoundedMatrix(lstm.projection)
    for block in part.blocks if isinstance(part, TransformerStack) else []:
        block.kernels = {name: _RoundedMatrix(kernel) for name, kernel in block.kernels.items()}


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
