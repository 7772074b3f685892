"""Word vectors without context: positive PMI reduced by an SVD, and word2vec."""

import dataclasses
import sys
from collections.abc import Iterable, Iterator

import numpy as np
from gensim.models.word2vec import MAX_WORDS_IN_BATCH, Word2Vec
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from elmo_paper.analysis import frequent_words
from elmo_tf.errors import InputError, check_count, refuse_unused
from elmo_tf.files.paths import Handle
from elmo_tf.files.streams import chunks
from elmo_tf.loaders.word_vectors import MODEL_SUFFIXES, WordVectors
from elmo_tf.outputs.word_vectors import WORD_VECTORS, write_word_vectors
from elmo_tf.readers.formats import check_options_apply
from elmo_tf.readers.read_options import ReadOptions
from elmo_tf.readers.text_files import TextFiles

MAX_DIM = 2048
MAX_WINDOW = 100
MAX_EPOCHS = 1000
CONTEXT_WORDS = 20_000  # Rarer contexts add more noise and memory than meaning.
CONTEXT_SMOOTHING = 0.75  # Without it, PMI overrates rare contexts.
PAIRS_PER_CHUNK = 5_000_000
MAX_DISTINCT_PAIRS = 300_000_000
ROOT_MEAN_SQUARE = 0.5  # Of each vector: a scale that suits a task model's input.


def train_word_vectors(
    method: str,
    *files: Handle,
    output: Handle,
    overwrite: bool = False,
    reading: ReadOptions | None = None,
    dim: int = 100,
    window: int = 5,
    min_count: int = 3,
    max_words: int = 200_000,
    epochs: int | None = None,
    skip_gram: bool = False,
    seed: int = 0,
) -> None:
    """Does what `elmo-tf vectors` does. The method is `"counts"` or `"word2vec"`."""
    target = WORD_VECTORS.checked(output, files, overwrite)
    if target.name.lower().endswith(MODEL_SUFFIXES):
        raise InputError(f"{target} would be taken for a model. End its name in .txt or .txt.gz.")
    if method == "counts":
        refuse_unused({"--epochs": epochs, "--skip-gram": skip_gram}, "on counts, only on word2vec")
    check_count("dim", dim, MAX_DIM)
    check_count("window", window, MAX_WINDOW)
    check_count("epochs", epochs := epochs or 5, MAX_EPOCHS)
    text = TextFiles(files, reading)
    check_options_apply(text.options, files)
    counts = frequent_words(text, min_count, max_words)
    if method == "counts":
        vectors = ppmi_svd(text, list(counts), dim, window, seed)
    else:
        vectors = word2vec(text, counts, dim, window, seed, epochs, skip_gram)
    write_word_vectors(vectors, target)
    print(f"Wrote {len(counts):,} vectors of size {dim} to {target}", file=sys.stderr)


def ppmi_svd(text: TextFiles, words: list[str], dim: int, window: int, seed: int) -> WordVectors:
    """Co-occurrence counts, as positive PMI, reduced by a truncated SVD."""
    if dim > len(words):
        raise InputError(
            f"Only {len(words):,} words are kept, and {dim} dimensions need as many. Give more "
            "text, or lower --dim or --min-count."
        )
    association = positive_pmi(co_occurrences(text, words, window))
    if not association.nnz:
        raise InputError("No words occur together more than by chance. Put a sentence on a line.")
    left, singular_values, _ = randomized_svd(association, dim, n_iter=4, random_state=seed)
    left[np.diff(association.indptr) == 0] = 0  # Or their rounding errors would be scaled up.
    return WordVectors(
        words, normalize(left * np.sqrt(singular_values)) * ROOT_MEAN_SQUARE * dim**0.5
    )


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


def word2vec(
    text: TextFiles,
    counts: dict[str, int],
    dim: int,
    window: int,
    seed: int,
    epochs: int,
    skip_gram: bool,
) -> WordVectors:
    """CBOW or skip-gram with negative sampling (Mikolov et al. 2013), through gensim.

    One thread trains, so that a seed repeats a result.
    """
    model = Word2Vec(
        vector_size=dim, window=window, min_count=1, sg=skip_gram, seed=seed, workers=1
    )
    model.build_vocab_from_freq(counts)
    model.train(_ShortSentences(text), total_words=sum(map(len, text)), epochs=epochs)
    return WordVectors(counts, model.wv[list(counts)])


@dataclasses.dataclass
class _ShortSentences:
    """Splits a very long sentence, whose end gensim would silently drop."""

    text: TextFiles

    def __iter__(self) -> Iterator[list[str]]:
        for tokens in self.text:
            for start in range(0, len(tokens), MAX_WORDS_IN_BATCH):
                yield tokens[start : start + MAX_WORDS_IN_BATCH]
