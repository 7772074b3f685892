"""Runs the biLM on batches of Python tokens, through graphs that are traced once."""

import functools
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from elmo_tf import engine
from elmo_tf.bilm import BiLM, BiLMState, Reading
from elmo_tf.engine.schedule import rounded_up
from elmo_tf.engine.word_cache import WordCache
from elmo_tf.errors import ElmoError, ElmoWarning
from elmo_tf.layers.token_encoder import for_directions, token_ids
from elmo_tf.text.sentences import chunks

# Larger batches find more repeated words. These bound the memory that one takes.
SENTENCES_PER_BATCH, TOKENS_PER_BATCH = 512, 8192
# Without the engine, a batch is padded and every token is encoded.
SENTENCES_PER_PLAIN_BATCH, TOKENS_PER_PLAIN_BATCH = 32, 1024

_first_process: int | None = None


class BatchReader:
    """`BiLM.read`, with a cache of word vectors where the weights and the parts allow one."""

    def __init__(self, bilm: BiLM, weights_are_fixed: bool) -> None:
        self._bilm, encoder = bilm, bilm.token_encoder
        self._warned_of_long_token = False
        self._graph = functools.cache(self._trace)
        self.word_cache: WordCache | None = None
        if weights_are_fixed and engine.knows(encoder, *bilm.stacks):
            encode = _traced(
                lambda words: engine.encode(encoder, rounded_up(token_ids(encoder, words))),
                tf.TensorSpec([None], tf.string),
            )
            self.word_cache = WordCache(
                lambda words: tf.cast(encode(tf.constant(words)), tf.float32).numpy()
            )

    def batches(
        self, sentences: Iterable[list[str]], rows: int | None
    ) -> Iterator[list[list[str]]]:
        """In order, with at most `rows` sentences in each, and few enough tokens."""
        if self.word_cache:
            return chunks(sentences, rows or SENTENCES_PER_BATCH, len, TOKENS_PER_BATCH)
        return chunks(sentences, rows or SENTENCES_PER_PLAIN_BATCH, len, TOKENS_PER_PLAIN_BATCH)

    def __call__(
        self, batch: list[list[str]], state: BiLMState | None = None, read_ends: bool = False
    ) -> Reading:
        rows = {marker: row for row, marker in enumerate(engine.MARKERS)}
        tokens = [rows.setdefault(token, len(rows)) for sentence in batch for token in sentence]
        words = [word.encode() for word in rows]
        self._warn_of_cut_tokens(words[len(engine.MARKERS) :])
        return self._graph(state is not None, read_ends)(
            tf.constant(self.word_cache.vectors(words) if self.word_cache else words),
            tf.constant(tokens, tf.int32),
            tf.constant([len(sentence) for sentence in batch], tf.int64),
            state,
        )

    def _trace(self, with_state: bool, read_ends: bool) -> Any:
        bilm, encoder = self._bilm, self._bilm.token_encoder

        def read(
            words: tf.Tensor, tokens: tf.Tensor, lengths: tf.Tensor, state: BiLMState | None
        ) -> Reading:
            """`tokens` are rows of `words`, which are cached vectors or else strings."""
            sentences = tf.RaggedTensor.from_row_lengths(tokens, lengths, validate=False)
            if not self.word_cache:
                return bilm.read(tf.gather(words, sentences), state, read_ends)
            vectors = for_directions(encoder, words)
            return Reading(*engine.read_encoded(vectors, bilm.stacks, sentences, state, read_ends))

        def any_rows(part: tf.Tensor) -> tf.TensorSpec:
            return tf.TensorSpec([None, *part.shape[1:]], part.dtype)

        return _traced(
            read,
            tf.TensorSpec([None, encoder.projection_dim])
            if self.word_cache
            else tf.TensorSpec([None], tf.string),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None], tf.int64),
            tf.nest.map_structure(any_rows, bilm.start_state(1)) if with_state else None,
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


def is_forked() -> bool:
    """Whether this is a fork of the process that first asked, as it does before any model runs."""
    global _first_process
    _first_process = _first_process or os.getpid()
    return _first_process != os.getpid()


def check_not_forked() -> None:
    """TensorFlow's threads do not survive a fork, so a child would wait for them for ever."""
    if is_forked():
        raise ElmoError(
            "TensorFlow cannot run in a process that was forked after it started. Start workers "
            "with 'spawn', as in multiprocessing.get_context('spawn'), or use one process."
        )


def _traced(function: Any, *inputs: Any) -> Any:
    """A concrete function, or TensorFlow would warn of retracing once several models have run."""
    return tf.function(function, autograph=False).get_concrete_function(*inputs)
