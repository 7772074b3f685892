"""Section 3.1 of the paper: the softmax that predicts the next token from the top layer.

    p(t_{k+1} | t_1 ... t_k) = softmax(W h_{k,L} + b)

It tells how likely a sentence is, and which words fit a place in it.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from elmo_tf.text.vocabulary import SENTENCE_END, SENTENCE_START, SPECIAL_WORDS, Vocabulary

Tops = tuple[tf.Tensor, tf.Tensor]  # Those of a biLM's `Reading`.

LOGITS_PER_CHUNK = 4_000_000


class Score(NamedTuple):
    """Total natural log-probabilities of a text, read forwards and backwards."""

    forward: float
    backward: float
    predictions: int  # In each direction: the tokens, and an end marker for each sentence.

    @property
    def perplexity(self) -> float:
        """The exponential of the mean loss of the two directions."""
        if not self.predictions:
            return math.nan
        return float(np.exp(-(self.forward + self.backward) / (2 * self.predictions)))


def total_score(scores: Iterable[Score]) -> Score:
    total = Score(0.0, 0.0, 0)
    for forward, backward, predictions in scores:
        total = Score(
            total.forward + forward, total.backward + backward, total.predictions + predictions
        )
    return total


class Substitute(NamedTuple):
    word: str
    probability: float


class Softmax:
    """Predicts the next word of either direction from the top layer's output."""

    def __init__(
        self, softmaxes: list[tuple[np.ndarray, np.ndarray]], vocabulary: Vocabulary
    ) -> None:
        """Takes the weights and biases that the directions share, or those of each."""
        constants = [(tf.constant(weights), tf.constant(biases)) for weights, biases in softmaxes]
        self._of_direction = constants[0], constants[-1]
        self._vocabulary = vocabulary

    def _logits(self, direction: int, outputs: tf.Tensor) -> tf.Tensor:
        weights, biases = self._of_direction[direction]
        return tf.nn.bias_add(tf.matmul(outputs, weights, transpose_b=True), biases)

    def scores(self, sentences: list[list[str]], tops: Tops) -> list[Score]:
        ahead = [[*tokens, SENTENCE_END] for tokens in sentences]
        behind = [[*reversed(tokens), SENTENCE_START] for tokens in sentences]
        lengths = [len(targets) for targets in ahead]
        totals = []
        for direction, targets in enumerate([ahead, behind]):
            ids = self._vocabulary.ids(word for words in targets for word in words)
            log_probabilities = self._log_probabilities(direction, tops[direction], ids)
            totals.append(
                np.add.reduceat(log_probabilities, np.cumsum([0, *lengths[:-1]])).tolist()
            )
        return [Score(*score) for score in zip(*totals, lengths, strict=True)]

    def _log_probabilities(
        self, direction: int, outputs: tf.Tensor, targets: list[int]
    ) -> np.ndarray:
        rows = max(32, LOGITS_PER_CHUNK // len(self._vocabulary))
        losses = [
            tf.nn.sparse_softmax_cross_entropy_with_logits(
                targets[start : start + rows],
                self._logits(direction, outputs[start : start + rows]),
            )
            for start in range(0, len(targets), rows)
        ]
        return -np.concatenate(losses, dtype=np.float64)

    def substitutes(self, tops: Tops, position: int, k: int) -> list[Substitute]:
        """Ranks words by the geometric mean of the two directions' probabilities, renormalised."""
        # Each direction's last output before it has seen the word.
        forward, backward = tops[0][position][None], tops[1][-2 - position][None]
        logits = ((self._logits(0, forward) + self._logits(1, backward))[0] / 2).numpy()
        logits[self._vocabulary.ids(SPECIAL_WORDS)] = -np.inf
        best = tf.math.top_k(tf.nn.softmax(logits), min(k, len(logits) - len(SPECIAL_WORDS)))
        return [
            Substitute(self._vocabulary.words[index], probability)
            for index, probability in zip(
                best.indices.numpy(), best.values.numpy().tolist(), strict=True
            )
        ]
