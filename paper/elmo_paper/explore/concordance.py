"""A corpus in memory, in which a word's uses are found at once and embedded when asked for."""

import array
import collections
import functools
import os
import random
import sys
import warnings
from typing import Any

import numpy as np

from elmo_paper.analysis import normalised
from elmo_paper.analysis.corpus import Corpus
from elmo_paper.analysis.neighbours import CLUSTERS, COUNT, excerpt
from elmo_tf.errors import ElmoWarning, InputError
from elmo_tf.text.sentence_encoder import SentenceEncoder

MAX_TOKENS = 20_000_000
SAMPLE = 300  # Of a word's sentences: enough for a map, and quick enough to wait for.
CONTEXT = 60  # Tokens on each side of a use, so that a record of any length is quick too.
USES_PER_CLUSTER = 5
EXCERPT = 60  # Characters on each side.


class Concordance:
    def __init__(self, corpus: Corpus, encoder: SentenceEncoder) -> None:
        # With the extra `paper`, which the page does not need without a corpus.
        from elmo_paper.analysis.sense_clusters import senses_of

        self._senses_of, self._encoder = senses_of, encoder
        # A class need not read the teacher's folders: files are named from the one that they share.
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(p)) for p in corpus.paths])
        names = {path: os.path.relpath(path, shared) for path in corpus.paths}
        self._name = " and ".join(names.values()) if len(names) < 3 else f"{len(names):,} files"
        self._size, self._is_whole = 0, True
        self._sentences: list[tuple[list[str], str]] = []  # Each with its file and line.
        self._holding: dict[str, array.array] = collections.defaultdict(lambda: array.array("I"))
        for path, record in corpus.records():
            if self._size >= MAX_TOKENS:
                self._is_whole = False
                message = f"Only the corpus's first {self._size:,} tokens are searched."
                warnings.warn(f"{message} `elmo-tf neighbours` has no limit.", ElmoWarning, 2)
                break
            tokens = list(map(sys.intern, record.tokens))
            for word in set(tokens):
                self._holding[word].append(len(self._sentences))
            self._sentences.append((tokens, f"{names[path]}:{record.line}"))
            self._size += len(tokens)
        if not self._size:
            raise InputError(f"{corpus.name} holds no text.")
        self._sample = functools.lru_cache(16)(self._embedded_sample)

    def about(self) -> dict[str, Any]:
        return {"name": self._name, "tokens": self._size, "is_whole": self._is_whole}

    def look_up(self, word: str, vector: np.ndarray, layer: int) -> dict[str, Any]:
        """A sample of the word's uses, those nearest to `vector`, and their clusters."""
        word = word if word in self._holding else word.lower()
        if word not in self._holding:
            return {"word": word, "sentences": 0}
        uses, vectors, senses = self._sample(word, layer)
        cosines = vectors @ vector
        return {
            "word": word,
            "sentences": len(self._holding[word]),
            "uses": [use | {"cosine": c} for use, c in zip(uses, cosines.tolist(), strict=True)],
            "nearest": np.argsort(-cosines, kind="stable")[:COUNT].tolist(),
            "senses": senses,
        }

    def _embedded_sample(self, word: str, layer: int) -> tuple[list[dict], np.ndarray, dict | None]:
        generator, holding = random.Random(0), self._holding[word]
        occurrences, uses = [], []
        for number in sorted(generator.sample(holding, min(SAMPLE, len(holding)))):
            tokens, source = self._sentences[number]
            at = generator.choice([k for k, token in enumerate(tokens) if token == word])
            occurrences.append((tokens[max(0, at - CONTEXT) : at + CONTEXT + 1], min(at, CONTEXT)))
            uses.append({"excerpt": excerpt(*occurrences[-1], EXCERPT), "source": source})
        arrays = self._encoder.embed_iter((tokens for tokens, _ in occurrences), layer)
        vectors = np.stack(
            [normalised(rows[at]) for (_, at), rows in zip(occurrences, arrays, strict=True)]
        )
        clusters = min(CLUSTERS, len(np.unique(vectors.round(3), axis=0)) // USES_PER_CLUSTER)
        if not clusters:
            return uses, vectors, None
        senses = self._senses_of(word, occurrences, vectors, clusters)
        labels = [
            {
                "phrases": label["phrases"],
                "excerpt": excerpt(use["tokens"], use["position"], EXCERPT),
            }
            for label in senses["labels"]
            for use in label["examples"][:1]
        ]
        return uses, vectors, {**senses, "labels": labels}
