"""The model that an `Elmo` layer holds."""

import dataclasses

import keras

from elmo_tf.elmo import Elmo
from elmo_tf.errors import InputError, ModelError
from elmo_tf.layers.token_encoder import markers_of
from elmo_tf.loaders.keras_weights import (
    architecture_of,
    arrays_of,
    layers_within,
    named_variables,
    refuse_own_code,
)
from elmo_tf.spec.arrays import MIX
from elmo_tf.spec.stored_model import Mix, Outline, StoredModel
from elmo_tf.text.vocabulary import Vocabulary


def stored_model_of(layer: Elmo, mix: int = 0) -> StoredModel:
    """A copy of the layer's biLM and of one mix.

    A mix with `layer_norm="batch"` is left out: a sentence's vectors would depend on its batch.
    """
    refuse_own_code(layer, layer.mixes[mix])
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
        return Outline(bilm.num_layers, bilm.dim, markers_of(bilm.token_encoder), limit, True)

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
