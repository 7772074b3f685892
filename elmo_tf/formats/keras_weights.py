"""From a stored model to Keras layers and back, by the parts' tables."""

import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from elmo_tf.bilm import BiLM
from elmo_tf.config import Architecture, import_layers, part_class
from elmo_tf.errors import ModelError
from elmo_tf.formats.arrays import Arrays, Shape
from elmo_tf.formats.stored_model import StoredModel
from elmo_tf.layers import EncoderPair

_DIRECTIONS = "forward", "backward"
# A subclass that defines only these is built differently, but computes the same.
_CONSTRUCTION = "__init__", "get_config", "from_config"


class Slot(NamedTuple):
    """The variables that one stored array holds, joined along their first axis."""

    variables: list[keras.Variable]
    shape: Shape


def build_bilm(model: StoredModel, dtype: Any = None) -> BiLM:
    bilm = new_bilm(model.architecture, dtype, model.table_words)
    assign_arrays(named_variables(bilm), model.arrays)
    return bilm


def new_bilm(architecture: Architecture, dtype: Any = None, words: Sequence[str] = ()) -> BiLM:
    """With random weights. Only a word table needs `words`."""
    stack, encoder = architecture.stack, architecture.encoder
    arguments = {"words": words} if architecture.reads_words else encoder.layer_arguments()
    arguments |= {"projection_dim": stack.projection_dim, "dtype": dtype}
    if architecture.separate_directions:
        halves = (encoder.layer_class()(**arguments, name=name) for name in _DIRECTIONS)
        token_encoder = EncoderPair(*halves, dtype=dtype, name="token_encoder")
    else:
        token_encoder = encoder.layer_class()(**arguments, name="token_encoder")
    arguments = stack.layer_arguments() | {"dtype": dtype}
    forward, backward = (stack.layer_class()(**arguments, name=name) for name in _DIRECTIONS)
    bilm = BiLM(token_encoder, forward, backward, dtype=dtype)
    bilm.build()
    return bilm


def architecture_of(bilm: BiLM) -> Architecture:
    """Refuses a biLM that computes something which no options describe."""
    check_computes_as(bilm, BiLM)
    encoder, options = bilm.token_encoder, _options_of(bilm.forward_stack)
    if options != _options_of(bilm.backward_stack):
        raise ModelError("A model file cannot hold a biLM whose two stacks differ in shape.")
    if isinstance(encoder, EncoderPair):
        check_computes_as(encoder, EncoderPair)
        encoder, options = encoder.forward_encoder, options | {"separate_directions": True}
    return Architecture.from_options(_options_of(encoder) | options, "The biLM")


def _options_of(layer: keras.layers.Layer) -> dict[str, Any]:
    keys = import_layers()
    for cls in filter(keys.__contains__, type(layer).__mro__):
        check_computes_as(layer, cls)
        return {keys[cls]: part_class(keys[cls]).options_of(layer)}
    raise _not_storable(layer)


def check_computes_as(layer: keras.layers.Layer, cls: type) -> None:
    """Refuses a subclass with methods of its own, which a model file would silently lose."""
    ancestry = type(layer).__mro__
    for subclass in ancestry[: ancestry.index(cls)]:
        if any(callable(v) and n not in _CONSTRUCTION for n, v in vars(subclass).items()):
            raise _not_storable(layer)


def _not_storable(layer: keras.layers.Layer) -> ModelError:
    return ModelError(
        f"A model file cannot hold a {type(layer).__name__}, which has code of its own. Put it in "
        "a Keras model, and save or export that."
    )


def named_variables(bilm: BiLM) -> dict[str, Slot]:
    def variable(path: str) -> keras.Variable:
        return string.Formatter().get_field(f"0.{path}", [bilm], {})[0]

    words = len(getattr(bilm.token_encoder, "words", []))
    slots = {
        array.name: Slot([variable(path) for path in array.weights.split()], array.shape)
        for array in architecture_of(bilm).arrays(words)
    }
    named = {id(variable) for slot in slots.values() for variable in slot.variables}
    for weight in bilm.weights:
        if id(weight) not in named:
            raise ModelError(f"A model file cannot hold {weight.path}: no part's table names it.")
    return slots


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
