"""From a stored model to Keras layers and back, by the parts' tables."""

import inspect
import math
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from elmo_tf.bilm import BiLM
from elmo_tf.errors import ModelError
from elmo_tf.layers import EncoderPair
from elmo_tf.spec.architecture import Architecture, Array, EncoderData, import_layers, part_class
from elmo_tf.spec.arrays import Arrays, Shape
from elmo_tf.spec.stored_model import StoredModel

_DIRECTIONS = "forward", "backward"
_LIBRARIES = "elmo_tf.", "keras."
# A subclass that overrides only these is built differently, but computes the same.
_CONSTRUCTION = "__init__", "build", "get_config", "from_config"


class Slot(NamedTuple):
    """The variables that one stored array holds, joined along their first axis."""

    variables: list[keras.Variable]
    shape: Shape


def build_bilm(model: StoredModel, dtype: Any = None) -> BiLM:
    bilm = new_bilm(model.architecture, dtype, model.table_words, model.encoder_data)
    assign_arrays(named_variables(bilm), model.arrays)
    return bilm


def new_bilm(
    architecture: Architecture,
    dtype: Any = None,
    words: Sequence[str] = (),
    data: EncoderData | None = None,
) -> BiLM:
    """With random weights. A word table needs `words`, and some encoders `data`."""
    stack, encoder = architecture.stack, architecture.encoder
    arguments = {"words": words} if architecture.encoder.reads_words else encoder.layer_arguments()
    arguments |= data.arguments() if data else {}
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
    refuse_own_code(*layers_within(bilm))
    encoder, options = bilm.token_encoder, _options_of(bilm.forward_stack)
    if options != _options_of(bilm.backward_stack):
        raise ModelError("A model file cannot hold a biLM whose two stacks differ in shape.")
    if isinstance(encoder, EncoderPair):
        encoder, options = encoder.forward_encoder, options | {"separate_directions": True}
    return Architecture.from_options(_options_of(encoder) | options, "The biLM")


def _options_of(layer: keras.layers.Layer) -> dict[str, Any]:
    keys = import_layers()
    for cls in filter(keys.__contains__, type(layer).__mro__):
        return {keys[cls]: part_class(keys[cls]).options_of(layer)}
    raise _not_storable(layer)


def refuse_own_code(*layers: keras.layers.Layer) -> None:
    """Refuses a user's subclass that overrides a method, which arrays would silently lose."""
    parts = import_layers()
    for layer in layers:
        classes = type(layer).__mro__
        ours = next(c for c in classes if c in parts or c.__module__.startswith(_LIBRARIES))
        for subclass in classes[: classes.index(ours)]:
            methods = (name for name, value in vars(subclass).items() if inspect.isroutine(value))
            if any(hasattr(ours, name) and name not in _CONSTRUCTION for name in methods):
                raise _not_storable(layer)


def _not_storable(layer: keras.layers.Layer) -> ModelError:
    return ModelError(
        f"{type(layer).__name__} has code of its own, which only Keras can keep. Put the Elmo "
        "layer in a Keras model, and run, save or export that model."
    )


def layers_within(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """It and those in it, at any depth. Only a model lists its layers, so this reads attributes."""
    found: dict[int, keras.layers.Layer] = {}
    waiting = [layer]
    while waiting:
        item = waiting.pop()
        if isinstance(item, keras.layers.Layer) and id(item) not in found:
            found[id(item)] = item
            for value in vars(item).values():
                values = value.values() if isinstance(value, dict) else [value]
                waiting += value if isinstance(value, list | tuple) else values
    return list(found.values())


def named_variables(bilm: BiLM) -> dict[str, Slot]:
    words = len(getattr(bilm.token_encoder, "words", []))
    slots = {array.name: _slot(array, bilm) for array in architecture_of(bilm).arrays(words)}
    named = {id(variable) for slot in slots.values() for variable in slot.variables}
    for weight in bilm.weights:
        if id(weight) not in named:
            raise ModelError(
                f"The weight {weight.path} would be lost: no part's `arrays` lists it."
            )
    return slots


def _slot(array: Array, bilm: BiLM) -> Slot:
    try:
        # The paths are those of a format string, as in "{0.lstms[1].bias}".
        paths = (f"0.{path}" for path in array.weights.split())
        variables = [string.Formatter().get_field(path, [bilm], {})[0] for path in paths]
        shapes = [tuple(variable.shape) for variable in variables]
    except (AttributeError, LookupError):
        shapes = []
    if not shapes or sum(map(math.prod, shapes)) != math.prod(array.shape):
        raise ModelError(
            f"The array {array.name} has the shape {array.shape}, but {array.weights} has "
            f"{shapes or 'no weight'}. A part's `arrays` must match what its layer builds."
        )
    return Slot(variables, array.shape)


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
