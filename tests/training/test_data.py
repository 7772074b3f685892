import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from elmo_tf.layers import CharacterIds
from elmo_tf.readers.text_files import TextFiles
from elmo_tf.text.vocabulary import Vocabulary
from elmo_training import corpus as corpus_module
from elmo_training.batches import batches, shuffled_indices
from elmo_training.corpus import Corpus
from elmo_training.recipe import Recipe

SENTENCES = [[f"s{number}w{place}" for place in range(1 + number % 7)] for number in range(24)]


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "text").write_text("\n\n".join(map(" ".join, SENTENCES)))
    return Corpus.prepare(TextFiles([str(tmp_path / "text")]), tmp_path / "corpus", None)


def take(corpus, count, positions, rows=4, workers=1, worker=0):
    vocabulary = Vocabulary(corpus.most_frequent_words(999))
    dataset = batches(corpus, vocabulary, Recipe(batch_size=rows, unroll_steps=5), 12, positions)
    context = tf.distribute.InputContext(workers, worker, len(positions) // rows)
    return list(dataset(context).take(count).as_numpy_iterator())


@pytest.mark.slow
@given(st.integers(1, 5000) | st.sampled_from([2**16, 2**16 + 1]), st.integers(0, 2**31 - 1))
def test_each_epoch_is_another_permutation(size, seed):
    first, second = shuffled_indices(np.arange(2 * size), size, seed).reshape(2, size).astype(int)
    np.testing.assert_array_equal(np.sort([first, second]), [np.arange(size)] * 2)
    if size > 1000:
        for other in (second, np.arange(size), np.roll(first, 1)):
            assert abs(np.corrcoef(first, other)[0, 1]) < 0.15


def test_rows_are_streams_of_whole_sentences(corpus):
    taken, words = (
        take(corpus, 12, np.zeros((4, 2), int)),
        np.array(corpus.most_frequent_words(999)),
    )
    spellings = np.concatenate([batch.words[batch.inputs] for batch in taken], axis=1)
    targets = words[np.concatenate([batch.targets for batch in taken], axis=1)]
    starts, epoch = np.concatenate([batch.starts for batch in taken]), []
    for row in range(4):
        forward, backward = (
            np.split(t[:, row], np.flatnonzero(starts[:, row])[1:]) for t in targets
        )
        sentences = [list(part[:-1]) for part in forward[:6]]
        assert [part[-1] for part in forward[:6]] == ["</S>"] * 6
        assert [list(part) for part in backward[:6]] == [[*s[::-1], "<S>"] for s in sentences]
        epoch += sentences
        for direction, marker in enumerate(["<S>", "</S>"]):
            inputs = np.where(starts[:, row], marker, np.roll(targets[direction, :, row], 1))
            np.testing.assert_array_equal(
                spellings[direction, :, row], CharacterIds(12)(tf.constant(inputs))
            )
    assert sorted(epoch) == sorted(SENTENCES)


def test_a_worker_goes_on_with_its_own_rows(corpus):
    whole = take(corpus, 9, np.zeros((4, 2), int))
    resumed = take(corpus, 6, whole[2].positions, rows=2, workers=2, worker=1)
    for part, batch in zip(resumed, whole[3:], strict=True):
        np.testing.assert_array_equal(part.targets, batch.targets[:, :, 2:])


def test_counting_is_bounded_and_keeps_the_frequent_words(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_module, "MAX_COUNTED_VOCABULARY", 10)
    (tmp_path / "text").write_text("".join(f"of the <UNK> rare{n} the\n" for n in range(500)))
    corpus = Corpus.prepare(TextFiles([str(tmp_path / "text")]), tmp_path / "corpus", None)
    assert (corpus.sentences, corpus.tokens) == (500, 2500)
    assert len(corpus.word_counts()) <= 20
    assert corpus.most_frequent_words(5) == ["<S>", "</S>", "<UNK>", "the", "of"]
