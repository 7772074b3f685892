"""The characters and words that an ELMoForManyLangs model knows, and the ids of a token."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Self

import numpy as np

from elmo_tf.errors import ModelError

OOV, FILL = "<oov>", "<pad>"
# That package swaps these two, and its weights were trained so.
WORD_START, WORD_END = "<eow>", "<bow>"
MARKERS = "<bos>", "<eos>"  # For <S> and </S>. Each is spelled as one character.


@dataclasses.dataclass(frozen=True, repr=False)
class Dictionaries:
    """Each entry names a row of an embedding. A model without word embeddings has no `words`."""

    characters: Sequence[str]
    words: Sequence[str] = ()

    def __post_init__(self) -> None:
        _check(self.characters, "characters", [OOV, FILL, WORD_START, WORD_END, *MARKERS])
        _check(self.words, "words", [OOV] if self.words else [])

    def ids(self, words: Sequence[str], max_characters: int) -> np.ndarray:
        """Gives int32 `[N, 1 + max_characters]`: each word's row, then its spelling.

        As in bilm-tf, a character's id is its row plus one. Without `words`, a word's row is 0.
        """
        characters, rows = self._character_ids, self._word_rows
        ids = np.full((len(words), 1 + max_characters), self.fill_id, np.int32)
        for row, word in zip(ids, words, strict=True):
            word = word[: max_characters - 2]
            spelling = [WORD_START, *([word] if word in MARKERS else word), WORD_END]
            row[0] = rows.get(word, rows.get(OOV, 0))
            row[1 : 1 + len(spelling)] = [characters.get(c, characters[OOV]) for c in spelling]
        return ids

    @property
    def fill_id(self) -> int:
        """The id that follows a word's end, up to the full number of characters."""
        return self._character_ids[FILL]

    @functools.cached_property
    def _character_ids(self) -> dict[str, int]:
        return {character: row + 1 for row, character in enumerate(self.characters)}

    @functools.cached_property
    def _word_rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def to_json(self) -> bytes:
        values = {"characters": list(self.characters), "words": list(self.words)}
        return json.dumps(values, ensure_ascii=False).encode()

    @classmethod
    def from_json(cls, content: bytes, source: object) -> Self:
        try:
            return cls(**json.loads(content))
        except (ValueError, TypeError, RecursionError):
            raise ModelError(
                f"The dictionaries of {source} are missing or damaged. Copy it again."
            ) from None


def _check(entries: Sequence[str], kind: str, special: list[str]) -> None:
    distinct = {entry for entry in entries if isinstance(entry, str)}
    if len(distinct) < len(entries):
        raise ModelError(f"The dictionary of {kind} must hold strings, and each only once.")
    if missing := [entry for entry in special if entry not in distinct]:
        raise ModelError(
            f"The dictionary of {kind} lacks {', '.join(missing)}. Use the one that the model was "
            "trained with, whole."
        )
