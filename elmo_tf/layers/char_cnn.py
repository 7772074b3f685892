"""Section 3.4 of the paper: a token's vector from its characters (Kim et al. 2016).

    e_i = E[character_i]
    x   = activation([max_i([e_i; ...; e_{i+w-1}] W) + b  for each filter, of width w])
    x   = highway(x), for each highway layer
    x_k = x W_proj + b_proj

Shapes: N words, C characters, E the size of a character's embedding, P the output size.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.token_encoder import CharacterEncoder
from elmo_tf.layers.weights import affine, read_as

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

    def build_features(self) -> None:
        self.kernels, self.biases = [], []
        for index, (width, count) in enumerate(self.filters):
            start = "random_uniform" if self.activation == "relu" else "lecun_normal"
            self.kernels.append(
                self.add_weight((width, self.embedding_dim, count), start, name=f"kernel_{index}")
            )
            self.biases.append(self.add_weight((count,), "zeros", name=f"bias_{index}"))

    def call(self, character_ids: tf.Tensor) -> tf.Tensor:
        words, dtype = self.flatten_words(character_ids), self.compute_dtype  # [N, C]
        table = tf.pad(read_as(self.embeddings, dtype), [[1, 0], [0, 0]])  # Row 0 is for padding.
        characters = tf.gather(table, words)  # [N, C, E]
        features = []
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            responses = tf.nn.conv1d(characters, read_as(kernel, dtype), 1, "VALID")
            # [N, count]. With no words, oneDNN's convolution returns the shape of its input.
            strongest = tf.reshape(tf.reduce_max(responses, axis=1), [-1, bias.shape[0]])
            features.append(strongest + read_as(bias, dtype))
        x = ACTIVATIONS[self.activation](tf.concat(features, axis=1))
        return self.unflatten_words(highways_and_projection(self, x), character_ids)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "filters": [list(pair) for pair in self.filters],
            "activation": self.activation,
        }


def highways_and_projection(encoder: CharacterEncoder, x: tf.Tensor) -> tf.Tensor:
    """From `[N, features]` to `[N, P]`."""
    for highway in encoder.highways:
        x = highway(x)
    if encoder.projection is None:
        return x
    return affine(x, encoder.projection, encoder.projection_bias, encoder.compute_dtype)
