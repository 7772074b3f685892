"""A token encoder that looks whole words up, as bilm-tf does for options without `char_cnn`."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.token_encoder import TokenEncoder
from elmo_tf.text.vocabulary import SPECIAL_WORDS, UNKNOWN


@keras.saving.register_keras_serializable(package="elmo_tf")
class WordTable(TokenEncoder):
    """Maps strings `[...]`, or their places among `words`, to vectors `[..., projection_dim]`.

    `words` are distinct, and include `<S>`, `</S>` and `<UNK>`, which stands for all others.
    """

    def __init__(self, words: Sequence[str], projection_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.projection_dim = projection_dim
        words = list(words)
        distinct = {word for word in words if isinstance(word, str)}
        if len(distinct) < len(words) or not distinct.issuperset(SPECIAL_WORDS):
            raise InputError(
                f"A word table needs distinct words, with {', '.join(SPECIAL_WORDS)} among them."
            )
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


class WordIds:
    """Maps `[N]` strings to `[N]` ids. A word that is not listed gets that of `unknown`.

    It searches sorted hashes. Those are constants, which travel with any graph that uses them,
    whereas a lookup table is a resource that each export would have to track and initialise.
    """

    def __init__(self, words: Sequence[str], unknown: str = UNKNOWN) -> None:
        self.words = list(words)
        self._unknown = self.words.index(unknown)
        with tf.init_scope():  # Outside any graph that is being traced.
            hashes = _hashes(tf.constant(self.words))
            self._ids = tf.constant(np.argsort(hashes), tf.int32)
            self._hashes = tf.gather(hashes, self._ids)

    def __call__(self, tokens: tf.Tensor) -> tf.Tensor:
        hashes = _hashes(tokens)
        places = tf.minimum(tf.searchsorted(self._hashes, hashes), len(self.words) - 1)
        is_listed = tf.gather(self._hashes, places) == hashes
        return tf.where(is_listed, tf.gather(self._ids, places), self._unknown)


def _hashes(words: tf.Tensor) -> tf.Tensor:
    """The same on every platform. With 63 bits, two words as good as never share one."""
    return tf.strings.to_hash_bucket_fast(words, 2**63 - 1)
