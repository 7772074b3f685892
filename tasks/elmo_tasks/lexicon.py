"""The words that a task's model has vectors for."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import tensorflow as tf
from pydantic import Field

from elmo_tf.config import Section

MAX_LEARNED_WORDS = 100_000


class Lexicon(Section):
    labels: list[str]
    learned_words: list[str]  # In lower case.
    pretrained_words: list[str]
    pretrained_dim: Annotated[int, Field(ge=0, le=65_536)]


def lower(tokens: tf.Tensor) -> tf.Tensor:
    """Python's `lower` differs for some letters, and an exported graph has only this one."""
    return tf.strings.lower(tokens, encoding="utf-8")


def repeated_words(rows: Iterable[Iterable[str]]) -> list[str]:
    """Words that come only once are left out, so that the unknown word's vector is trained."""
    written = Counter(token for row in rows for token in row)
    counts: Counter[str] = Counter()
    lowered = lower(tf.constant(list(written), tf.string)).numpy()
    for word, count in zip(lowered, written.values(), strict=True):
        counts[word.decode()] += count
    return [word for word, count in counts.most_common(MAX_LEARNED_WORDS) if count > 1]


def numbered(words: list[str]) -> tf.lookup.StaticHashTable:
    """Numbers the words from 1. Any other gets 0."""
    keys = tf.constant(["", *words])
    initialiser = tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(keys), dtype=tf.int64))
    return tf.lookup.StaticHashTable(initialiser, 0)
