"""word2vec with negative sampling (Mikolov et al. 2013), through gensim."""

import dataclasses
from collections.abc import Iterator

from gensim.models.word2vec import MAX_WORDS_IN_BATCH, Word2Vec

from elmo_paper.analysis.word_counts import MAX_WORDS, Files, checked_text, frequent_words
from elmo_tf.formats.word_vectors import WordVectors
from elmo_tf.text.sentences import check_count
from elmo_tf.text.text_files import TextFiles

MAX_EPOCHS = 1000


@dataclasses.dataclass
class _Pieces:
    """gensim would silently drop the end of a very long sentence."""

    text: TextFiles

    def __iter__(self) -> Iterator[list[str]]:
        for tokens in self.text:
            for start in range(0, len(tokens), MAX_WORDS_IN_BATCH):
                yield tokens[start : start + MAX_WORDS_IN_BATCH]


def word2vec_vectors(
    files: Files,
    dim: int = 100,
    window: int = 5,
    min_count: int = 3,
    seed: int = 0,
    max_words: int = MAX_WORDS,
    epochs: int = 5,
    skip_gram: bool = False,
) -> WordVectors:
    """Learns by CBOW unless `skip_gram`. One thread trains, so that a seed repeats a result."""
    text = checked_text(files, dim, window, seed)
    check_count("epochs", epochs, MAX_EPOCHS)
    counts = frequent_words(text, min_count, max_words)
    model = Word2Vec(
        vector_size=dim, window=window, min_count=1, sg=skip_gram, seed=seed, workers=1
    )
    model.build_vocab_from_freq(counts)
    model.train(_Pieces(text), total_words=sum(map(len, text)), epochs=epochs)
    return WordVectors(counts, model.wv[list(counts)])
