"""The token encoder: a word's vector from its spelling alone."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.character_ids import NUM_CHARACTERS
from elmo_tf.layers.convolution import strongest_responses
from elmo_tf.layers.highway import Highway
from elmo_tf.layers.products import affine
from elmo_tf.layers.sublayers import inherited

ACTIVATIONS = {"relu": tf.nn.relu, "tanh": tf.tanh}


@keras.saving.register_keras_serializable(package="elmo_tf")
class CharCNN(keras.layers.Layer):
    """Maps character ids `[..., max_characters]` to vectors `[..., projection_dim]`.

    Characters are embedded and convolved. Each filter keeps its strongest response in the word.
    Highway layers and a linear projection follow. Padding (ids of 0) gives zeros.

    Args:
        filters: `(width, count)` for each convolution.
        projection_dim: The output's size. There is no projection if the counts add up to it.
        embedding_dim: The size of a character's embedding.
        activation: `"relu"` or `"tanh"`, applied after the maximum.
        num_highway: The number of highway layers.
        max_characters: The ids in a token, the two word markers included.
    """

    def __init__(
        self,
        filters: Sequence[Sequence[int]],
        projection_dim: int,
        embedding_dim: int = 16,
        activation: str = "relu",
        num_highway: int = 2,
        max_characters: int = 50,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("autocast", False)  # It would round ids that come as floats.
        super().__init__(**kwargs)
        if activation not in ACTIVATIONS:
            raise InputError(f"activation must be 'relu' or 'tanh', not {activation!r}.")
        self.filters = tuple((width, count) for width, count in filters)
        self.features = sum(count for _, count in self.filters)
        self.projection_dim = projection_dim
        self.embedding_dim = embedding_dim
        self.activation = activation
        self.num_highway = num_highway
        self.max_characters = max_characters
        self.supports_jit = False  # Shapes depend on the words' lengths.

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        self.embeddings = self.add_weight(
            name="embeddings",
            shape=(NUM_CHARACTERS, self.embedding_dim),
            initializer=keras.initializers.RandomUniform(-1.0, 1.0),
        )
        self.kernels, self.biases = [], []
        for index, (width, count) in enumerate(self.filters):
            start = "random_uniform" if self.activation == "relu" else "lecun_normal"
            self.kernels.append(
                self.add_weight((width, self.embedding_dim, count), start, name=f"kernel_{index}")
            )
            self.biases.append(self.add_weight((count,), "zeros", name=f"bias_{index}"))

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

    def check_width(self, character_ids: tf.Tensor) -> None:
        if character_ids.shape[-1] != self.max_characters:
            raise InputError(
                f"This model reads {self.max_characters} character ids a token, but the input has "
                f"shape {character_ids.shape}. Use CharacterIds({self.max_characters})."
            )

    def call(self, character_ids: tf.Tensor) -> tf.Tensor:
        self.check_width(character_ids)
        words = tf.reshape(tf.cast(character_ids, tf.int32), [-1, self.max_characters])
        embeddings = tf.pad(self.embeddings, [[1, 0], [0, 0]])  # Row 0 is for padding.
        biases = tf.cast(tf.concat(self.biases, axis=0), self.compute_dtype)
        features = strongest_responses(words, embeddings, self.kernels, self.compute_dtype)
        features = ACTIVATIONS[self.activation](features + biases)
        for highway in self.highways:
            features = highway(features)
        if self.projection is not None:
            features = affine(features, self.projection, self.projection_bias, self.compute_dtype)
        vectors = tf.where(words[:, :1] > 0, features, tf.zeros([], features.dtype))
        shape = tf.concat([tf.shape(character_ids)[:-1], [self.projection_dim]], axis=0)
        return tf.reshape(vectors, shape)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*input_shape[:-1], self.projection_dim)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "filters": [list(pair) for pair in self.filters],
            "projection_dim": self.projection_dim,
            "embedding_dim": self.embedding_dim,
            "activation": self.activation,
            "num_highway": self.num_highway,
            "max_characters": self.max_characters,
        }
