"""The paper's token encoder: convolutions over a word's characters."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from elmo_tf.engine.convolution import strongest_responses
from elmo_tf.errors import InputError
from elmo_tf.layers.character_encoder import CharacterEncoder

ACTIVATIONS = {"relu": tf.nn.relu, "tanh": tf.tanh}


@keras.saving.register_keras_serializable(package="elmo_tf")
class CharCNN(CharacterEncoder):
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
        features = sum(count for _, count in filters)
        super().__init__(
            features, projection_dim, embedding_dim, num_highway, max_characters, **kwargs
        )
        if activation not in ACTIVATIONS:
            raise InputError(f"activation must be 'relu' or 'tanh', not {activation!r}.")
        self.filters = tuple((width, count) for width, count in filters)
        self.activation = activation

    def _build_reader(self) -> None:
        self.kernels, self.biases = [], []
        for index, (width, count) in enumerate(self.filters):
            start = "random_uniform" if self.activation == "relu" else "lecun_normal"
            self.kernels.append(
                self.add_weight((width, self.embedding_dim, count), start, name=f"kernel_{index}")
            )
            self.biases.append(self.add_weight((count,), "zeros", name=f"bias_{index}"))

    def _read(self, words: tf.Tensor, embeddings: tf.Tensor) -> tf.Tensor:
        biases = tf.cast(tf.concat(self.biases, axis=0), self.compute_dtype)
        features = strongest_responses(words, embeddings, self.kernels, self.compute_dtype)
        return ACTIVATIONS[self.activation](features + biases)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "filters": [list(pair) for pair in self.filters],
            "activation": self.activation,
        }
