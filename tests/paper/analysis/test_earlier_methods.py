import json
import math
import random

import numpy as np
import pytest

from elmo_paper.analysis import ngram, static_vectors
from elmo_paper.analysis.neighbours import nearest_words
from elmo_tf import InputError
from elmo_tf.loaders.word_vectors import read_word_vectors

TOPICS = ["river", "boat", "shore", "fish"], ["money", "loan", "rate", "debt"]


@pytest.fixture
def text(tmp_path):
    chance = random.Random(0)
    lines = [" ".join(chance.choices(TOPICS[line % 2], k=8)) for line in range(1000)]
    (tmp_path / "text.txt").write_text("\n".join([*lines, "", "rare"]))
    return tmp_path / "text.txt"


@pytest.mark.parametrize("method", ["counts", "word2vec"])
def test_vectors_find_the_topics_and_repeat(cli, text, tmp_path, method):
    for name in "ab":
        cli("vectors", method, text, "--output", tmp_path / name, "--dim", 6, "--seed", 3)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    vectors = read_word_vectors(tmp_path / "a")
    assert vectors.matrix.shape == (8, 6)
    for first, *rest in TOPICS:
        assert {near["word"] for near in nearest_words(vectors, first, 3)} == set(rest)


def test_counts_and_pmi_match_the_obvious_loops(monkeypatch):
    monkeypatch.setattr(static_vectors, "PAIRS_PER_CHUNK", 60)
    monkeypatch.setattr(static_vectors, "CONTEXT_WORDS", 3)
    chance = random.Random(0)
    sentences = [chance.choices("abcde", k=chance.randint(1, 7)) for _ in range(30)]
    expected = np.zeros((4, 3))
    for tokens in sentences:
        for i, word in enumerate(tokens):
            for j, context in enumerate(tokens):
                if word in "abcd" and context in "abc" and 0 < abs(i - j) <= 3:
                    expected["abcd".index(word), "abc".index(context)] += 4 - abs(i - j)
    found = static_vectors.co_occurrences(sentences, list("abcd"), 3)
    np.testing.assert_array_equal(found.toarray(), expected)
    prior = expected.sum(0) ** 0.75 / (expected.sum(0) ** 0.75).sum()
    pmi = np.log(expected / expected.sum(1, keepdims=True) / prior)
    np.testing.assert_allclose(static_vectors.positive_pmi(found).toarray(), pmi.clip(0), atol=1e-6)


def test_mistakes_with_vectors(cli, text, tmp_path):
    def fails(*more, method="counts", source=text, output=tmp_path / "out.txt"):
        return cli.fails("vectors", method, source, "--output", output, *more)

    assert "would overwrite" in fails(output=text)
    assert "not a plain file" in fails(output=tmp_path)
    assert "not a folder" in fails(output=text / "out.txt")
    assert "taken for a model" in fails(output=tmp_path / "out.hdf5")
    assert "rules out standard input" in fails(source="-")
    assert "No such file" in fails(source=tmp_path / "absent")
    assert "Only 8 words" in fails()
    assert "from 1 to 2,048" in fails("--dim", 5000)
    assert "only on word2vec" in fails("--epochs", 2)
    assert "lower --min-count" in fails("--min-count", 9999, method="word2vec")
    assert list(tmp_path.iterdir()) == [text]


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_ngram_probabilities_sum_to_one(order):
    ids = random.Random(0).choices(range(6), [20, 9, 5, 2, 1, 1], k=200)
    ngrams = list(zip(*(ids[start:] for start in range(order)), strict=False))
    model = ngram.fit_kneser_ney(ngrams, order, words=7)
    for context in {*(seen[:-1] for seen in ngrams), (6,) * (order - 1), (6, 5, 0)[4 - order :]}:
        probabilities = [model.unmasked_score(word, context) for word in range(7)]
        assert min(probabilities) > 0
        assert sum(probabilities) == pytest.approx(1)


def test_a_word_that_follows_one_word_only_is_rare_after_others():
    san, francisco, glasses = range(3)
    bigrams = [(san, francisco)] * 50 + [(word, glasses) for word in (3, 4, 5)]
    model = ngram.fit_kneser_ney(bigrams, 2, words=7)
    assert model.unmasked_score(glasses, (6,)) > model.unmasked_score(francisco, (6,))


def test_ngram_perplexity_counts_as_a_bilm_does():
    # Each of <S>, </S>, <UNK> and "a" counts once more: "a" 3/8, <UNK> 2/8, the closing marker 2/8.
    found = ngram.ngram_perplexity(
        [["a", "a", "b"]], [["a", "c"]], ["a"], 1, closed_vocabulary=True
    )
    assert found["perplexity"] == pytest.approx(math.prod([8 / 3, 4, 4]) ** (1 / 3))
    train, test = [list("aab"), list("bab"), list("abba")], [list("abb")]
    mirrored = [[tokens[::-1] for tokens in part] for part in (train, test)]
    assert ngram.ngram_perplexity(*mirrored, ["a", "b"])["perplexity"] == pytest.approx(
        ngram.ngram_perplexity(train, test, ["a", "b"])["perplexity"]
    )
    with pytest.raises(InputError, match="test text has no tokens"):
        ngram.ngram_perplexity(train, [[]], ["a"])


def test_the_ngram_command(cli, text, scoring_model, monkeypatch):
    command = "ngram", text, "--test", text, "--model", scoring_model
    assert 1 < json.loads(cli(*command, "--closed-vocabulary").out)["perplexity"] < 3
    monkeypatch.setattr(ngram, "MAX_NGRAMS", 300)
    assert "at most 100 tokens" in cli.fails(*command)
