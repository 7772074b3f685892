"""Tokens to their places in a list of words."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.characters import SENTENCE_END, SENTENCE_START

UNKNOWN = "<UNK>"
SPECIAL_WORDS = SENTENCE_START, SENTENCE_END, UNKNOWN


class WordIds:
    """Maps `[N]` strings to `[N]` ids. A word that is not listed gets that of `<UNK>`.

    It searches sorted hashes. Those are constants, which travel with any graph that uses them,
    whereas a lookup table is a resource that each export would have to track and initialise.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        distinct = {word for word in self.words if isinstance(word, str)}
        if len(distinct) < len(self.words) or not distinct.issuperset(SPECIAL_WORDS):
            raise InputError(
                f"A word table needs distinct words, with {', '.join(SPECIAL_WORDS)} among them."
            )
        self._unknown = self.words.index(UNKNOWN)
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
