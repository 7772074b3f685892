"""What a biLM asks of the layer that gives each word its vector, without any context."""

import keras
import tensorflow as tf

from elmo_tf.errors import InputError


class TokenEncoder(keras.layers.Layer):
    """Maps the ids of words to vectors `[..., projection_dim]`."""

    projection_dim: int
    max_characters: int | None = None  # None where it reads no characters.

    @property
    def words(self) -> list[str]:
        """The words that it has a table of. There are none where it reads characters."""
        return []

    def ids(self, words: tf.Tensor) -> tf.Tensor:
        """What the layer takes for these `[N]` strings."""
        raise NotImplementedError

    def for_directions(self, vectors: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What the forward and the backward stack read of the layer's output."""
        return vectors, vectors

    def check_width(self, character_ids: tf.Tensor) -> None:
        if self.max_characters is None:
            raise InputError("This model reads whole words, not character ids. Give it strings.")
        if character_ids.shape[-1] != self.max_characters:
            raise InputError(
                f"This model reads {self.max_characters} character ids a token, but the input has "
                f"shape {character_ids.shape}. Use CharacterIds({self.max_characters})."
            )

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        tokens = input_shape if self.max_characters is None else input_shape[:-1]
        return (*tokens, self.projection_dim)
