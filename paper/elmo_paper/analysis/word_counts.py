"""The vocabulary and the limits that both ways of learning word vectors share."""

import collections
import itertools
from collections.abc import Iterable, Sequence

from elmo_tf.errors import InputError
from elmo_tf.formats.handles import Handle
from elmo_tf.text.sentences import check_count
from elmo_tf.text.text_files import TextFiles

MAX_DIM = 2048
MAX_WINDOW = 100
MAX_WORDS = 200_000  # The default: rarer words are left out.

Files = TextFiles | Sequence[Handle]


def checked_text(files: Files, dim: int, window: int, seed: int) -> TextFiles:
    check_count("dim", dim, MAX_DIM)
    check_count("window", window, MAX_WINDOW)
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise InputError(f"seed must be a whole number from 0 to {2**32 - 1:,}, not {seed!r}.")
    return files if isinstance(files, TextFiles) else TextFiles(files)


def frequent_words(
    sentences: Iterable[list[str]], min_count: int, max_words: int
) -> dict[str, int]:
    """Words and their counts, from the most frequent down."""
    check_count("min_count", min_count)
    check_count("max_words", max_words)
    counts = collections.Counter(itertools.chain.from_iterable(sentences))
    kept = {word: count for word, count in counts.most_common(max_words) if count >= min_count}
    if not kept:
        remedy = "Give more text, or lower --min-count." if counts else "The text is empty."
        raise InputError(f"No word has a count of {min_count} or more. {remedy}")
    return kept
