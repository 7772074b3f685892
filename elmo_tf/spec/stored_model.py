"""A model as files hold it: arrays under bilm-tf's names."""

import contextlib
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from elmo_tf.errors import ModelError
from elmo_tf.spec.architecture import BACKWARD, Architecture, EncoderData
from elmo_tf.spec.arrays import MIX, SOFTMAX, Arrays
from elmo_tf.spec.parts import WORD_TABLE
from elmo_tf.text.tokenizers import Tokenizer
from elmo_tf.text.vocabulary import Vocabulary, read_trained_vocabulary


class Mix(NamedTuple):
    scalars: np.ndarray
    gamma: np.ndarray
    layer_norm: bool


class Outline(NamedTuple):
    """What is known of a model before it runs."""

    num_layers: int
    dim: int
    markers: tuple[str, str]
    token_limit: tuple[int, str] | None
    is_recurrent: bool
    sentence_markers: bool


class Model(Protocol):
    """What an `Embedder` holds: a `StoredModel`, or a user's own layer that it has borrowed."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def outline(self) -> Outline: ...

    @property
    def mix(self) -> Mix | None: ...


@dataclasses.dataclass(frozen=True)
class StoredModel:
    architecture: Architecture
    arrays: Arrays  # The biLM's weights and, where it has them, a softmax, a start state, a mix.
    tokenizer: Tokenizer = "auto"
    vocabulary: Vocabulary | None = None
    mix_layer_norm: bool = False
    source_format: str = "Keras layer"  # What it was read from, for `elmo-tf info`.
    pools_without_gamma: bool = False  # As the output `default` of some Hub modules does.
    encoder_data: EncoderData | None = None

    def has(self, names: tuple[str, ...]) -> bool:
        return all(name in self.arrays for name in names)

    @property
    def outline(self) -> Outline:
        encoder, stack = self.architecture.encoder, self.architecture.stack
        shape = stack.n_layers + 1, 2 * stack.projection_dim
        reading = stack.is_recurrent, self.architecture.sentence_markers
        return Outline(*shape, encoder.markers, encoder.token_limit, *reading)

    @property
    def mix(self) -> Mix | None:
        scalars, gamma = map(self.arrays.get, MIX)
        return (
            None if scalars is None or gamma is None else Mix(scalars, gamma, self.mix_layer_norm)
        )

    @property
    def parameters(self) -> int:
        """Those of the biLM, with its word table if it has one."""
        tables = (self.arrays.get(prefix + WORD_TABLE, ()) for prefix in ("", BACKWARD))
        return self.architecture.parameters + sum(np.size(table) for table in tables)

    @property
    def uses_vocabulary(self) -> bool:
        return self.architecture.encoder.reads_words or self.has(SOFTMAX)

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

    def with_encoder_data(self, read: Callable[[str], bytes], source: object) -> Self:
        """Adds the encoder's further data, if it has any. `read` gives the JSON of a name."""
        if (kind := self.architecture.encoder.data_class) is None:
            return self
        problem = "are missing or damaged"
        with contextlib.suppress(
            json.JSONDecodeError, UnicodeError, TypeError, LookupError, OSError, RecursionError
        ):
            if (data := kind(**json.loads(read(kind.name)))).fits(self.arrays):
                return dataclasses.replace(self, encoder_data=data)
            problem = "are another model's"
        raise ModelError(f"The {kind.name} of {source} {problem}. Copy it again.")

    @property
    def table_words(self) -> list[str]:
        """The words of the word table; none for a model that reads characters."""
        if not self.architecture.encoder.reads_words:
            return []
        if self.vocabulary is None:
            raise ModelError(
                "This model has a table of words, but no vocabulary. Name the file that it was "
                "trained with: vocab= in Python, --vocab_file in a command."
            )
        return self.vocabulary.distinct_words
