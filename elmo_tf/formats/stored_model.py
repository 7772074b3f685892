"""A model as files hold it: arrays under bilm-tf's names, and their way into and out of layers."""

import dataclasses
from typing import Any, NamedTuple, Self

import keras
import numpy as np

from elmo_tf.assembly import architecture_from
from elmo_tf.bilm import BiLM
from elmo_tf.config import Architecture
from elmo_tf.errors import ModelError
from elmo_tf.formats.arrays import (
    BACKWARD,
    SOFTMAX,
    WORD_TABLE,
    Arrays,
    Shape,
    bilm_shapes,
    start_state_shapes,
)
from elmo_tf.formats.variable_names import variables_by_name
from elmo_tf.text.tokenizers import Tokenizer
from elmo_tf.text.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class StoredModel:
    architecture: Architecture
    arrays: Arrays  # The biLM's weights and, where it has them, a softmax, a start state, a mix.
    tokenizer: Tokenizer = "whitespace"
    vocabulary: Vocabulary | None = None
    mix_layer_norm: bool = False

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

    def with_vocabulary(self, vocabulary: Vocabulary, source: object) -> Self:
        """Names the rows of the softmax and of the word table, if there is either."""
        if not self.uses_vocabulary:
            return self
        part, name = ("softmax", SOFTMAX[0]) if self.has(SOFTMAX) else ("word table", WORD_TABLE)
        rows = len(self.arrays[name])
        if rows != len(vocabulary):
            raise ModelError(
                f"{source} has {len(vocabulary):,} words, but the model's {part} has {rows:,}. "
                "Use the vocabulary that the model was trained with."
            )
        return dataclasses.replace(self, vocabulary=vocabulary)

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
        return self.vocabulary.words

    def build_bilm(self, dtype: Any = None) -> BiLM:
        bilm = BiLM._from_architecture(self.architecture, dtype, self.table_words)
        assign_arrays(named_variables(bilm), self.arrays)
        return bilm


class Slot(NamedTuple):
    """The variables that one stored array holds, joined along their first axis."""

    variables: list[keras.Variable]
    shape: Shape


def named_variables(bilm: BiLM) -> dict[str, Slot]:
    architecture, variables = architecture_of(bilm), variables_by_name(bilm)
    shapes = dict(bilm_shapes(architecture, len(bilm.token_encoder.words)))
    shapes |= start_state_shapes(architecture)
    return {name: Slot(variables[name], shape) for name, shape in shapes.items()}


def assign_arrays(slots: dict[str, Slot], arrays: Arrays) -> None:
    for name in slots.keys() & arrays.keys():
        variables = slots[name].variables
        for variable, part in zip(variables, np.split(arrays[name], len(variables)), strict=True):
            variable.assign(part.reshape(variable.shape))


def arrays_of(slots: dict[str, Slot]) -> Arrays:
    return {
        name: np.concatenate([v.numpy() for v in variables], dtype=np.float32).reshape(shape)
        for name, (variables, shape) in slots.items()
    }


def architecture_of(bilm: BiLM) -> Architecture:
    return architecture_from(bilm.token_encoder, *bilm.stacks)
