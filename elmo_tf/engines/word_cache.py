"""Remembers the vectors of recent words, since most of a batch's words were in earlier ones."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable

import numpy as np

MAX_WORDS = 16_384  # 32 MiB for the original model.
MAX_WORD_LENGTH = 64  # Longer ones seldom come again, and would make the keys unbounded.


class WordCache:
    """Threads share it with no lock, which a fork could inherit: each step on it is atomic."""

    def __init__(self, encode: Callable[[list[str]], np.ndarray]) -> None:
        self._encode = encode
        self._vectors: OrderedDict[str, np.ndarray] = OrderedDict()

    def vectors(self, words: list[str]) -> np.ndarray:
        """`[words, P]` for distinct words. Only those that it does not hold are encoded."""
        found = {word: own for word in words if (own := self._vectors.get(word)) is not None}
        if new := [word for word in words if word not in found]:
            # Copies, as a view would keep its whole batch alive.
            found.update(zip(new, map(np.copy, self._encode(new)), strict=False))
        with contextlib.suppress(KeyError):  # Another thread has emptied it.
            for word, vector in found.items():
                if len(word) <= MAX_WORD_LENGTH:
                    self._vectors.pop(word, None)
                    self._vectors[word] = vector
            while len(self._vectors) > MAX_WORDS:
                self._vectors.popitem(last=False)
        return np.stack([found[word] for word in words])

    def clear(self) -> None:
        self._vectors.clear()
