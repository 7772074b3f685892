"""A token encoder that reads a word's characters with a BiLSTM (Ling et al. 2015)."""

from typing import Any

import keras
import tensorflow as tf

from elmo_tf.engine.word_groups import in_groups_of_like_length, spelling_lengths
from elmo_tf.layers.character_encoder import CharacterEncoder
from elmo_tf.layers.projected_lstm import LSTMState, ProjectedLSTM
from elmo_tf.layers.sublayers import inherited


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

    def _build_reader(self) -> None:
        self.lstms = [
            ProjectedLSTM(self.units, name=name, **inherited(self))
            for name in ("forward", "backward")
        ]
        for lstm in self.lstms:
            lstm.build((None, None, self.embedding_dim))

    def _read(self, words: tf.Tensor, embeddings: tf.Tensor) -> tf.Tensor:
        def last_outputs(group: tf.Tensor, longest: tf.Tensor) -> tf.Tensor:
            lengths = tf.maximum(1, spelling_lengths(group))
            ahead = tf.transpose(group[:, : tf.maximum(1, longest)])  # [characters, words]
            behind = tf.reverse_sequence(ahead, lengths, seq_axis=0, batch_axis=1)
            last = tf.stack([lengths - 1, tf.range(tf.size(lengths))], axis=1)
            zeros = tf.zeros([tf.size(lengths), self.units])
            outputs = [
                lstm.unroll(tf.gather(embeddings, ids), LSTMState(zeros, zeros))[0]
                for lstm, ids in zip(self.lstms, [ahead, behind], strict=True)
            ]
            return tf.concat([tf.gather_nd(output, last) for output in outputs], axis=1)

        features = in_groups_of_like_length(last_outputs, words, self.features, "float32")
        return tf.cast(features, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}
