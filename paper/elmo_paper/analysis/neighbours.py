"""A word's nearest uses in a corpus, and its nearest words out of context (the paper's Table 4)."""

import heapq
import itertools
import warnings
from collections.abc import Iterable, Iterator
from typing import TypedDict

import numpy as np

from elmo_paper.analysis.cosine import unit
from elmo_paper.analysis.word_counts import frequent_words
from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.formats.word_vectors import WordVectors
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder
from elmo_tf.text.sentences import check_count
from elmo_tf.text.vocabulary import UNKNOWN

MAX_NEIGHBOURS = 10_000
STATIC_WORDS = 20_000


class Use(TypedDict):
    tokens: list[str]
    position: int
    cosine: float


class Word(TypedDict):
    word: str
    cosine: float


def positions_of(word: str, tokens: list[str]) -> list[int]:
    """Where the word stands, in any letter case."""
    word = word.casefold()
    return [position for position, token in enumerate(tokens) if token.casefold() == word]


def absent(word: str) -> InputError:
    return InputError(
        f"The corpus has no token {word!r}. For text that is not tokenised, pass --tokenizer words."
    )


def check_one_layer(layer: Layers) -> None:
    if layer == "all":
        raise InputError("Uses are compared in one layer: 'top', 'average' or an index, not 'all'.")


def nearest_uses(
    encoder: SentenceEncoder,
    tokens: list[str],
    position: int,
    corpus: Iterable[list[str]],
    k: int = 5,
    layer: Layers = "top",
    any_word: bool = False,
) -> list[Use]:
    """The `k` uses of `tokens[position]` whose vectors are nearest to this one, nearest first.

    With `any_word`, every token of the corpus is a candidate, so every sentence is embedded.
    """
    check_count("k", k, MAX_NEIGHBOURS)
    check_one_layer(layer)
    if not 0 <= position < len(tokens):
        raise InputError(f"There is no position {position!r} among {len(tokens)} tokens.")
    word = tokens[position]
    query = unit(encoder.embed([tokens], layer)[0][position])
    if not query.any():
        raise InputError(f"The model has no vector for {word!r}.")

    def uses() -> Iterator[Use]:
        marked = (
            (other, list(range(len(other))) if any_word else positions_of(word, other))
            for other in corpus
        )
        candidates, to_embed = itertools.tee(pair for pair in marked if pair[1])
        arrays = encoder.embed_iter((other for other, _ in to_embed), layer)
        for (other, places), array in zip(candidates, arrays, strict=True):
            for place, cosine in zip(places, (unit(array[places]) @ query).tolist(), strict=True):
                yield Use(tokens=other, position=place, cosine=cosine)

    nearest = heapq.nlargest(k, uses(), key=lambda use: use["cosine"])
    if not nearest:
        raise absent(word)
    return nearest


def nearest_words(vectors: WordVectors, word: str, k: int = 10) -> list[Word]:
    """The `k` nearest other words. The word's own forms in another letter case are left out."""
    check_count("k", k, MAX_NEIGHBOURS)
    matrix, row = vectors.matrix, vectors.row_of(word)
    if row < 0:
        warnings.warn(f"{word!r} has no vector of its own out of context.", ElmoWarning, 2)
        return []
    lengths = np.sqrt(np.einsum("wd,wd->w", matrix, matrix))  # No copy of a huge matrix.
    cosines = matrix @ unit(matrix[row]) / np.maximum(lengths, 1e-12)
    ranked = (
        Word(word=vectors.words[index], cosine=float(cosines[index]))
        for index in np.argsort(-cosines, kind="stable")
        if vectors.words[index].casefold() != word.casefold()
    )
    return list(itertools.islice(ranked, k))


def context_free_vectors(
    encoder: SentenceEncoder, corpus: Iterable[list[str]], word: str
) -> WordVectors:
    """Layer 0 for this word and for the most frequent ones of the corpus."""
    if isinstance(encoder, WordVectors):
        return encoder
    words = list({word: 0} | frequent_words(corpus, 1, STATIC_WORDS))
    vectors = encoder.embed_pooled(([each] for each in [UNKNOWN, *words]), 0)
    # A table of words gives the same vector to all that it lacks.
    own = ~np.isclose(vectors[1:], vectors[0], atol=1e-6).all(axis=1)
    return WordVectors(list(itertools.compress(words, own)), vectors[1:][own])


def excerpt(tokens: list[str], position: int, width: int) -> tuple[str, str, str]:
    """The text before a token, the token, and the text after it, each cut to `width` characters.

    Control characters are spelt out, so the parts are safe to print and to draw.
    """
    before, word, after = (
        printable(" ".join(part))
        for part in (tokens[:position], [tokens[position]], tokens[position + 1 :])
    )
    if len(before) > width:
        before = "…" + before[-width:].split(" ", 1)[-1]
    if len(after) > width:
        after = after[:width].rsplit(" ", 1)[0] + "…"
    return before, word[:width], after


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
