"""The token encoder of ELMoForManyLangs: its options, arrays, dictionaries and ids."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from elmo_tf.errors import ModelError
from elmo_tf.forks import cached_property
from elmo_tf.spec.architecture import Array, EncoderData
from elmo_tf.spec.parts import CNNOptions, projection_arrays

WORD_EMBEDDINGS = "word_embed"  # Those that it has beside its characters.
OOV, FILL = "<oov>", "<pad>"
# That package swaps these two, and its weights were trained so.
WORD_START, WORD_END = "<eow>", "<bow>"
MARKERS = "<bos>", "<eos>"  # For <S> and </S>. Each is spelled as one character.


@dataclasses.dataclass(frozen=True, repr=False)
class Dictionaries(EncoderData):
    """Each entry names a row of an embedding. A model without word embeddings has no `words`."""

    name = "dictionaries"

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

    @cached_property
    def _character_ids(self) -> dict[str, int]:
        return {character: row + 1 for row, character in enumerate(self.characters)}

    @cached_property
    def _word_rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def fits(self, arrays: Mapping[str, np.ndarray]) -> bool:
        rows = [len(arrays.get(name, ())) for name in ("char_embed", WORD_EMBEDDINGS)]
        return rows == [len(self.characters), len(self.words)]


class ManyLangsCNNOptions(CNNOptions):
    layer = "elmo_tf.layers:ManyLangsCNN"
    format_version, markers, data_class = 3, MARKERS, Dictionaries

    max_characters_per_token: Annotated[int, Field(ge=7, le=1024)]  # Room for `<bos>`.
    n_characters: Annotated[int, Field(ge=1)]
    n_words: Annotated[int, Field(ge=0)] = 0
    word_dim: Annotated[int, Field(ge=0, le=65_536)] = 0

    @property
    def max_characters(self) -> None:
        return None  # Its alphabet is its own.

    @property
    def token_limit(self) -> tuple[int, str]:
        return self.max_characters_per_token - 2, "characters"

    def ids(self, words: Sequence[str], model: Any) -> np.ndarray:
        return model.encoder_data.ids(words, self.max_characters_per_token)

    def fill_id(self, model: Any) -> int:
        return model.encoder_data.fill_id

    def arrays(self, size: int, words: int) -> Iterator[Array]:
        yield from self._arrays_before_projection(self.n_characters, "cnn.")
        if self.word_dim:
            yield Array(WORD_EMBEDDINGS, (self.n_words, self.word_dim), "word_embeddings")
        yield from projection_arrays(
            self.word_dim + self.features, size
        )  # The word's rows come first.

    def layer_arguments(self) -> dict[str, Any]:
        counts = "n_characters", "n_words"  # The layer takes the dictionaries instead.
        return {k: v for k, v in super().layer_arguments().items() if k not in counts}

    @classmethod
    def config_of(cls, layer: Any) -> dict[str, Any]:
        config = super().config_of(layer)
        return config | {"n_characters": len(config["characters"]), "n_words": len(config["words"])}

    def facts(self) -> dict[str, Any]:
        read = f"the first {self.max_characters_per_token - 2} of a token"
        words = f"{self.n_words:,} of size {self.word_dim}" if self.word_dim else "none"
        facts = {"characters": f"{self.n_characters:,} known; {read}", "word embeddings": words}
        return facts | super().facts()


def _check(entries: Sequence[str], kind: str, special: list[str]) -> None:
    distinct = {entry for entry in entries if isinstance(entry, str)}
    if len(distinct) < len(entries):
        raise ModelError(f"The dictionary of {kind} must hold strings, and each only once.")
    if missing := [entry for entry in special if entry not in distinct]:
        raise ModelError(
            f"The dictionary of {kind} lacks {', '.join(missing)}. Use the one that the model was "
            "trained with, whole."
        )
