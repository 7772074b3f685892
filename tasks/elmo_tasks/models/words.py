"""How every task represents its words, and where it adds ELMo: section 3.3 of the paper."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

import elmo_tf
from elmo_tasks.models.layers import IMPOSSIBLE, BiLSTM
from elmo_tasks.settings import Lexicon, Settings
from elmo_tf import kernels

MAX_LEARNED_WORDS = 100_000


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


def lookup_table(words: list[str]) -> tf.lookup.StaticHashTable:
    """Numbers the words from 1. Any other gets 0."""
    keys = tf.constant(["", *words])
    initialiser = tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(keys), dtype=tf.int64))
    return tf.lookup.StaticHashTable(initialiser, 0)


class Text(NamedTuple):
    tokens: tf.Tensor  # [B, T] strings, padded with "" at the end
    layers: tuple[tf.Tensor, ...] = ()  # The biLM's, each [B, T, dim], if they were cached.


class Encoded(NamedTuple):
    states: tf.Tensor  # [B, T, features]
    mask: tf.Tensor  # [B, T]


def elmo_for(settings: Settings, bilm: elmo_tf.BiLM | None) -> elmo_tf.Elmo | None:
    """One frozen biLM, with a mix for each place where ELMo joins."""
    if bilm is None:
        return None
    is_top = settings.elmo == "top"
    elmo = elmo_tf.Elmo(
        bilm,
        num_outputs=len(settings.elmo_places),
        l2=0.0 if is_top else settings.l2,
        layer_norm=settings.layer_norm,
    )
    elmo.build((None, None))  # It is given tokens, even where a batch has only one in a row.
    for mix in elmo.mixes:
        scalars = np.zeros(elmo.bilm.num_layers)
        if is_top:  # All the weight is on the top layer, and only gamma is learned.
            scalars[:-1], mix.scalars.trainable = IMPOSSIBLE, False
        mix.set_weights([scalars, np.array(1.0)])
    return elmo


class WordEncoder(keras.layers.Layer):
    """The lowest layers of every task's model.

    x_k = [learned vector; spelling; pretrained vector]
    h_k = BiLSTM([x_k; ELMo_k])         with ELMo at the input
    [h_k; ELMo_k]                       with ELMo at the output, from a mix of its own
    """

    def __init__(
        self, settings: Settings, lexicon: Lexicon, elmo: elmo_tf.Elmo | None, drops_output: bool
    ) -> None:
        super().__init__()
        self.drops_output, self.embedding_scale = drops_output, settings.embedding_scale
        self.elmo, self.elmo_places = elmo, settings.elmo_places
        self.learned_ids = lookup_table(lexicon.learned_words)
        self.learned = keras.layers.Embedding(
            len(lexicon.learned_words) + 1, settings.embedding_dim
        )
        # Hiding whole words teaches the model to use spelling and context.
        self.word_dropout = keras.layers.Dropout(settings.dropout, noise_shape=(None, 1))
        self.pretrained_ids = lookup_table(lexicon.pretrained_words)
        self.pretrained = self.add_weight(
            (len(lexicon.pretrained_words) + 1, max(1, lexicon.pretrained_dim)),
            "zeros",
            trainable=False,
            name="pretrained",
        )
        self.character_ids = elmo_tf.layers.CharacterIds()
        size = settings.embedding_dim
        self.spelling = elmo_tf.layers.CharCNN([(3, size)], size, activation="tanh", num_highway=0)
        self.lstm = BiLSTM(settings.units, settings.dropout)
        self.dropout = keras.layers.Dropout(settings.dropout, noise_shape=(None, 1, None))
        self.built = True

    def call(self, text: Text, training: bool = False) -> Encoded:
        mask = text.tokens != ""
        elmo = dict(zip(self.elmo_places, self._mixes(text, mask), strict=True))
        inputs = self._without_context(text.tokens, training)
        if "input" in elmo:
            inputs = tf.concat([inputs, elmo["input"]], axis=-1)
        states = self.lstm(inputs, mask=mask, training=training)
        if "output" in elmo:
            joined = self.dropout(elmo["output"], training=training and self.drops_output)
            states = tf.concat([states, joined], axis=-1)
        return Encoded(states, mask)

    def _mixes(self, text: Text, mask: tf.Tensor) -> list[tf.Tensor]:
        if self.elmo is None:
            return []
        if not text.layers:
            return tf.nest.flatten(self.elmo(text.tokens))
        layers = [tf.ensure_shape(layer, [None, None, self.elmo.bilm.dim]) for layer in text.layers]
        return [mix(layers, mask=mask) for mix in self.elmo.mixes]

    def _without_context(self, tokens: tf.Tensor, training: bool) -> tf.Tensor:
        words, word_of_token = tf.unique(tf.reshape(tokens, [-1]))
        spellings = tf.reshape(self.character_ids(words), [-1, self.spelling.max_characters])
        learned = self.embedding_scale * self.learned(self.learned_ids[lower(words)])
        if not self.spelling.built:
            self.spelling.build()
        parts = [
            self.word_dropout(learned, training=training),
            kernels.encode(self.spelling, spellings),
        ]
        if self.pretrained.shape[0] > 1:
            as_written = self.pretrained_ids[words]
            rows = tf.where(as_written > 0, as_written, self.pretrained_ids[lower(words)])
            parts.append(tf.gather(self.pretrained.value, rows))
        return tf.gather(tf.concat(parts, axis=-1), tf.reshape(word_of_token, tf.shape(tokens)))

    def layer_weights(self) -> dict[str, list[float]]:
        """The share of each layer in the mix at each place."""
        mixes = self.elmo.mixes if self.elmo else []
        shares = [tf.nn.softmax(mix.scalars).numpy().tolist() for mix in mixes]
        return dict(zip(self.elmo_places, shares, strict=True))
