"""Section 3.1 of the paper: x_k, a token's vector without any context.

A token encoder is a layer that maps ids `[N, max_characters]` to vectors `[N, P]`. Any Keras layer
with that `call` and a `max_characters` will do. The base classes here hold what ours share.
"""

from typing import Any

import keras
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.base import Layer
from elmo_tf.layers.characters import character_ids
from elmo_tf.layers.highway import Highway
from elmo_tf.layers.weights import inherited
from elmo_tf.text.spelling import FILL_ID, NUM_CHARACTERS
from elmo_tf.text.vocabulary import MARKERS


class TokenEncoder(Layer):
    """Maps the ids of words to vectors `[..., projection_dim]`."""

    projection_dim: int
    max_characters: int | None = None  # None where it does not read bilm-tf's character ids.
    directions = 1  # 2 where the output is `[forward; backward]`, a half for each stack.
    markers = MARKERS  # The tokens that go before and after each sentence.

    def __init__(self, **kwargs: Any) -> None:
        kwargs.setdefault("autocast", False)  # It would round ids that come as floats.
        super().__init__(**kwargs)
        self.supports_jit = False  # XLA has no strings, and no shapes that depend on values.

    @property
    def words(self) -> list[str]:
        """The words that it has a table of. There are none where it reads characters."""
        return []

    def ids(self, words: tf.Tensor) -> tf.Tensor:
        """What the layer takes for these `[N]` strings."""
        raise NotImplementedError

    def dtype_of_input(self, shape: tuple[int | None, ...]) -> str:
        return "string" if self.max_characters is None else "int32"

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        tokens = input_shape if self.max_characters is None else input_shape[:-1]
        return (*tokens, self.projection_dim)


class CharacterEncoder(TokenEncoder):
    """The weights that `CharCNN` and `CharLSTM` both have. char_cnn.py has their equations."""

    max_characters: int
    num_characters, fill_id = NUM_CHARACTERS, FILL_ID  # An encoder may have its own alphabet.

    def __init__(
        self,
        features: int,
        projection_dim: int,
        embedding_dim: int,
        num_highway: int,
        max_characters: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.features = features
        self.projection_dim = projection_dim
        self.embedding_dim = embedding_dim
        self.num_highway = num_highway
        self.max_characters = max_characters

    def build_features(self) -> None:
        """Adds the weights that turn a word's embedded characters into its `features`."""
        raise NotImplementedError

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        self.embeddings = self.add_weight(
            name="embeddings",
            shape=(self.num_characters, self.embedding_dim),
            initializer=keras.initializers.RandomUniform(-1.0, 1.0),
        )
        self.build_features()
        self.highways = [
            Highway(name=f"highway_{index}", **inherited(self)) for index in range(self.num_highway)
        ]
        for highway in self.highways:
            highway.build((None, self.features))
        self.projection = None
        if self.features != self.projection_dim:
            shape = (self.features, self.projection_dim)
            self.projection = self.add_weight(shape, "lecun_normal", name="projection")
            self.projection_bias = self.add_weight(shape[1:], "zeros", name="projection_bias")

    def ids(self, words: tf.Tensor) -> tf.Tensor:
        return character_ids(words, self.max_characters)

    def flatten_words(self, ids: tf.Tensor) -> tf.Tensor:
        """From `[..., max_characters]` to `[N, max_characters]`."""
        return tf.reshape(token_ids(self, ids), [-1, self.max_characters])

    def unflatten_words(self, vectors: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """From `[N, P]` back to `[..., P]`, with zeros where `ids` are padding."""
        shape = tf.concat([tf.shape(ids)[:-1], [self.projection_dim]], axis=0)
        return tf.where(ids[..., :1] > 0, tf.reshape(vectors, shape), tf.zeros([], vectors.dtype))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "projection_dim": self.projection_dim,
            "embedding_dim": self.embedding_dim,
            "num_highway": self.num_highway,
            "max_characters": self.max_characters,
        }


def token_ids(encoder: keras.layers.Layer, tokens: tf.Tensor) -> tf.Tensor:
    """What `encoder` takes, for `[N]` strings or for character ids that a user made."""
    width = encoder.max_characters
    if tokens.dtype == tf.string:
        is_ours = isinstance(encoder, TokenEncoder)
        return encoder.ids(tokens) if is_ours else character_ids(tokens, width)
    if width is None:
        raise InputError("This model reads whole words, not character ids. Give it strings.")
    if tokens.shape[-1] != width:
        raise InputError(
            f"This model reads {width} character ids a token, but the input has "
            f"{tokens.shape[-1]}. Use CharacterIds({width})."
        )
    return tf.cast(tokens, tf.int32)


def markers_of(encoder: keras.layers.Layer) -> tuple[str, str]:
    return getattr(encoder, "markers", TokenEncoder.markers)


def for_directions(encoder: keras.layers.Layer, vectors: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """What the forward and the backward stack read of the encoder's output, in float32."""
    parts = tf.split(tf.cast(vectors, tf.float32), getattr(encoder, "directions", 1), axis=-1)
    return parts[0], parts[-1]
