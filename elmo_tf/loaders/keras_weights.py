"""From a stored model to Keras layers and back, by the parts' tables."""

import dataclasses
import inspect
import math
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from elmo_tf.bilm import BiLM
from elmo_tf.elmo import Elmo
from elmo_tf.errors import InputError, ModelError
from elmo_tf.forks import check_tensorflow_can_run
from elmo_tf.layers import EncoderPair
from elmo_tf.layers.base import layers_within
from elmo_tf.layers.token_encoder import markers_of
from elmo_tf.spec.architecture import Architecture, Array, EncoderData, import_layers, part_class
from elmo_tf.spec.arrays import MIX, Arrays, Shape
from elmo_tf.spec.stored_model import Mix, Outline, StoredModel
from elmo_tf.text.vocabulary import Vocabulary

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
    check_tensorflow_can_run()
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
    bilm = BiLM(token_encoder, forward, backward, architecture.sentence_markers, dtype=dtype)
    bilm.build()
    return bilm


def architecture_of(bilm: BiLM) -> Architecture:
    """Refuses a biLM that computes something which no options describe."""
    refuse_own_code(*layers_within(bilm))
    encoder, options = bilm.token_encoder, _options_of(bilm.forward_stack)
    if options != _options_of(bilm.backward_stack):
        raise ModelError("A model file cannot hold a biLM whose two stacks differ in shape.")
    options["sentence_markers"] = bilm.sentence_markers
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


def stored_model_of(layer: Elmo, mix: int = 0) -> StoredModel:
    """A copy of the layer's biLM and of one mix.

    A mix with `layer_norm="batch"` is left out: a sentence's vectors would depend on its batch.
    """
    refuse_own_code(layer, layer.mixes[mix])
    layer.bilm.require_weights()
    architecture, chosen = architecture_of(layer.bilm), layer.mixes[mix]
    arrays = arrays_of(named_variables(layer.bilm))
    if chosen.layer_norm != "batch":
        arrays |= dict(zip(MIX, chosen.get_weights(), strict=True))
    encoder, data = layer.bilm.token_encoder, None
    if kind := architecture.encoder.data_class:
        config = getattr(encoder, "forward_encoder", encoder).get_config()
        data = kind(**{field.name: config[field.name] for field in dataclasses.fields(kind)})
    words = Vocabulary(encoder.words) if architecture.encoder.reads_words else None
    layer_norm = chosen.layer_norm is True
    return StoredModel(architecture, arrays, layer.tokenizer, words, layer_norm, encoder_data=data)


@dataclasses.dataclass(frozen=True)
class BorrowedLayer:
    """An `Elmo` layer with a user's own encoder or stack, which only Keras can run or keep."""

    layer: Elmo
    tokenizer: str

    @property
    def outline(self) -> Outline:
        bilm, width = self.layer.bilm, self.layer.bilm.token_encoder.max_characters
        limit = (width - 2, "bytes") if width else None
        markers = markers_of(bilm.token_encoder)
        return Outline(bilm.num_layers, bilm.dim, markers, limit, True, bilm.sentence_markers)

    @property
    def mix(self) -> Mix | None:
        mix = self.layer.mixes[0]
        scalars, gamma = mix.get_weights()
        return None if mix.layer_norm == "batch" else Mix(scalars, gamma, bool(mix.layer_norm))


def copy_or_borrow(model: object) -> StoredModel | BorrowedLayer:
    """A copy of a model's Elmo layer, where a model file could hold one."""
    if not isinstance(model, keras.layers.Layer):
        raise InputError(f"Expected a name, a path or a URL, not {model!r:.60}.")
    layer = only_elmo_layer(model, "The model")
    refuse_own_code(layer, layer.bilm, layer.mixes[0])  # An Embedder goes round these three.
    layer.bilm.require_weights()
    try:
        return stored_model_of(layer)
    except ModelError:
        return BorrowedLayer(layer, layer.tokenizer)


def elmo_layers(layer: keras.layers.Layer) -> list[Elmo]:
    return [inner for inner in layers_within(layer) if isinstance(inner, Elmo)]


def only_elmo_layer(layer: keras.layers.Layer, source: object) -> Elmo:
    found = elmo_layers(layer)
    if len(found) != 1:
        remedy = " In Python, pass the one that you want: model.get_layer(name)." * bool(found)
        raise InputError(f"{source} holds {len(found)} Elmo layers, not one.{remedy}")
    return found[0]
