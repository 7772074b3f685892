"""The words of a softmax or a word table, and bilm-tf's file of them."""

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from elmo_tf.errors import ModelError
from elmo_tf.text.lines import read_lines

SENTENCE_START, SENTENCE_END, UNKNOWN = SPECIAL_WORDS = "<S>", "</S>", "<UNK>"

SKIPPED_LINE = "!!!MAXTERMID"  # bilm-tf gives this line of a vocabulary no id.


class Vocabulary:
    """Distinct words, the three special ones among them. A word's id is its position."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def ids(self, tokens: Iterable[str]) -> list[int]:
        unknown = self._ids[UNKNOWN]
        return [self._ids.get(token, unknown) for token in tokens]


def read_vocabulary(path: str | os.PathLike) -> Vocabulary:
    lines = list(read_lines(path, remedy="Save it as UTF-8."))
    while lines and not lines[-1][1].strip():
        lines.pop()  # Blank lines at the end shift no word's id.
    line_of: dict[str, int] = {}
    for number, line in lines:
        if line.strip() == SKIPPED_LINE:
            continue
        word = _word_of(line)
        if not line.strip() or word in line_of:
            fault = f"repeats {word!r} from line {line_of[word]}" if line.strip() else "is blank"
            raise ModelError(f"{path}, line {number} {fault}. A vocabulary has each word once.")
        line_of[word] = number
    missing = [word for word in SPECIAL_WORDS if word not in line_of]
    if missing:
        raise ModelError(
            f"{path} lacks {', '.join(missing)}. A vocabulary has one word on each line and "
            "nothing else: <S>, </S> and <UNK>, then the rest from the most frequent down."
        )
    return Vocabulary(line_of)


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
