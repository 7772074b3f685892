"""The training text, tokenised once into a form in which any sentence can be read directly."""

import collections
import contextlib
import dataclasses
import hashlib
import json
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from tqdm import tqdm

from elmo_tf.errors import InputError
from elmo_tf.text.vocabulary import SKIPPED_LINE, SPECIAL_WORDS
from elmo_training.job import CorpusFiles
from elmo_training.recipe import MAX_COUNTED_VOCABULARY

CORPUS_FILES = "text", "offsets", "counts.json", "summary.json"
_OFFSET = struct.Struct("<q")
_SPAN = struct.Struct("<qq")

# Tabs separate tokens, so a tab inside one is stored as a byte that UTF-8 never uses.
_TAB_IN_TOKEN = b"\xff"


def _encode(tokens: list[str]) -> bytes:
    """Sentences are found by their offsets, so a token may hold a line break too."""
    line = "\t".join(tokens).encode()
    if line.count(b"\t") >= len(tokens):
        line = b"\t".join(token.encode().replace(b"\t", _TAB_IN_TOKEN) for token in tokens)
    return line + b"\n"


def _decode(line: bytes) -> list[str]:
    return [token.replace(_TAB_IN_TOKEN, b"\t").decode() for token in line[:-1].split(b"\t")]


@dataclasses.dataclass(frozen=True)
class Corpus:
    folder: Path
    sentences: int
    tokens: int
    digest: str  # Of the tokens.
    fingerprint: str | None  # Of the files that they came from.

    @classmethod
    def open(cls, folder: Path) -> Self | None:
        if not all((folder / name).exists() for name in CORPUS_FILES):
            return None
        return cls(folder, **json.loads((folder / "summary.json").read_bytes()))

    @classmethod
    def prepare(cls, files: CorpusFiles, folder: Path, fingerprint: str | None) -> Self:
        folder.mkdir()
        counts: collections.Counter[str] = collections.Counter()
        digest, sentences, tokens = hashlib.sha256(), 0, 0
        with (folder / "text").open("wb") as text, (folder / "offsets").open("wb") as offsets:
            offsets.write(_OFFSET.pack(0))
            for words in tqdm(files, "Counting", unit=" sentences", disable=None):
                line = _encode(words)
                text.write(line)
                offsets.write(_OFFSET.pack(text.tell()))
                digest.update(line)
                sentences, tokens = sentences + 1, tokens + len(words)
                counts.update(words)
                if len(counts) > 2 * MAX_COUNTED_VOCABULARY:  # Forget the rarest, to bound memory.
                    counts = collections.Counter(dict(counts.most_common(MAX_COUNTED_VOCABULARY)))
        if not sentences:
            raise InputError(
                f"There is no text to train on in {', '.join(map(str, files.paths[:3]))}."
            )
        (folder / "counts.json").write_text(json.dumps(dict(counts.most_common())))
        corpus = cls(folder, sentences, tokens, digest.hexdigest(), fingerprint)
        summary = {name: value for name, value in vars(corpus).items() if name != "folder"}
        (folder / "summary.json").write_text(json.dumps(summary))
        return corpus

    @property
    def predictions(self) -> int:
        """Those of an epoch, in each direction: every token, and every sentence's end."""
        return self.tokens + self.sentences

    def word_counts(self) -> dict[str, int]:
        """From the most frequent word down."""
        return json.loads((self.folder / "counts.json").read_bytes())

    def most_frequent_words(self, size: int) -> list[str]:
        reserved = {*SPECIAL_WORDS, SKIPPED_LINE}
        return [*SPECIAL_WORDS, *(w for w in self.word_counts() if w not in reserved)][:size]

    @contextlib.contextmanager
    def reader(self) -> Iterator[Callable[[int], list[str]]]:
        """Yields a function from a sentence's number to its tokens."""
        with (
            (self.folder / "text").open("rb", buffering=0) as text,
            (self.folder / "offsets").open("rb", buffering=0) as offsets,
        ):

            def read(number: int) -> list[str]:
                offsets.seek(number * _OFFSET.size)
                start, end = _SPAN.unpack(offsets.read(_SPAN.size))
                text.seek(start)
                return _decode(text.read(end - start))

            yield read
