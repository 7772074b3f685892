"""The words of a softmax or a word table, and bilm-tf's file of them."""

import contextlib
import json
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from elmo_tf.errors import ElmoWarning, ModelError
from elmo_tf.files.lines import read_lines

SENTENCE_START, SENTENCE_END, UNKNOWN = SPECIAL_WORDS = "<S>", "</S>", "<UNK>"
MARKERS = SENTENCE_START, SENTENCE_END  # Each direction opens with one, and closes with the other.

SKIPPED_LINE = "!!!MAXTERMID"  # bilm-tf gives this line of a vocabulary no id.


class Vocabulary:
    """Words, the three special ones among them. A word's id is its position, or its last one."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def ids(self, tokens: Iterable[str]) -> list[int]:
        unknown = self._ids[UNKNOWN]
        return [self._ids.get(token, unknown) for token in tokens]

    @property
    def distinct_words(self) -> list[str]:
        """The same, but a place that a later one overrides has a name that is no token."""
        return [w if self._ids[w] == k else f"{w}\n{k}" for k, w in enumerate(self.words)]


def read_vocabulary(path: str | os.PathLike, trained: Vocabulary | None = None) -> Vocabulary:
    """For a new softmax, so it refuses a blank or repeated line, unless the file is `trained`."""
    vocabulary, faults = _read(path, len(trained or ()))
    if faults and not (trained and vocabulary.words == trained.words):
        raise ModelError(f"{path}, {faults[0]}. A vocabulary has each word once.")
    return _with_special_words(vocabulary, path)


def read_trained_vocabulary(path: str | os.PathLike, rows: int, source: object) -> Vocabulary:
    """For weights with so many `rows`. As in bilm-tf, a blank or repeated line has a row too."""
    vocabulary, faults = _read(path, rows)
    if faults and len(vocabulary) == rows:
        more = f", one of {len(faults):,} blank or repeated lines" if faults[1:] else ""
        warnings.warn(
            f"{source}, {faults[0]}{more}. As in bilm-tf, each line keeps its row, and a repeated "
            "word uses its last.",
            ElmoWarning,
            2,
        )
    return _with_special_words(vocabulary, source)


def _read(path: str | os.PathLike, rows: int) -> tuple[Vocabulary, list[str]]:
    lines = read_lines(path, remedy="Save it as UTF-8.")
    kept = [(number, line) for number, line in lines if line.strip() != SKIPPED_LINE]
    while len(kept) > rows and not kept[-1][1].strip():
        kept.pop()  # Blank lines at the end shift no word's id.
    words, faults = [_word_of(line) for _, line in kept], []
    line_of: dict[str, int] = {}
    for (number, line), word in zip(kept, words, strict=True):
        if not line.strip():
            faults.append(f"line {number} is blank")
        elif line_of.setdefault(word, number) != number:
            faults.append(f"line {number} repeats {word!r} from line {line_of[word]}")
    return Vocabulary(words), faults


def _with_special_words(vocabulary: Vocabulary, source: object) -> Vocabulary:
    if missing := [word for word in SPECIAL_WORDS if word not in vocabulary.words]:
        raise ModelError(
            f"{source} lacks {', '.join(missing)}. A vocabulary has one word on each line and "
            "nothing else: <S>, </S> and <UNK>, then the rest from the most frequent down."
        )
    return vocabulary


def write_vocabulary(vocabulary: Vocabulary, path: Path) -> None:
    lines = "".join(f"{_line_of(word)}\n" for word in vocabulary.words)
    path.write_text(lines, "utf-8", newline="\n")


def _line_of(word: str) -> str:
    """A word that would not come back from a line of its own is a tab, then a JSON string.

    Other tools still find one word on each line, so they give every other word its right id.
    """
    is_one_line = word.strip().splitlines() == [word] and "\0" not in word
    if is_one_line and not word.startswith("\ufeff") and word != SKIPPED_LINE:
        return word
    return f"\t{json.dumps(word)}"


def _word_of(line: str) -> str:
    if line.startswith('\t"'):
        with contextlib.suppress(ValueError):
            if _line_of(word := json.loads(line)) == line:  # Otherwise, the quotes are the word's.
                return word
    return line.strip()
