"""What `--vectors` teaches a new biLM: a vector of the model's size for each word that has one."""

import dataclasses
from typing import Self

import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.loaders.word_vectors import WordVectors
from elmo_tf.spec.arrays import Arrays
from elmo_tf.text.vocabulary import SPECIAL_WORDS, Vocabulary

# A file begins with its commonest words. They are worth knowing even if the corpus lacks them.
WORDS_FROM_FILE, MOST_WORDS = 40_000, 250_000
COUNT_POWER = 0.45  # Words are drawn by this power of their counts, so that rare ones get turns.
LEAST_COVERAGE = 0.2
_CAPITAL_SHARE = 0.4  # The length of what marks a capital, against that of a word's vector.
_SEPARATOR = b"\xff"  # UTF-8 never uses it.


@dataclasses.dataclass(frozen=True)
class WordTargets:
    words: list[str]
    vectors: np.ndarray  # [words, P], each of length 1
    counts: np.ndarray  # In the corpus.

    @classmethod
    def of(cls, table: WordVectors, counts: dict[str, int], size: int, source: str) -> Self:
        """`counts` are the corpus's, from its most frequent word down."""
        known = [word for word in counts if table.row_of(word) >= 0]
        coverage = sum(map(counts.__getitem__, known)) / sum(counts.values())
        if coverage < LEAST_COVERAGE:
            missing = [word for word in counts if table.row_of(word) < 0][:5]
            raise InputError(
                f"{source} has vectors for only {coverage:.0%} of the corpus's tokens. It lacks "
                f"{missing!r:.100}, and begins with {table.words[:5]!r:.100}. Take vectors of "
                "plain words in the corpus's language, or leave out --vectors."
            )
        chosen = dict.fromkeys(known[:MOST_WORDS] + table.words[:WORDS_FROM_FILE])
        words = [word for word in chosen if word not in SPECIAL_WORDS]
        rows = [table.row_of(word) for word in words]
        uses = np.array([counts.get(word, 0) for word in words], np.float64)
        vectors = _reduced(table.matrix[rows], _chances(uses), size)
        # A file in lower case would otherwise teach the encoder to be blind to capitals.
        is_lowered = [
            word != word.lower() and row == table.row_of(word.lower())
            for word, row in zip(words, rows, strict=True)
        ]
        vectors[is_lowered] += _CAPITAL_SHARE * _unit(np.random.default_rng(0).normal(size=size))
        return cls(words, _unit(vectors), uses)

    @property
    def chances(self) -> np.ndarray:
        return _chances(self.counts)

    def fill(self, softmax_weights: np.ndarray, vocabulary: Vocabulary) -> None:
        """Writes the vectors into their words' rows."""
        row_of = {word: row for row, word in enumerate(self.words)}
        rows = np.array([row_of.get(word, -1) for word in vocabulary.words])
        softmax_weights[rows >= 0] = self.vectors[rows[rows >= 0]]

    def as_arrays(self) -> Arrays:
        """A checkpoint holds them until the fit ends, so that it resumes without the file."""
        words = np.frombuffer(_SEPARATOR.join(word.encode() for word in self.words), np.uint8)
        return {"fit/words": words, "fit/vectors": self.vectors, "fit/counts": self.counts}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        if "fit/words" not in arrays:
            return None
        words = [word.decode() for word in arrays["fit/words"].tobytes().split(_SEPARATOR)]
        return cls(words, arrays["fit/vectors"], arrays["fit/counts"])


def _chances(counts: np.ndarray) -> np.ndarray:
    weights = (counts + 1) ** COUNT_POWER
    return weights / weights.sum()


def _reduced(vectors: np.ndarray, chances: np.ndarray, size: int) -> np.ndarray:
    """The first `size` principal components, half whitened so that a few do not drown the rest."""
    vectors, chances = _unit(vectors), chances.astype(np.float32)
    vectors -= chances @ vectors
    variances, axes = np.linalg.eigh(vectors.T @ (vectors * chances[:, None]))
    variances, axes = variances[::-1][:size], axes[:, ::-1][:, :size]
    components = vectors @ axes / np.maximum(variances, 1e-6) ** 0.25
    return _unit(np.pad(components, [(0, 0), (0, size - axes.shape[1])]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-12)).astype(np.float32)
