"""A token encoder that reads a word's characters with a BiLSTM (Ling et al. 2015)."""

from typing import Any

import keras
import tensorflow as tf

from elmo_tf.layers.char_cnn import highways_and_projection
from elmo_tf.layers.characters import spelling_lengths
from elmo_tf.layers.projected_lstm import LSTMState, ProjectedLSTM
from elmo_tf.layers.token_encoder import CharacterEncoder
from elmo_tf.layers.weights import inherited


@keras.saving.register_keras_serializable(package="elmo_tf")
class CharLSTM(CharacterEncoder):
    """Maps character ids `[..., max_characters]` to vectors `[..., projection_dim]`.

    One LSTM of `units` cells reads the word from its start and another from its end. Their last
    outputs, side by side, take the place of `CharCNN`'s filters; all else is as there.
    """

    def __init__(
        self,
        units: int,
        projection_dim: int,
        embedding_dim: int = 16,
        num_highway: int = 2,
        max_characters: int = 50,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            2 * units, projection_dim, embedding_dim, num_highway, max_characters, **kwargs
        )
        self.units = units

    def build_features(self) -> None:
        self.lstms = [
            ProjectedLSTM(self.units, name=name, **inherited(self))
            for name in ("forward", "backward")
        ]
        for lstm in self.lstms:
            lstm.build((None, None, self.embedding_dim))

    def call(self, character_ids: tf.Tensor) -> tf.Tensor:
        words = self.flatten_words(character_ids)
        lengths = tf.maximum(1, spelling_lengths(words, self.fill_id))
        ids = tf.transpose(words[:, : tf.maximum(1, tf.reduce_max(lengths))])  # [characters, N]
        table = tf.pad(self.embeddings, [[1, 0], [0, 0]])  # Row 0 is for padding.
        ahead = tf.gather(table, ids)
        behind = tf.reverse_sequence(ahead, lengths, seq_axis=0, batch_axis=1)
        zeros = tf.zeros([tf.size(lengths), self.units])
        outputs = [
            lstm.unroll(characters, LSTMState(zeros, zeros))[0]
            for lstm, characters in zip(self.lstms, [ahead, behind], strict=True)
        ]
        last = tf.stack([lengths - 1, tf.range(tf.size(lengths))], axis=1)
        x = tf.concat([tf.gather_nd(output, last) for output in outputs], axis=1)
        x = highways_and_projection(self, tf.cast(x, self.compute_dtype))
        return self.unflatten_words(x, character_ids)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}
