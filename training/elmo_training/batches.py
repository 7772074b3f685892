"""Batches in which each row is an endless stream of sentences, cut every `unroll_steps`.

Each epoch shuffles the whole corpus, and deals its sentences out to the rows in turn. The shuffle
is a function of the seed and stores nothing, so two numbers say where a row is: the sentences it
has finished, and the tokens it has taken from the next.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from elmo_tf.kernels.encoders import WORDS_PER_GROUP
from elmo_tf.layers.characters import character_ids
from elmo_tf.layers.variants.word_table import WordIds
from elmo_tf.text.vocabulary import SENTENCE_END, SENTENCE_START, Vocabulary
from elmo_training.corpus import Corpus
from elmo_training.recipe import Recipe

_SHUFFLED_AT_ONCE = 256


class Batch(NamedTuple):
    """One device's share of a step. The axis of 2 is the direction."""

    words: tf.Tensor  # [distinct words, characters], or [distinct words] ids for a word table
    inputs: tf.Tensor  # [2, T, B] rows of `words`
    targets: tf.Tensor  # [2, T, B] ids in the vocabulary
    starts: tf.Tensor  # [T, B] whether a sentence starts here
    positions: tf.Tensor  # [B, 2] where each row goes on after this batch


def shuffled_indices(draws: np.ndarray, size: int, seed: int) -> np.ndarray:
    """The first `size` draws give a permutation of `range(size)`, and each later epoch another.

    It stores nothing: a Feistel network permutes the next power of four, and is applied again to
    any index that lands out of range (cycle walking).
    """
    epochs, indices = np.divmod(draws.astype(np.uint64), size)
    keys = _hash(_hash(epochs + (seed << 32)))
    bits = (size.bit_length() + 1) // 2
    half = (1 << bits) - 1
    outside = np.ones(len(indices), bool)
    while outside.any():
        left, right = indices[outside] >> bits, indices[outside] & half
        for round_number in range(6):
            noise = _hash(_hash(keys[outside] + (round_number << 40) + right))
            left, right = right, left ^ (noise & half)
        indices[outside] = (left << bits) | right
        outside = indices >= size
    return indices


def _hash(values: np.ndarray) -> np.ndarray:
    values = (values ^ (values >> 31)) * 0x9E3779B97F4A7C15
    return values ^ (values >> 29)


def sentence_numbers(row: int, rows: int, first: int, sentences: int, seed: int) -> Iterator[int]:
    """The sentences that are dealt to `row`, from its `first` on."""
    for start in itertools.count(first, _SHUFFLED_AT_ONCE):
        draws = row + rows * np.arange(start, start + _SHUFFLED_AT_ONCE, dtype=np.int64)
        yield from shuffled_indices(draws, sentences, seed).tolist()


class _Row:
    def __init__(self, sentences: Iterator[list[str]], finished: int, taken: int) -> None:
        self._sentences = sentences
        self._begin_sentence()
        self.finished, self.taken = finished, taken

    def _begin_sentence(self) -> None:
        self._forward = [SENTENCE_START, *next(self._sentences), SENTENCE_END]
        self._backward = self._forward[::-1]
        self.taken = 0

    def take(self, steps: int) -> tuple[list[list[str]], list[bool]]:
        """Inputs of both directions, then their targets; and where sentences start."""
        columns: list[list[str]] = [[], [], [], []]
        starts: list[bool] = []
        while len(starts) < steps:
            start = self.taken
            self.taken = min(len(self._forward) - 1, start + steps - len(starts))
            for direction, words in enumerate([self._forward, self._backward]):
                columns[direction] += words[start : self.taken]
                columns[2 + direction] += words[start + 1 : self.taken + 1]
            starts += [place == 0 for place in range(start, self.taken)]
            if self.taken == len(self._forward) - 1:
                self.finished += 1
                self._begin_sentence()
        return columns, starts


def _next_batch(rows: list[_Row], steps: int, vocabulary: Vocabulary) -> Batch:
    columns, starts = zip(*(row.take(steps) for row in rows), strict=True)
    words: dict[str, int] = {}
    inputs = [[[words.setdefault(w, len(words)) for w in text] for text in c[:2]] for c in columns]
    targets = [[vocabulary.ids(text) for text in column[2:]] for column in columns]
    # Whole groups give the CNN few shapes, and oneDNN prepares a kernel for each that it meets.
    filler = [b""] * (-len(words) % WORDS_PER_GROUP)
    return Batch(
        np.array([word.encode() for word in words] + filler, object),
        np.array(inputs, np.int32).transpose(1, 2, 0),
        np.array(targets, np.int32).transpose(1, 2, 0),
        np.array(starts).T,
        np.array([(row.finished, row.taken) for row in rows], np.int64),
    )


def batches(
    corpus: Corpus,
    vocabulary: Vocabulary,
    recipe: Recipe,
    max_characters: int | None,
    positions: np.ndarray,
) -> Callable[[tf.distribute.InputContext], tf.data.Dataset]:
    """A worker's dataset: a batch for each of its devices in turn, from `positions` on.

    Without `max_characters`, words are not spelled but looked up in the vocabulary.
    """
    size, steps = recipe.batch_size, recipe.unroll_steps

    def ids(words: tf.Tensor) -> tf.Tensor:
        if max_characters is None:
            return WordIds(vocabulary.distinct_words)(words)
        return character_ids(words, max_characters)

    def generate(own_rows: list[int]) -> Iterator[Batch]:
        with corpus.reader() as read:
            rows = []
            for row in own_rows:
                finished, taken = positions[row].tolist()
                order = sentence_numbers(
                    row, len(positions), finished, corpus.sentences, recipe.seed
                )
                rows.append(_Row(map(read, order), finished, taken))
            for first in itertools.cycle(range(0, len(rows), size)):
                yield _next_batch(rows[first : first + size], steps, vocabulary)

    def dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
        shares = np.split(np.arange(len(positions)), context.num_input_pipelines)
        signature = Batch(
            tf.TensorSpec([None], tf.string),
            tf.TensorSpec([2, steps, size], tf.int32),
            tf.TensorSpec([2, steps, size], tf.int32),
            tf.TensorSpec([steps, size], tf.bool),
            tf.TensorSpec([size, 2], tf.int64),
        )
        return (
            tf.data.Dataset.from_generator(
                lambda: generate(shares[context.input_pipeline_id].tolist()),
                output_signature=signature,
            )
            .apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
            .map(lambda batch: batch._replace(words=ids(batch.words)))
            .prefetch(2 * context.num_replicas_in_sync // context.num_input_pipelines)
        )

    return dataset
