"""Section 3.1 of the paper: the softmax that predicts the next token from the top layer.

    p(t_{k+1} | t_1 ... t_k) = softmax(W ->h_k,L + b)        and likewise backwards

It tells how likely a sentence is, and which words fit a place in it.
"""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from elmo_tf.errors import InputError, ModelError
from elmo_tf.spec.arrays import SOFTMAX, softmax_names
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.spelling_model import SpellingModel
from elmo_tf.text.tokenizers import locate
from elmo_tf.text.vocabulary import SPECIAL_WORDS, Vocabulary

Outputs = tuple[np.ndarray, np.ndarray]  # Each direction's top layer: `Activations.softmax_inputs`.

LOGITS_PER_CHUNK = 4_000_000
DIRECTIONS = {"forward": [0], "backward": [1], "both": [0, 1]}


class _Totals(NamedTuple):
    forward: float
    backward: float
    predictions: int  # In each direction: the tokens, and an end marker for each sentence.


class Score(_Totals):
    """Total natural log-probabilities of a text, read forwards and backwards.

    It is a tuple of those three fields. The attributes below are not part of the tuple.
    """

    unknown = 0  # The tokens outside the vocabulary. See `SpellingModel` for their scores.
    # For one sentence, a row for each token:
    is_unknown = np.zeros(0, bool)
    surprisal = np.zeros((0, 2))  # -log p(token), forwards and backwards.

    @property
    def perplexity(self) -> float:
        """The exponential of the mean loss of the two directions."""
        if not self.predictions:
            return math.nan
        with np.errstate(over="ignore"):  # One long, unknown token can make it infinite.
            return float(np.exp(-(self.forward + self.backward) / (2 * self.predictions)))


def total_score(scores: Iterable[Score]) -> Score:
    forward, backward, predictions, unknown = 0.0, 0.0, 0, 0
    for score in scores:
        forward, backward = forward + score.forward, backward + score.backward
        predictions, unknown = predictions + score.predictions, unknown + score.unknown
    total = Score(forward, backward, predictions)
    total.unknown = unknown
    return total


class WordScore(NamedTuple):
    """A word between spaces, as a reader is shown it: `word == text[start:end]`."""

    word: str
    start: int
    end: int
    forward: float  # The sums of its tokens' surprisals, in nats.
    backward: float
    unknown: int  # How many of its tokens are outside the vocabulary.
    rows: slice  # Its tokens.


def word_scores(text: str, tokens: list[str], score: Score) -> list[WordScore]:
    """Each token counts once, for the word in which it begins. A word may have none."""
    located, words, stop = locate(text, tokens), [], 0
    for word in re.finditer(r"\S+", text):
        first = stop
        while stop < len(located) and located[stop].start < word.end():
            stop += 1
        rows = slice(first, stop)
        forward, backward = score.surprisal[rows].sum(axis=0).tolist()
        unknown = int(score.is_unknown[rows].sum())
        words.append(WordScore(word[0], *word.span(), forward, backward, unknown, rows))
    return words


def checked_direction(direction: str) -> list[int]:
    """0 stands for forwards, and 1 for backwards."""
    if direction not in list(DIRECTIONS):
        raise InputError(f"direction must be 'forward', 'backward' or 'both', not {direction!r}.")
    return DIRECTIONS[direction]


class Substitute(NamedTuple):
    word: str
    probability: float


