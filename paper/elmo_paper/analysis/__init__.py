"""What a biLM has learned, and the methods that came before it."""

from typing import Any

import elmo_tf
from elmo_tf.formats.handles import Handle
from elmo_tf.formats.word_vectors import holds_word_vectors, read_word_vectors
from elmo_tf.text.sentence_encoder import SentenceEncoder

__all__ = ["open_encoder"]


def open_encoder(handle: Handle | None = None, **files: Any) -> SentenceEncoder:
    """A file of word vectors, or any model that `elmo_tf.load` opens."""
    if handle is not None and holds_word_vectors(handle):
        return read_word_vectors(handle)
    return elmo_tf.load(handle, **files)
