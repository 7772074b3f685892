"""Runs the biLM on batches of Python tokens, through graphs that are traced once."""

import functools
import warnings
from typing import Any

import tensorflow as tf

from elmo_tf.bilm import Activations, BiLM, BiLMState
from elmo_tf.errors import ElmoWarning


class BatchReader:
    def __init__(self, bilm: BiLM) -> None:
        self._bilm = bilm
        self._warned_of_long_token = False
        self._graph = functools.cache(self._trace)

    def __call__(
        self, batch: list[list[str]], state: BiLMState | None = None, read_ends: bool = False
    ) -> tuple[list[tf.Tensor], Activations]:
        """Returns each layer's `[all tokens, dim]`, and the activations that they come from."""
        tokens = [token.encode() for sentence in batch for token in sentence]
        self._warn_of_cut_tokens(tokens)
        lengths = tf.constant([len(sentence) for sentence in batch], tf.int64)
        graph = self._graph(state is not None, read_ends)
        return graph(tf.constant(tokens, tf.string), lengths, state)

    def start_state(self, rows: int) -> BiLMState:
        forward, backward = self._bilm.stacks
        return forward.start_state(rows), backward.start_state(rows)

    def _trace(self, with_state: bool, read_ends: bool) -> Any:
        def read(tokens: tf.Tensor, lengths: tf.Tensor, state: BiLMState | None) -> tuple:
            sentences = tf.RaggedTensor.from_row_lengths(tokens, lengths, validate=False)
            activations = self._bilm.read(sentences, state, read_ends)
            return activations.layers(read_ends), activations

        state = self.start_state(1) if with_state else ()
        return tf.function(read, autograph=False).get_concrete_function(
            tf.TensorSpec([None], tf.string),
            tf.TensorSpec([None], tf.int64),
            tf.nest.map_structure(lambda part: tf.TensorSpec([None, part.shape[1]]), state) or None,
        )

    def _warn_of_cut_tokens(self, tokens: list[bytes]) -> None:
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
