"""Word vectors from co-occurrence counts: positive PMI, reduced by a truncated SVD."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from elmo_paper.analysis.word_counts import MAX_WORDS, Files, checked_text, frequent_words
from elmo_tf.errors import InputError
from elmo_tf.formats.word_vectors import WordVectors
from elmo_tf.text.sentences import chunks

CONTEXT_WORDS = 20_000  # Rarer contexts add more noise and memory than meaning.
CONTEXT_SMOOTHING = 0.75  # Without it, PMI overrates rare contexts.
PAIRS_PER_CHUNK = 5_000_000
MAX_DISTINCT_PAIRS = 300_000_000
ROOT_MEAN_SQUARE = 0.5  # Of each vector: a scale that suits a task model's input.


def count_vectors(
    files: Files,
    dim: int = 100,
    window: int = 5,
    min_count: int = 3,
    seed: int = 0,
    max_words: int = MAX_WORDS,
) -> WordVectors:
    """Learns a vector for each frequent word, in two passes over the text."""
    text = checked_text(files, dim, window, seed)
    words = list(frequent_words(text, min_count, max_words))
    if dim > len(words):
        raise InputError(
            f"Only {len(words):,} words are kept, and {dim} dimensions need as many. Give more "
            "text, or lower --dim or --min-count."
        )
    association = positive_pmi(co_occurrences(text, words, window))
    if not association.nnz:
        raise InputError("No words occur together more than by chance. Put a sentence on a line.")
    left, strengths, _ = randomized_svd(association, dim, n_iter=4, random_state=seed)
    left[np.diff(association.indptr) == 0] = 0  # Or their rounding errors would be scaled up.
    return WordVectors(words, normalize(left * np.sqrt(strengths)) * ROOT_MEAN_SQUARE * dim**0.5)


def co_occurrences(
    sentences: Iterable[list[str]], words: list[str], window: int
) -> sparse.csr_array:
    """`[words, contexts]`. A neighbour counts `window` times, and one at the window's edge once."""
    id_of = {word: index for index, word in enumerate(words)}
    shape = len(words), min(len(words), CONTEXT_WORDS)
    total = sparse.csr_array(shape, dtype=np.float32)
    gap = [""] * window  # No word, so that no pair spans two sentences.
    for chunk in chunks((tokens + gap for tokens in sentences), -1, len, PAIRS_PER_CHUNK / window):
        ids = np.array([id_of.get(token, -1) for tokens in chunk for token in tokens], np.int32)
        parts = []
        for distance in range(1, window + 1):
            earlier, later = ids[:-distance], ids[distance:]
            for word, context in (earlier, later), (later, earlier):
                kept = (word >= 0) & (context >= 0) & (context < shape[1])
                weights = np.full(kept.sum(), window + 1 - distance, np.float32)
                parts.append((weights, word[kept], context[kept]))
        weights, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        total += sparse.csr_array((weights, (rows, columns)), shape)
        if total.nnz > MAX_DISTINCT_PAIRS:
            raise InputError(
                f"The text has over {MAX_DISTINCT_PAIRS:,} distinct pairs of words. Lower "
                "--max-words or --window, or give less text."
            )
    return total


def positive_pmi(counts: sparse.csr_array) -> sparse.csr_array:
    """max(0, log P(context | word) / P(context)), written over the counts."""
    of_word, of_context = counts.sum(1), counts.sum(0) ** CONTEXT_SMOOTHING
    counts.data /= np.repeat(of_word, np.diff(counts.indptr))
    counts.data /= of_context[counts.indices] / of_context.sum()
    counts.data = np.log(np.maximum(counts.data, 1))
    counts.eliminate_zeros()
    return counts
