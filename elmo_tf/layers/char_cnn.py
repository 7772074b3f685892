"""The token encoder: a word's vector from its spelling alone."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.character_ids import FILL_ID, NUM_CHARACTERS
from elmo_tf.layers.highway import Highway
from elmo_tf.layers.products import affine
from elmo_tf.layers.sublayers import inherited

ACTIVATIONS = {"relu": tf.nn.relu, "tanh": tf.tanh}
WORDS_PER_GROUP = 128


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
        features = self._in_groups_of_like_length(self._convolution(), words)
        features = ACTIVATIONS[self.activation](
            features + tf.cast(tf.concat(self.biases, axis=0), self.compute_dtype)
        )
        for highway in self.highways:
            features = highway(features)
        if self.projection is not None:
            features = affine(features, self.projection, self.projection_bias, self.compute_dtype)
        vectors = tf.where(words[:, :1] > 0, features, tf.zeros([], features.dtype))
        shape = tf.concat([tf.shape(character_ids)[:-1], [self.projection_dim]], axis=0)
        return tf.reshape(vectors, shape)

    def _convolution(self) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
        """A function from words and their greatest length to each filter's strongest response."""
        embeddings = tf.pad(self.embeddings, [[1, 0], [0, 0]])  # Row 0 is for padding.
        # Padded with zeros to one width, all filters make a single matrix.
        widest = max(width for width, _ in self.filters)
        kernels = [tf.pad(k, [[0, widest - k.shape[0]], [0, 0], [0, 0]]) for k in self.kernels]
        kernel = tf.reshape(tf.concat(kernels, axis=-1), [-1, self.features])
        embeddings, kernel = (tf.cast(part, self.compute_dtype) for part in (embeddings, kernel))
        last_position = [self.max_characters - w for w, count in self.filters for _ in range(count)]

        def strongest_responses(words: tf.Tensor, longest: tf.Tensor) -> tf.Tensor:
            # Windows past the longest word hold only fill, so the first stands for them all.
            positions = tf.range(tf.minimum(longest + 1, self.max_characters))[:, None]
            places = tf.minimum(positions + tf.range(widest), self.max_characters - 1)
            windows = tf.transpose(tf.gather(words, places, axis=1), [1, 0, 2])
            embedded = tf.gather(embeddings, windows)  # [positions, words, widest, embedding]
            responses = tf.reshape(embedded, [-1, kernel.shape[0]]) @ kernel
            responses = tf.reshape(responses, [tf.size(positions), -1, kernel.shape[1]])
            # A filter does not count where it would hang over the token's end.
            overhang = tf.cast(tf.where(positions > last_position, -np.inf, 0.0), responses.dtype)
            return tf.reduce_max(responses + overhang[:, None], axis=0)

        return strongest_responses

    def _in_groups_of_like_length(
        self, function: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], words: tf.Tensor
    ) -> tf.Tensor:
        """Applies `function(words, longest)` so that short words do not pay for long ones."""
        is_spelling = (words != FILL_ID) & (words != 0)
        lengths = tf.reduce_max(tf.where(is_spelling, tf.range(self.max_characters) + 1, 0), axis=1)
        order = tf.argsort(lengths)
        groups = tf.maximum(1, -(-tf.size(order) // WORDS_PER_GROUP))

        def add_group(index: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            members = order[index * WORDS_PER_GROUP : (index + 1) * WORDS_PER_GROUP]
            longest = tf.maximum(0, tf.reduce_max(tf.gather(lengths, members)))
            return index + 1, done.write(index, function(tf.gather(words, members), longest))

        done = tf.TensorArray(
            self.compute_dtype, groups, element_shape=[None, self.features], infer_shape=False
        )
        _, done = tf.while_loop(
            lambda index, _: index < groups, add_group, (0, done), parallel_iterations=2
        )
        return tf.gather(done.concat(), tf.math.invert_permutation(order))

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
