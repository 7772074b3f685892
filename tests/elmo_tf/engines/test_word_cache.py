import numpy as np

from elmo_tf.engines import word_cache


def test_only_new_words_are_encoded_and_the_least_recent_are_forgotten(monkeypatch):
    monkeypatch.setattr(word_cache, "MAX_WORDS", 2)
    asked, long = [], "x" * 65

    def encode(words):
        asked.append(words)
        return np.array([[ord(word[0])] for word in [*words, "spare"]])

    cache = word_cache.WordCache(encode)
    for words in ["a", "b"], ["c", "a", long], ["a", "b", "c", long]:
        assert cache.vectors(words).tolist() == [[ord(word[0])] for word in words]
    assert asked == [["a", "b"], ["c", long], ["b", long]]