class Softmax:
    """Predicts the next word of either direction from the top layer's output."""

    def __init__(
        self, softmaxes: list[tuple[np.ndarray, np.ndarray]], vocabulary: Vocabulary
    ) -> None:
        """Takes the weights and biases that the directions share, or those of each."""
        self._of_direction = softmaxes[0], softmaxes[-1]
        self._vocabulary, self._spelling = vocabulary, SpellingModel(vocabulary)

    def _logits(self, direction: int, outputs: np.ndarray) -> np.ndarray:
        weights, biases = self._of_direction[direction]
        return outputs @ weights.T + biases

    def _losses(self, direction: int, outputs: np.ndarray, targets: list[int]) -> np.ndarray:
        logits = self._logits(direction, outputs)
        logits -= logits.max(axis=1, keepdims=True)
        of_targets = logits[np.arange(len(targets)), targets]
        return np.log(np.exp(logits, out=logits).sum(axis=1)) - of_targets

    def scores(
        self, sentences: list[list[str]], outputs: Outputs, closed_vocabulary: bool
    ) -> list[Score]:
        """Each direction predicts every token, and then its closing marker."""
        start, end, unknown = self._vocabulary.ids(SPECIAL_WORDS)
        ids = [self._vocabulary.ids(tokens) for tokens in sentences]
        ahead = [word for words in ids for word in (*words, end)]
        behind = [word for words in ids for word in (*reversed(words), start)]
        splits = np.cumsum([len(words) + 1 for words in ids])[:-1]
        forwards = np.split(self._log_probabilities(0, outputs[0], ahead), splits)
        backwards = np.split(self._log_probabilities(1, outputs[1], behind), splits)
        scores = []
        for tokens, words, forward, backward in zip(
            sentences, ids, forwards, backwards, strict=True
        ):
            if not closed_vocabulary:
                spelling = self._spelling.log_probabilities(tokens)
                forward[:-1] += spelling
                backward[:-1] += spelling[::-1]
            score = Score(float(forward.sum()), float(backward.sum()), len(forward))
            score.is_unknown = np.equal(words, unknown)
            score.unknown = words.count(unknown)
            score.surprisal = -np.stack([forward[:-1], backward[:-1][::-1]], axis=1)
            scores.append(score)
        return scores

    def _log_probabilities(
        self, direction: int, outputs: np.ndarray, targets: list[int]
    ) -> np.ndarray:
        rows = max(32, LOGITS_PER_CHUNK // len(self._vocabulary))
        losses = [
            self._losses(direction, outputs[start : start + rows], targets[start : start + rows])
            for start in range(0, len(targets), rows)
        ]
        return -np.concatenate(losses, dtype=np.float64)

    def substitutes(
        self, outputs: Outputs, position: int, k: int, directions: list[int]
    ) -> list[Substitute]:
        """One direction's own probabilities, or the geometric mean of the two, renormalised."""
        rows = position, -2 - position  # Each direction's last output before it has seen the word.
        logits = np.mean([self._logits(d, outputs[d][rows[d]][None])[0] for d in directions], 0)
        of_words = logits.copy()
        of_words[self._vocabulary.ids(SPECIAL_WORDS)] = -np.inf
        best = np.argsort(-of_words, kind="stable")[: min(k, len(logits) - len(SPECIAL_WORDS))]
        chances = softmax(of_words if len(directions) > 1 else logits)
        return [Substitute(self._vocabulary.words[index], float(chances[index])) for index in best]


def softmax_of(model: object) -> tuple[list[tuple[np.ndarray, np.ndarray]], Vocabulary]:
    """What a `Softmax` is made from."""
    if not isinstance(model, StoredModel) or not model.has(SOFTMAX):
        raise ModelError(
            "This model has no softmax, so it cannot score or predict words. Published "
            "weights, exports and Keras layers lack one. Models trained with elmo-tf have it, "
            "and so do bilm-tf's checkpoints, given vocab= or --vocab_file."
        )
    if model.vocabulary is None:
        raise ModelError(
            "This model's softmax has no vocabulary. Name the file that it was trained with: "
            "vocab= in Python, --vocab_file in a command."
        )
    if not model.architecture.sentence_markers:
        raise ModelError(
            "A score begins at <S>, and this model reads no markers. Remove sentence_markers from "
            "its options.json."
        )
    names = softmax_names(model.architecture)
    return [(model.arrays[w], model.arrays[b]) for w, b in names], model.vocabulary


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max())
    return exponentials / exponentials.sum()
