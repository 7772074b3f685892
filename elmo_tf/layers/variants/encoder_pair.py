"""A token encoder for each direction, as in TagLM (Peters et al. 2017)."""

from typing import Any, Self

import keras
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.token_encoder import TokenEncoder, markers_of
from elmo_tf.layers.weights import freeze_with

_PARTS = "forward_encoder", "backward_encoder"


@keras.saving.register_keras_serializable(package="elmo_tf")
class EncoderPair(TokenEncoder):
    """Gives `[forward; backward]` for each token, of which each stack reads its own half.

    A biLM with this encoder is two language models that share no weights.
    """

    directions = 2

    def __init__(
        self, forward_encoder: TokenEncoder, backward_encoder: TokenEncoder, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        forward, backward = (
            (type(encoder), encoder.get_config() | {"name": None, "trainable": None})
            for encoder in (forward_encoder, backward_encoder)
        )
        if forward_encoder is backward_encoder or forward != backward:
            raise InputError("An EncoderPair takes two layers, made with the same arguments.")
        self.forward_encoder = forward_encoder
        self.backward_encoder = backward_encoder
        self.projection_dim = 2 * forward_encoder.projection_dim
        self.max_characters = forward_encoder.max_characters
        self.markers = markers_of(forward_encoder)
        freeze_with(self, forward_encoder, backward_encoder)

    @property
    def words(self) -> list[str]:
        return self.forward_encoder.words

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        for encoder in (self.forward_encoder, self.backward_encoder):
            if not encoder.built:
                encoder.build(None)

    def ids(self, words: tf.Tensor) -> tf.Tensor:
        return self.forward_encoder.ids(words)

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.concat([self.forward_encoder(ids), self.backward_encoder(ids)], axis=-1)

    def get_config(self) -> dict[str, Any]:
        parts = {name: keras.layers.serialize(getattr(self, name)) for name in _PARTS}
        return {**super().get_config(), **parts}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {name: keras.layers.deserialize(config[name]) for name in _PARTS})
