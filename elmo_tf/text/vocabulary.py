"""The words of a softmax or a word table, and bilm-tf's file of them."""

import os
from collections.abc import Iterable
from pathlib import Path

from elmo_tf.errors import ModelError
from elmo_tf.text.lines import read_lines
from elmo_tf.variants.word_ids import SPECIAL_WORDS, UNKNOWN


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
    lines = [(n, line.strip()) for n, line in read_lines(path, remedy="Save it as UTF-8.")]
    while lines and not lines[-1][1]:
        lines.pop()  # Blank lines at the end shift no word's id.
    line_of: dict[str, int] = {}
    for number, word in lines:
        if not word or word in line_of:
            fault = f"repeats {word!r} from line {line_of[word]}" if word else "is blank"
            raise ModelError(f"{path}, line {number} {fault}. A vocabulary has each word once.")
        if word != "!!!MAXTERMID":  # bilm-tf gives this line no id.
            line_of[word] = number
    missing = [word for word in SPECIAL_WORDS if word not in line_of]
    if missing:
        raise ModelError(
            f"{path} lacks {', '.join(missing)}. A vocabulary has one word on each line and "
            "nothing else: <S>, </S> and <UNK>, then the rest from the most frequent down."
        )
    return Vocabulary(line_of)


def write_vocabulary(vocabulary: Vocabulary, path: Path) -> None:
    path.write_text("".join(f"{word}\n" for word in vocabulary.words), "utf-8", newline="\n")
