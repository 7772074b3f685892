"""What a biLM has learned, and the methods that came before it."""

import collections
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from elmo_tf.embedder import open_embedder
from elmo_tf.errors import InputError, check_count, refuse_unused
from elmo_tf.files.paths import Handle
from elmo_tf.loaders.word_vectors import holds_word_vectors, read_word_vectors
from elmo_tf.text.sentence_encoder import SentenceEncoder
from elmo_tf.text.tokenizers import checked_tokenizer

__all__ = ["open_encoder"]


AnyEncoder = SentenceEncoder | Handle | None


def open_encoder(
    handle: AnyEncoder = None,
    vectors_encoding: str = "utf-8",
    tokenizer: str | None = None,
    **loading: Any,
) -> SentenceEncoder:
    """A file of word vectors, or any model that `elmo_tf.load` opens or returns."""
    if isinstance(handle, SentenceEncoder):
        return handle
    if handle is not None and holds_word_vectors(handle):
        refuse_unused(loading, "with a file of word vectors")
        vectors = read_word_vectors(handle, encoding=vectors_encoding)
        vectors.tokenizer = checked_tokenizer(tokenizer or vectors.tokenizer)
        return vectors
    return open_embedder(handle, tokenizer=tokenizer, **loading)


def normalised(vectors: np.ndarray) -> np.ndarray:
    """Scales the last axis to length 1, so that a dot product is a cosine. Zeros stay zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def frequent_words(
    sentences: Iterable[list[str]], min_count: int, max_words: int
) -> dict[str, int]:
    """Words and their counts, from the most frequent down."""
    check_count("min_count", min_count)
    check_count("max_words", max_words)
    counts = collections.Counter(itertools.chain.from_iterable(sentences))
    kept = {word: count for word, count in counts.most_common(max_words) if count >= min_count}
    if not kept:
        remedy = "Give more text, or lower --min-count." if counts else "The text is empty."
        raise InputError(f"No word has a count of {min_count} or more. {remedy}")
    return kept
