"""An interpolated Kneser-Ney n-gram model on NLTK: the baseline for a biLM's perplexity."""

import collections
import itertools
import math
import sys
import time
from collections.abc import Iterable, Iterator

from nltk.lm import NgramCounter
from nltk.lm.api import Smoothing
from nltk.lm.models import InterpolatedLanguageModel

from elmo_tf.errors import InputError, check_count
from elmo_tf.scoring import Score
from elmo_tf.text.spelling_model import SpellingModel
from elmo_tf.text.vocabulary import SENTENCE_END, SENTENCE_START, SPECIAL_WORDS, Vocabulary

MAX_ORDER = 6
MAX_NGRAMS = 24_000_000  # Tokens times the order. Each takes up to about 400 bytes.

Ngram = tuple[int, ...]


class _AbsoluteDiscounting(Smoothing):
    """Absolute discounting, which over continuation counts is Kneser-Ney.

    NLTK's own Kneser-Ney scans every context for each word that it scores, and gives no
    probability to a word of the vocabulary that the training text lacks.
    """

    discounts: dict[int, float]  # By order.

    def unigram_score(self, word: int) -> float:
        return self.counts.unigrams.freq(word)

    def alpha_gamma(self, word: int, context: Ngram) -> tuple[float, float]:
        """The word's own share of the context, and the share left to the shorter context."""
        followers, discount = self.counts[context], self.discounts[len(context) + 1]
        total = followers.N()
        return max(followers[word] - discount, 0) / total, discount * len(followers) / total


def fit_kneser_ney(ngrams: Iterable[Ngram], order: int, words: int) -> InterpolatedLanguageModel:
    """A model of the ids below `words`. Ask it with `unmasked_score(id, context)`."""
    counter, discounts = NgramCounter(), {}
    counts = collections.Counter(ngrams)
    for length in range(order, 1, -1):
        of_context = counter[length]
        for ngram, count in counts.items():
            of_context[ngram[:-1]][ngram[-1]] = count
        count_of_counts = collections.Counter(counts.values())
        once, twice = count_of_counts[1], count_of_counts[2]
        discounts[length] = (once + 1) / (once + 2 * twice + 2)  # Never 0 or 1.
        # A shorter n-gram counts once for each distinct word that precedes it.
        counts = collections.Counter(ngram[1:] for ngram in counts)
    counter.unigrams.update({word: counts[word,] + 1 for word in range(words)})
    model = InterpolatedLanguageModel(_AbsoluteDiscounting, order, counter=counter)
    model.estimator.discounts = discounts
    return model


def ngram_perplexity(
    train: list[list[str]],
    test: list[list[str]],
    words: list[str],
    order: int = 3,
    closed_vocabulary: bool = False,
) -> dict[str, float]:
    """The perplexity of a forward and a backward model, defined as `Score.perplexity` is.

    Tokens outside `words` are scored as `Embedder.score` does.
    Both speeds are of the two directions together.
    """
    check_count("order", order, MAX_ORDER)
    train_tokens, test_tokens = sum(map(len, train)), sum(map(len, test))
    _check_size(train_tokens, order)
    if not train_tokens or not test_tokens:
        raise InputError(f"The {'test' if train_tokens else 'training'} text has no tokens.")
    vocabulary = Vocabulary(dict.fromkeys([*SPECIAL_WORDS, *words]))
    totals, training_seconds, scoring_seconds = [], 0.0, 0.0
    for step in 1, -1:
        start = time.perf_counter()
        model = fit_kneser_ney(_ngrams(train, vocabulary, order, step), order, len(vocabulary))
        fitted = time.perf_counter()
        ngrams = _ngrams(test, vocabulary, order, step)
        totals.append(sum(math.log(model.unmasked_score(n[-1], n[:-1])) for n in ngrams))
        training_seconds += fitted - start
        scoring_seconds += time.perf_counter() - fitted
        del model  # Hold one direction at a time.
    unknown = () if closed_vocabulary else itertools.chain.from_iterable(test)
    spelling = sum(SpellingModel(vocabulary).log_probabilities(unknown))
    forward, backward = (total + spelling for total in totals)
    return {
        "perplexity": Score(forward, backward, test_tokens + len(test)).perplexity,
        "train_tokens_per_second": train_tokens / training_seconds,
        "tokens_per_second": test_tokens / scoring_seconds,
    }


def read_within_limit(sentences: Iterable[list[str]], order: int) -> list[list[str]]:
    """Stops at the limit, before too much text has filled the memory."""
    check_count("order", order, MAX_ORDER)
    held, tokens = [], 0
    for sentence in sentences:
        tokens += len(sentence)
        _check_size(tokens, order)
        held.append(list(map(sys.intern, sentence)))
    return held


def _check_size(tokens: int, order: int) -> None:
    if tokens * order > MAX_NGRAMS:
        raise InputError(
            f"A model of order {order} takes at most {MAX_NGRAMS // order:,} tokens. Give less "
            "text, or lower the order."
        )


def _ngrams(
    sentences: list[list[str]], vocabulary: Vocabulary, order: int, step: int
) -> Iterator[Ngram]:
    """One for each token and for the closing marker. A `step` of -1 reads backwards."""
    opening, closing = (SENTENCE_START, SENTENCE_END)[::step]
    for tokens in sentences:
        ids = vocabulary.ids([*[opening] * (order - 1), *tokens[::step], closing])
        yield from zip(*(ids[start:] for start in range(order)), strict=False)
