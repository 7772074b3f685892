"""Runs the biLM on batches of Python tokens, through graphs that are traced once."""

import functools
import warnings
from typing import Any

import tensorflow as tf

from elmo_tf.bilm import Activations, BiLM, BiLMState
from elmo_tf.engine.word_cache import WordCache
from elmo_tf.errors import ElmoWarning
from elmo_tf.layers.characters import SENTENCE_END, SENTENCE_START


class BatchReader:
    def __init__(self, bilm: BiLM) -> None:
        self._bilm = bilm
        self._warned_of_long_token = False
        self._graph = functools.cache(self._trace)
        # A concrete function, or TensorFlow would warn of retracing once several models have run.
        encode = tf.function(
            lambda words: bilm._encode(bilm._ids(words)), autograph=False
        ).get_concrete_function(tf.TensorSpec([None], tf.string))
        self.word_cache = WordCache(lambda words: encode(tf.constant(words)).numpy())

    def __call__(
        self, batch: list[list[str]], state: BiLMState | None = None, read_ends: bool = False
    ) -> tuple[list[tf.Tensor], Activations]:
        """Returns each layer's `[all tokens, dim]`, and the activations that they come from."""
        rows = {SENTENCE_START: 0, SENTENCE_END: 1}
        tokens = [rows.setdefault(token, len(rows)) for sentence in batch for token in sentence]
        words = [word.encode() for word in rows]
        self._warn_of_cut_tokens(words[2:])
        word_vectors = tf.constant(self.word_cache.vectors(words))
        lengths = tf.constant([len(sentence) for sentence in batch], tf.int64)
        graph = self._graph(state is not None, read_ends)
        return graph(word_vectors, tf.constant(tokens, tf.int32), lengths, state)

    def start_state(self, rows: int) -> BiLMState:
        forward, backward = self._bilm.stacks
        return forward.start_state(rows), backward.start_state(rows)

    def _trace(self, with_state: bool, read_ends: bool) -> Any:
        def read(
            word_vectors: tf.Tensor, tokens: tf.Tensor, lengths: tf.Tensor, state: BiLMState | None
        ) -> tuple:
            sentences = tf.RaggedTensor.from_row_lengths(tokens, lengths, validate=False)
            activations = self._bilm._read_encoded(word_vectors, sentences, state, read_ends)
            return activations.layers(read_ends), activations

        state = self.start_state(1) if with_state else ()
        return tf.function(read, autograph=False).get_concrete_function(
            tf.TensorSpec([None, self._bilm.token_encoder.projection_dim]),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None], tf.int64),
            tf.nest.map_structure(lambda part: tf.TensorSpec([None, part.shape[1]]), state) or None,
        )

    def _warn_of_cut_tokens(self, tokens: list[bytes]) -> None:
        if self._bilm.token_encoder.max_characters is None:
            return
        room = self._bilm.token_encoder.max_characters - 2
        longest = max(tokens, key=len, default=b"")
        if len(longest) > room and not self._warned_of_long_token:
            self._warned_of_long_token = True
            warnings.warn(
                f"A token of {len(longest)} bytes ({longest.decode()[:20]!r}...) was cut short to "
                f"this model's {room}. For proteins or text without spaces, choose the tokenizer "
                "'characters'.",
                ElmoWarning,
                stacklevel=2,
            )
