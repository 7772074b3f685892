"""A word's nearest uses in a corpus, and its nearest words out of context (the paper's Table 4)."""

import dataclasses
import heapq
import itertools
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NotRequired, TypedDict

import numpy as np

from elmo_paper.analysis import AnyEncoder, frequent_words, normalised, open_encoder
from elmo_tf.errors import ElmoWarning, InputError, check_count, refuse_unused
from elmo_tf.files.paths import Handle
from elmo_tf.loaders.word_vectors import WordVectors, read_word_vectors
from elmo_tf.readers.formats import check_options_apply
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.text_files import TextFiles
from elmo_tf.text.sentence_encoder import Layers, SentenceEncoder, layer_indices
from elmo_tf.text.token_lists import token_lists
from elmo_tf.text.tokenizers import Tokenizer
from elmo_tf.text.vocabulary import UNKNOWN

COUNT, CLUSTERS = 5, 5  # The defaults.
MAX_NEIGHBOURS = 10_000
STATIC_WORDS = 20_000


class Use(TypedDict):
    tokens: list[str]
    position: int
    cosine: float
    file: NotRequired[str]
    line: NotRequired[int]  # Where its sentence begins, from 1.


class Word(TypedDict):
    word: str
    cosine: float


def find_neighbours(
    *files: Handle,
    word: str,
    sentence: str | None = None,
    picture: Handle | None = None,
    overwrite: bool = False,
    model: AnyEncoder = None,
    vectors: Handle | None = None,
    tokenizer: Tokenizer | None = None,
    reading: ReadOptions | None = None,
    occurrence: int | None = None,
    count: int = COUNT,
    layer: int = -1,
    any_word: bool = False,
    clusters: int = CLUSTERS,
    seed: int = 0,
) -> dict[str, Any]:
    """Does what `elmo-tf neighbours` does, and returns what its `--json` prints."""
    if sentence is None and not picture:
        raise InputError("Give a --sentence to find neighbours for, a --picture to draw, or both.")
    if sentence is None:
        unused = {"--occurrence": occurrence, "--any-word": any_word, "--vectors": vectors}
        refuse_unused(unused | {"--count": count != COUNT}, "without --sentence")
    if not picture:
        unused = {"--clusters": clusters != CLUSTERS, "--seed": seed != 0}
        refuse_unused(unused, "without --picture")
    else:
        from elmo_paper.analysis import sense_clusters, sense_picture  # With the extra `paper`.

        inputs = *files, vectors, model if isinstance(model, Handle) else None
        sense_picture.picture_format(
            target := sense_picture.PICTURE.checked(picture, inputs, overwrite)
        )
    encoder: Any = open_encoder(model)
    check_count("k", count, MAX_NEIGHBOURS)
    layer_indices(layer, encoder.num_layers)
    tokenizer = tokenizer or encoder.tokenizer
    corpus = TextFiles(files, dataclasses.replace(reading or ReadOptions(), tokenizer=tokenizer))
    check_options_apply(corpus.options, files)
    results: dict[str, Any] = {}
    if sentence is not None:
        (tokens,) = token_lists([sentence], tokenizer)
        position = _chosen_position(word, tokens, occurrence)
        if vectors:
            static = read_word_vectors(vectors, encoding=corpus.options.vectors_encoding)
        else:
            static = context_free_vectors(encoder, corpus, tokens[position])
        results["words"] = nearest_words(static, tokens[position], count)
        results["uses"] = nearest_uses(encoder, tokens, position, corpus, count, layer, any_word)
    if picture:
        senses = sense_clusters.cluster_senses(encoder, word, corpus, clusters, layer, seed=seed)
        sense_picture.save_picture(sense_picture.draw_senses(senses), target)
        results["senses"] = senses
        print(f"Wrote {target}", file=sys.stderr)
    return results


def _chosen_position(word: str, tokens: list[str], occurrence: int | None) -> int:
    positions = positions_of(word, tokens)
    if not positions:
        raise InputError(f"The sentence has no token {word!r}. Choose one of {tokens!r:.200}.")
    if (occurrence or 1) > len(positions) or (len(positions) > 1 and not occurrence):
        raise InputError(
            f"Uses of {word!r} in the sentence: {len(positions)}. Choose one with --occurrence, "
            "counting from 1."
        )
    return positions[(occurrence or 1) - 1]


def positions_of(word: str, tokens: list[str]) -> list[int]:
    """The word's positions, in any letter case."""
    word = word.casefold()
    return [position for position, token in enumerate(tokens) if token.casefold() == word]


def word_not_found(word: str) -> InputError:
    return InputError(f"The corpus has no token {word!r}. Name one whole token, or give more text.")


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
    query = normalised(encoder.embed([tokens], layer)[0][position])
    if not query.any():
        raise InputError(f"The model has no vector for {word!r}.")

    def uses() -> Iterator[Use]:
        marked = (
            (other, list(range(len(other))) if any_word else positions_of(word, other), source)
            for other, source in _with_sources(corpus)
        )
        candidates, to_embed = itertools.tee(row for row in marked if row[1])
        arrays = encoder.embed_iter((other for other, _, _ in to_embed), layer)
        for (other, positions, source), array in zip(candidates, arrays, strict=True):
            cosines = (normalised(array[positions]) @ query).tolist()
            for at, cosine in zip(positions, cosines, strict=True):
                yield Use(tokens=other, position=at, cosine=cosine) | source

    nearest = heapq.nlargest(k, uses(), key=lambda use: use["cosine"])
    if not nearest:
        raise word_not_found(word)
    return nearest


def _with_sources(corpus: Iterable[list[str]]) -> Iterator[tuple[list[str], Any]]:
    """Each sentence with its file and line, if it came from a file."""
    if not isinstance(corpus, TextFiles):
        return ((tokens, {}) for tokens in corpus)
    return ((r.tokens, {"file": str(path), "line": r.line}) for path, r in corpus.records())


def nearest_words(vectors: WordVectors, word: str, k: int = 10) -> list[Word]:
    """The `k` nearest other words. The word's own forms in another letter case are left out."""
    check_count("k", k, MAX_NEIGHBOURS)
    matrix, row = vectors.matrix, vectors.row_of(word)
    if row < 0:
        warnings.warn(f"{word!r} has no vector of its own out of context.", ElmoWarning, 2)
        return []
    lengths = np.sqrt(np.einsum("wd,wd->w", matrix, matrix))  # No copy of a huge matrix.
    cosines = matrix @ normalised(matrix[row]) / np.maximum(lengths, 1e-12)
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


def source_of(use: Use) -> str:
    """`FILE:LINE`, or nothing for a use in a result that was stored without them."""
    return printable(f"{use['file']}:{use['line']}") if "file" in use else ""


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
