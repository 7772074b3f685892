"""A token encoder that looks whole words up, as bilm-tf does for options without `char_cnn`."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from elmo_tf.layers.token_encoder import TokenEncoder
from elmo_tf.variants.word_ids import WordIds


@keras.saving.register_keras_serializable(package="elmo_tf")
class WordTable(TokenEncoder):
    """Maps strings `[...]`, or their places among `words`, to vectors `[..., projection_dim]`.

    `words` are distinct, and include `<S>`, `</S>` and `<UNK>`, which stands for all others.
    """

    def __init__(self, words: Sequence[str], projection_dim: int, **kwargs: Any) -> None:
        kwargs.setdefault("autocast", False)  # It would round ids that come as floats.
        super().__init__(**kwargs)
        self.projection_dim = projection_dim
        self.supports_jit = False  # XLA has no strings.
        self._word_ids = WordIds(words)

    @property
    def words(self) -> list[str]:
        return self._word_ids.words

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        self.embeddings = self.add_weight(
            (len(self.words), self.projection_dim),
            keras.initializers.RandomNormal(stddev=self.projection_dim**-0.5),
            autocast=False,
            name="embeddings",
        )

    def ids(self, words: tf.Tensor) -> tf.Tensor:
        return self._word_ids(words)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        if tokens.dtype == tf.string:
            tokens = tf.reshape(self.ids(tf.reshape(tokens, [-1])), tf.shape(tokens))
        # Rows first and the cast after, so that the gradient stays sparse.
        rows = tf.gather(self.embeddings.value, tf.cast(tokens, tf.int32))
        return tf.cast(rows, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "words": self.words, "projection_dim": self.projection_dim}
