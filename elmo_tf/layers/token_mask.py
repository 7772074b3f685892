"""Which positions of a batch hold real tokens."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.base import Layer
from elmo_tf.layers.keras_workarounds import as_text
from elmo_tf.text.graph_tokenizers import split_in_graph
from elmo_tf.text.spelling import END_ID, START_ID
from elmo_tf.text.tokenizers import Tokenizer


@keras.saving.register_keras_serializable(package="elmo_tf")
class TokenMask(Layer):
    """Gives `[B, T]` booleans for tokens or character ids; with a `tokenizer`, for sentences.

    In TF Hub's `{"tokens": ..., "sequence_len": ...}`, the lengths alone tell what is padding.
    It is a layer because a functional model stores the making of a mask as part of its graph.
    """

    def __init__(self, tokenizer: Tokenizer | None = None, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.tokenizer = tokenizer
        self.supports_jit = False
        self.supports_masking = True
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:
        lengths = inputs.get("sequence_len") if isinstance(inputs, Mapping) else None
        inputs = tokens_in(inputs)
        if self.tokenizer:
            inputs = split_in_graph(tf.reshape(inputs, [-1]), self.tokenizer)
        if isinstance(inputs, tf.RaggedTensor):
            inputs = inputs.to_tensor()
        self._check(inputs)
        if lengths is not None:
            rows, width = tf.shape(inputs)[0], tf.shape(inputs)[1]
            return tf.sequence_mask(tf.reshape(tf.cast(lengths, tf.int32), [rows]), width)
        if inputs.dtype == tf.string:
            return inputs != ""

        # bilm-tf's Batcher wraps each sentence in <S> and </S>; AllenNLP's batch_to_ids does not.
        real = inputs[:, :, 0] > 0
        first = real & (tf.cumsum(tf.cast(real, tf.int32), axis=1) == 1)
        last = real & (tf.cumsum(tf.cast(real, tf.int32), axis=1, reverse=True) == 1)
        opens = tf.reduce_any(first & (inputs[:, :, 1] == START_ID), axis=1, keepdims=True)
        closes = tf.reduce_any(last & (inputs[:, :, 1] == END_ID), axis=1, keepdims=True)
        return real & ~(opens & closes & (first | last))

    def _check(self, inputs: Any) -> None:
        if len(inputs.shape) != (2 if inputs.dtype == "string" else 3):
            raise InputError(
                "Expected string tokens [batch, tokens] or character ids [batch, tokens, "
                f"characters], not {tf.as_dtype(inputs.dtype).name} of shape {inputs.shape}. "
                "For text, use keras.Input(shape=(), dtype='string') with the Elmo layer."
            )

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        inputs = tokens_in(inputs)
        if self.tokenizer:
            return keras.KerasTensor((inputs.shape[0], None), "bool")
        self._check(inputs)
        return keras.KerasTensor(inputs.shape[:2], "bool")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tokenizer": self.tokenizer}


def tokens_in(inputs: Any) -> Any:
    """The tokens of TF Hub's dict. Any other input is its own tokens."""
    if not isinstance(inputs, Mapping):
        return as_text(inputs) if len(inputs.shape) < 3 else inputs  # Ids may come as floats.
    if set(inputs) != {"tokens", "sequence_len"}:
        raise InputError(f"A dict needs the keys 'tokens' and 'sequence_len', not {list(inputs)}.")
    tokens, lengths = (tf.TensorShape(inputs[key].shape) for key in ("tokens", "sequence_len"))
    if not (tokens.is_compatible_with([None, None]) and lengths[:1].is_compatible_with(tokens[:1])):
        raise InputError(
            "Expected tokens [batch, tokens] and sequence_len [batch], not the shapes "
            f"{tokens} and {lengths}."
        )
    return as_text(inputs["tokens"])


def dict_of_tensors(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """TF Hub's dict may hold lists and arrays, which Keras would refuse."""
    tensors = {k: as_tensor(v, tf.string if k == "tokens" else tf.int32) for k, v in inputs.items()}
    tokens_in(tensors)  # It checks them.
    return tensors


def as_tensor(value: Any, dtype: tf.DType) -> Any:
    if isinstance(value, keras.KerasTensor):
        return value
    if tf.is_tensor(value):
        return as_text(value) if dtype == tf.string else tf.cast(value, dtype)
    try:
        array = np.asarray(value, object if dtype == tf.string else np.int32)
        return tf.convert_to_tensor(array.tolist(), dtype)
    except (TypeError, ValueError):
        raise InputError(
            f"Expected {dtype.name} values in rows of one length, not {value!r:.60}."
        ) from None
