"""Section 3.4 of the paper: the input is purely characters, here the bytes of UTF-8."""

from typing import Any

import keras
import tensorflow as tf

from elmo_tf.layers.base import Layer
from elmo_tf.layers.keras_workarounds import as_text
from elmo_tf.text.spelling import END_ID, FILL_ID, START_ID, WORD_END_ID, WORD_START_ID
from elmo_tf.text.vocabulary import SENTENCE_END, SENTENCE_START


def character_ids(words: tf.Tensor, max_characters: int) -> tf.Tensor:
    """Spells `[N]` strings as `[N, max_characters]` ids: word start, bytes, word end, fill."""
    room = max_characters - 2
    is_start, is_end = words == SENTENCE_START, words == SENTENCE_END
    is_marker = is_start | is_end

    # The cut counts bytes and may fall inside a character, as in the original.
    body = tf.cast(tf.io.decode_raw(words, tf.uint8, fixed_length=room), tf.int32) + 1
    body = tf.where(is_marker[:, None], tf.where(is_start, START_ID, END_ID)[:, None], body)
    length = tf.where(is_marker, 1, tf.minimum(tf.strings.length(words), room))[:, None]

    position = tf.range(max_characters)
    ids = tf.pad(body, [[0, 0], [1, 1]], constant_values=WORD_START_ID)
    ids = tf.where(position == length + 1, WORD_END_ID, ids)
    return tf.where(position > length + 1, FILL_ID, ids)


def spelling_lengths(words: tf.Tensor, fill_id: int) -> tf.Tensor:
    """How many of each word's ids come before its fill."""
    is_spelling = (words != fill_id) & (words != 0)
    return tf.reduce_max(tf.where(is_spelling, tf.range(words.shape[1]) + 1, 0), axis=1)


@keras.saving.register_keras_serializable(package="elmo_tf")
class CharacterIds(Layer):
    """Turns string tokens `[...]` into ids `[..., max_characters]`; the token `""` into zeros."""

    def __init__(self, max_characters: int = 50, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_characters = max_characters
        self.supports_jit = False  # XLA has no strings.

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        if isinstance(tokens, tf.RaggedTensor):
            tokens = tokens.to_tensor()
        words = tf.reshape(as_text(tokens), [-1])
        ids = tf.where(words[:, None] == "", 0, character_ids(words, self.max_characters))
        return tf.reshape(ids, tf.concat([tf.shape(tokens), [self.max_characters]], axis=0))

    def dtype_of_input(self, shape: tuple[int | None, ...]) -> str:
        return "string"

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*input_shape, self.max_characters)

    def compute_output_spec(self, tokens: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(tokens.shape), dtype="int32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "max_characters": self.max_characters}
