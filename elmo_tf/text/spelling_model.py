"""What an unknown word pays for its spelling, so that gibberish is no likely word.

    p(word) = p(<UNK>) p(b_1 ... b_n, end)

Each byte is predicted from the three before it, with Witten-Bell smoothing. The counts are those of
the vocabulary's words, each taken once, as unknown words are more like rare ones than like "the".
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from elmo_tf.forks import cached_property
from elmo_tf.text.vocabulary import SPECIAL_WORDS, Vocabulary

CONTEXT = 3
MAX_FITTED_WORDS = 50_000
_START, _END = b"\xfe" * CONTEXT, b"\xff"  # UTF-8 uses neither.


class SpellingModel:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._words = vocabulary.words
        self._known = {*vocabulary.words, *SPECIAL_WORDS}

    def log_probabilities(self, tokens: Iterable[str]) -> list[float]:
        """Of each token's spelling; 0 for a word of the vocabulary."""
        return [0.0 if token in self._known else self._log_probability(token) for token in tokens]

    def _log_probability(self, word: str) -> float:
        return sum(math.log(self.next_byte_probability(ngram)) for ngram in _ngrams(word))

    def next_byte_probability(self, ngram: bytes) -> float:
        """That of the last byte, given those before it."""
        counts, totals, kinds = self._counts
        probability = 1 / 256
        for start in reversed(range(len(ngram))):
            if total := totals[context := ngram[start:-1]]:
                unseen = kinds[context]
                probability = (counts[ngram[start:]] + unseen * probability) / (total + unseen)
        return probability

    @cached_property
    def _counts(self) -> tuple[Counter[bytes], Counter[bytes], Counter[bytes]]:
        """Of each n-gram; and for each context, of the bytes after it and of the distinct ones."""
        words = self._words[:: math.ceil(len(self._words) / MAX_FITTED_WORDS)]
        longest = Counter(n for word in words if word not in SPECIAL_WORDS for n in _ngrams(word))
        counts, totals = Counter[bytes](), Counter[bytes]()
        for ngram, count in longest.items():
            for start in range(len(ngram)):
                counts[ngram[start:]] += count
                totals[ngram[start:-1]] += count
        return counts, totals, Counter(ngram[:-1] for ngram in counts)


def _ngrams(word: str) -> Sequence[bytes]:
    padded = _START + word.encode() + _END
    return [padded[start : start + CONTEXT + 1] for start in range(len(padded) - CONTEXT)]
