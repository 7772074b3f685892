"""Which words a new run predicts. The biLM still reads all others, but predicts them as <UNK>."""

from elmo_tf.text.vocabulary import SPECIAL_WORDS, Vocabulary
from elmo_training.corpus import Corpus

LOW_COVERAGE = 0.8  # Text in a model's own language is usually well above this.

# <UNK> is trained once it is this share of the tokens, or so many of them.
_ENOUGH_UNKNOWN_SHARE, _ENOUGH_UNKNOWN_TOKENS = 0.01, 5000
_MOST_UNKNOWN_SHARE = 0.1  # In a very short text, nearly every word is rare.


def coverage(vocabulary: Vocabulary, corpus: Corpus) -> float:
    """The share of the corpus's tokens that the vocabulary has."""
    counts = corpus.word_counts()
    return sum(counts.get(word, 0) for word in set(vocabulary.words)) / corpus.tokens


def counted_vocabulary(corpus: Corpus, size: int) -> Vocabulary:
    """At most `size` words, and fewer if <UNK> would otherwise hardly ever be a target.

    Words that were seen once go first: they are about as common as new words will be (Good, 1953).
    """
    counts, words = corpus.word_counts(), corpus.most_frequent_words(size)
    unknown = corpus.tokens - sum(counts[word] for word in words[len(SPECIAL_WORDS) :])
    enough = min(_ENOUGH_UNKNOWN_SHARE * corpus.tokens, _ENOUGH_UNKNOWN_TOKENS)
    # A small closed set, such as the amino acids, has no rare word and stays whole.
    rare, last_left_out = max(1, min(10, corpus.tokens // 1000)), 0
    while len(words) > len(SPECIAL_WORDS) and (count := counts[words[-1]]) <= rare:
        is_enough = unknown >= enough and count > last_left_out
        if is_enough or unknown + count > _MOST_UNKNOWN_SHARE * corpus.tokens:
            break
        words.pop()
        unknown, last_left_out = unknown + count, count
    return Vocabulary(words)


def extended_vocabulary(inherited: Vocabulary, corpus: Corpus, new_words: int) -> Vocabulary:
    """The corpus's words lead, since negatives are sampled by rank. The inherited ones follow."""
    own = counted_vocabulary(corpus, new_words).words
    return Vocabulary(dict.fromkeys([*own, *inherited.words]))
