"""A random sample of each word's uses in a corpus, with their vectors. It waits on disk."""

import array
import collections
import dataclasses
import itertools
import pickle
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, NamedTuple

import numpy as np
from tqdm import tqdm

from elmo_paper.analysis import normalised
from elmo_paper.analysis.corpus import Corpus
from elmo_tf.errors import InputError
from elmo_tf.readers.records import Record
from elmo_tf.text.sentence_encoder import SentenceEncoder

Finder = Callable[[list[str]], Iterable[tuple[str, slice]]]  # A sentence's words, and their tokens.


class Place(NamedTuple):
    file: str
    record: Record
    tokens: slice


@dataclasses.dataclass
class Counts:
    uses: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    sentences: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


def count_words(corpus: Corpus, find: Finder) -> Counts:
    counts, is_empty = Counts(), True
    for tokens in _with_progress(corpus, f"Counting {corpus.name}"):
        words, is_empty = [word for word, _ in find(tokens)], False
        counts.uses.update(words)
        counts.sentences.update(set(words))
    if is_empty:
        raise InputError(f"{corpus.name} holds no text.")
    return counts


class UseSamples:
    """Up to `size` uses of each word, each from a sentence of its own: two in one are too alike.

    `sentences` says how many hold each word. The scratch file has each word's rows side by side,
    and after all rows the sentences that they point to.
    """

    def __init__(
        self, sentences: Mapping[str, int], size: int, seed: int, dim: int, scratch: IO[bytes]
    ) -> None:
        self._sentences, self._size, self._seed, self._scratch = sentences, size, seed, scratch
        places = [(name, np.int64) for name in ("sentence", "start", "stop")]
        self._row = np.dtype([("vector", np.float16, dim), *places])
        sizes = [min(size, count) * self._row.itemsize for count in sentences.values()]
        *starts, self._end = itertools.accumulate(sizes, initial=0)
        self._starts = dict(zip(sentences, starts, strict=True))

    def fill(self, corpus: Corpus, find: Finder, encoder: SentenceEncoder, layer: int) -> None:
        """Embeds each sentence that holds a sampled use, once."""
        sampled, to_embed = itertools.tee(self._sampled(corpus, find))
        arrays = encoder.embed_iter((record.tokens for _, record, _ in to_embed), layer)
        for (file, record, uses), vectors in zip(sampled, arrays, strict=True):
            rows = np.zeros(len(uses), self._row)
            sums = np.array([vectors[tokens].sum(0) for _, tokens in uses])
            rows["vector"], rows["sentence"] = normalised(sums), self._end
            rows["start"], rows["stop"] = np.transpose([(t.start, t.stop) for _, t in uses])
            for (offset, _), row in zip(uses, rows, strict=True):
                self._write(offset, row.tobytes())
            self._end += self._write(self._end, pickle.dumps((file, record)))

    def vectors(self, word: str) -> np.ndarray:
        """`[uses, dim]`, each of length 1."""
        return self._rows(word)["vector"].astype(np.float32)

    def places(self, word: str, indices: Iterable[int]) -> Iterator[Place]:
        for _, sentence, start, stop in self._rows(word)[list(indices)].tolist():
            self._scratch.seek(sentence)
            file, record = pickle.load(self._scratch)
            yield Place(file, record, slice(start, stop))

    def _sampled(
        self, corpus: Corpus, find: Finder
    ) -> Iterator[tuple[str, Record, list[tuple[int, slice]]]]:
        """The sentences to embed, each with its sampled uses and where their rows belong."""
        awaited = {word: self._draw(word) for word in self._sentences}
        seen = dict.fromkeys(awaited, 0)
        for file, record in _with_progress(corpus.records(), f"Embedding {corpus.name}"):
            found = collections.defaultdict(list)
            for word, tokens in find(record.tokens):
                if awaited.get(word):
                    found[word].append(tokens)
            uses = []
            for word, choices in found.items():
                if seen[word] == awaited[word][-1]:
                    awaited[word].pop()
                    offset = self._starts[word] + len(awaited[word]) * self._row.itemsize
                    uses.append((offset, choices[seen[word] % len(choices)]))
                seen[word] += 1
            if uses:
                yield str(file), record, uses
        if any(awaited.values()):
            raise InputError(f"{corpus.name} changed while it was being read. Run this again.")

    def _draw(self, word: str) -> "array.array[int]":
        """Which of the word's sentences to take, the last first. No other word affects that."""
        count = self._sentences[word]
        drawn = random.Random(f"{self._seed} {word}").sample(range(count), min(self._size, count))
        return array.array("I", sorted(drawn, reverse=True))

    def _write(self, offset: int, content: bytes) -> int:
        self._scratch.seek(offset)
        return self._scratch.write(content)

    def _rows(self, word: str) -> np.ndarray:
        self._scratch.seek(self._starts[word])
        size = min(self._size, self._sentences[word]) * self._row.itemsize
        return np.frombuffer(self._scratch.read(size), self._row)


def _with_progress(sentences: Iterable, title: str) -> Iterable:
    return tqdm(sentences, title, unit=" sentences", delay=2, leave=False, disable=None)
