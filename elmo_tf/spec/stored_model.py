"""A model as files hold it: arrays under bilm-tf's names."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np

from elmo_tf.errors import ModelError
from elmo_tf.spec.architecture import BACKWARD, Architecture
from elmo_tf.spec.arrays import SOFTMAX, Arrays
from elmo_tf.spec.manylangs import Dictionaries
from elmo_tf.spec.parts import WORD_EMBEDDINGS, WORD_TABLE
from elmo_tf.text.tokenizers import Tokenizer
from elmo_tf.text.vocabulary import Vocabulary, read_trained_vocabulary


@dataclasses.dataclass(frozen=True)
class StoredModel:
    architecture: Architecture
    arrays: Arrays  # The biLM's weights and, where it has them, a softmax, a start state, a mix.
    tokenizer: Tokenizer = "auto"
    vocabulary: Vocabulary | None = None
    mix_layer_norm: bool = False
    source_format: str = "Keras layer"  # What it was read from, for `elmo-tf info`.
    pools_without_gamma: bool = False  # As the output `default` of some Hub modules does.
    dictionaries: Dictionaries | None = None  # Only ELMoForManyLangs' encoder has them.

    def has(self, names: tuple[str, ...]) -> bool:
        return all(name in self.arrays for name in names)

    @property
    def parameters(self) -> int:
        """Those of the biLM, with its word table if it has one."""
        tables = (self.arrays.get(prefix + WORD_TABLE, ()) for prefix in ("", BACKWARD))
        return self.architecture.parameters + sum(np.size(table) for table in tables)

    @property
    def uses_vocabulary(self) -> bool:
        return self.architecture.reads_words or self.has(SOFTMAX)

    def with_vocabulary(self, path: Path, source: object) -> Self:
        """Names the rows of the softmax and of the word table, if there is either."""
        part, name = ("softmax", SOFTMAX[0]) if self.has(SOFTMAX) else ("word table", WORD_TABLE)
        rows = len(self.arrays.get(name, ()))
        vocabulary = read_trained_vocabulary(path, rows, source)
        if not self.uses_vocabulary:
            return self
        if rows != len(vocabulary):
            raise ModelError(
                f"{source} has {len(vocabulary):,} words, but the model's {part} has {rows:,}. "
                "Use the vocabulary that the model was trained with."
            )
        return dataclasses.replace(self, vocabulary=vocabulary)

    def with_dictionaries(self, content: bytes, source: object) -> Self:
        """Names the rows of ELMoForManyLangs' embeddings, from `Dictionaries.to_json`."""
        found = Dictionaries.from_json(content, source)
        rows = [len(self.arrays.get(name, ())) for name in ("char_embed", WORD_EMBEDDINGS)]
        if rows != [len(found.characters), len(found.words)]:
            raise ModelError(f"The dictionaries of {source} are another model's. Copy it again.")
        return dataclasses.replace(self, dictionaries=found)

    @property
    def table_words(self) -> list[str]:
        """The words of the word table; none for a model that reads characters."""
        if not self.architecture.reads_words:
            return []
        if self.vocabulary is None:
            raise ModelError(
                "This model has a table of words, but no vocabulary. Name the file that it was "
                "trained with: vocab= in Python, --vocab_file in a command."
            )
        return self.vocabulary.distinct_words
