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
from elmo_tf.text.text_files import TextFiles
from elmo_tf.text.vocabulary import SPECIAL_WORDS
from elmo_training.recipe import MAX_COUNTED_VOCABULARY

_FILES = "text", "offsets", "counts.json", "summary.json"
_OFFSET = struct.Struct("<q")
_SPAN = struct.Struct("<qq")


@dataclasses.dataclass(frozen=True)
class Corpus:
    folder: Path
    sentences: int
    tokens: int
    digest: str  # Of the tokens.
    fingerprint: str | None  # Of the files that they came from.

    @classmethod
    def open(cls, folder: Path) -> Self | None:
        if not all((folder / name).exists() for name in _FILES):
            return None
        return cls(folder, **json.loads((folder / "summary.json").read_bytes()))

    @classmethod
    def prepare(cls, files: TextFiles, folder: Path, fingerprint: str | None) -> Self:
        folder.mkdir()
        counts: collections.Counter[str] = collections.Counter()
        digest, sentences, tokens = hashlib.sha256(), 0, 0
        with (folder / "text").open("wb") as text, (folder / "offsets").open("wb") as offsets:
            offsets.write(_OFFSET.pack(0))
            for words in tqdm(files, "Counting", unit=" sentences", disable=None):
                line = "\t".join(words).encode() + b"\n"  # A token may hold a space, never a tab.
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

    def word_counts(self) -> dict[str, int]:
        """From the most frequent word down."""
        return json.loads((self.folder / "counts.json").read_bytes())

    def most_frequent_words(self, size: int) -> list[str]:
        # bilm-tf's vocabulary files give the last of these a meaning of its own.
        reserved = {*SPECIAL_WORDS, "!!!MAXTERMID"}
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
                return text.read(end - start - 1).decode().split("\t")

            yield read
