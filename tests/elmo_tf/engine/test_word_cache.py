import numpy as np

from elmo_tf.engine import word_cache


def test_only_new_words_are_encoded_and_the_least_recent_are_forgotten(monkeypatch):
    monkeypatch.setattr(word_cache, "MAX_WORDS", 2)
    asked, long = [], b"x" * 65

    def encode(words):
        asked.append(words)
        return np.array([[word[0]] for word in [*words, b"spare"]])

    cache = word_cache.WordCache(encode)
    for words in [b"a", b"b"], [b"c", b"a", long], [b"a", b"b", b"c", long]:
        assert cache.vectors(words).tolist() == [[word[0]] for word in words]
    assert asked == [[b"a", b"b"], [b"c", long], [b"b", long]]
