"""A word's vector from its spelling alone: all but the network that reads the characters."""

from typing import Any

import keras
import tensorflow as tf

from elmo_tf.layers.characters import NUM_CHARACTERS, character_ids
from elmo_tf.layers.highway import Highway
from elmo_tf.layers.products import affine
from elmo_tf.layers.sublayers import inherited
from elmo_tf.layers.token_encoder import TokenEncoder


class CharacterEncoder(TokenEncoder):
    """Embeds characters and reads them into `features`. Highways and a projection follow."""

    max_characters: int

    def __init__(
        self,
        features: int,
        projection_dim: int,
        embedding_dim: int,
        num_highway: int,
        max_characters: int,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("autocast", False)  # It would round ids that come as floats.
        super().__init__(**kwargs)
        self.features = features
        self.projection_dim = projection_dim
        self.embedding_dim = embedding_dim
        self.num_highway = num_highway
        self.max_characters = max_characters
        self.supports_jit = False  # Shapes depend on the words' lengths.

    def _build_reader(self) -> None:
        raise NotImplementedError

    def _read(self, words: tf.Tensor, embeddings: tf.Tensor) -> tf.Tensor:
        """`[N, features]`, from `[N, max_characters]` ids and a row of embeddings for each id."""
        raise NotImplementedError

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        self.embeddings = self.add_weight(
            name="embeddings",
            shape=(NUM_CHARACTERS, self.embedding_dim),
            initializer=keras.initializers.RandomUniform(-1.0, 1.0),
        )
        self._build_reader()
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

    def call(self, character_ids: tf.Tensor) -> tf.Tensor:
        self.check_width(character_ids)
        words = tf.reshape(tf.cast(character_ids, tf.int32), [-1, self.max_characters])
        embeddings = tf.pad(self.embeddings, [[1, 0], [0, 0]])  # Row 0 is for padding.
        features = self._read(words, embeddings)
        for highway in self.highways:
            features = highway(features)
        if self.projection is not None:
            features = affine(features, self.projection, self.projection_bias, self.compute_dtype)
        vectors = tf.where(words[:, :1] > 0, features, tf.zeros([], features.dtype))
        shape = tf.concat([tf.shape(character_ids)[:-1], [self.projection_dim]], axis=0)
        return tf.reshape(vectors, shape)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "projection_dim": self.projection_dim,
            "embedding_dim": self.embedding_dim,
            "num_highway": self.num_highway,
            "max_characters": self.max_characters,
        }
