"""Remembers the vectors of recent words, since most of a batch's words were in earlier ones."""

import threading
from collections import OrderedDict
from collections.abc import Callable

import numpy as np

MAX_WORDS = 16_384  # 32 MiB for the original model.
MAX_WORD_LENGTH = 64  # Longer ones seldom come again, and would make the keys unbounded.


class WordCache:
    def __init__(self, encode: Callable[[list[str]], np.ndarray]) -> None:
        self._encode = encode
        self._vectors: OrderedDict[str, np.ndarray] = OrderedDict()
        self._lock = threading.Lock()

    def vectors(self, words: list[str]) -> np.ndarray:
        """`[words, P]` for distinct words. Only those that it does not hold are encoded."""
        with self._lock:
            found = {word: self._vectors.pop(word) for word in words if word in self._vectors}
            if new := [word for word in words if word not in found]:
                # Copies, as a view would keep its whole batch alive.
                found.update(zip(new, map(np.copy, self._encode(new)), strict=False))
            self._vectors.update(item for item in found.items() if len(item[0]) <= MAX_WORD_LENGTH)
            while len(self._vectors) > MAX_WORDS:
                self._vectors.popitem(last=False)
        return np.stack([found[word] for word in words])

    def clear(self) -> None:
        with self._lock:
            self._vectors.clear()
