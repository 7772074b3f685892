"""The token encoder of ELMoForManyLangs (Che et al. 2018).

    x_k = [E_word[t_k]; highways(CNN(characters of t_k))] W_proj + b_proj

Its characters are Unicode's, from a dictionary, where the paper's are bytes.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.char_cnn import CharCNN
from elmo_tf.layers.keras_workarounds import as_text
from elmo_tf.layers.token_encoder import TokenEncoder
from elmo_tf.layers.variants.word_table import WordIds
from elmo_tf.layers.weights import affine, inherited
from elmo_tf.spec.manylangs import MARKERS, OOV, WORD_END, WORD_START, Dictionaries


@keras.saving.register_keras_serializable(package="elmo_tf")
class ManyLangsCNN(TokenEncoder):
    """Maps strings `[...]`, or the `ids` of them, to vectors `[..., projection_dim]`.

    Args:
        characters: The dictionary of characters, with `<oov>`, `<pad>`, `<bow>`, `<eow>`, `<bos>`
            and `<eos>` among them.
        words: The dictionary of words, with `<oov>`, or none.
        word_dim: The size of a word's embedding, or 0 without `words`.
        filters, projection_dim, embedding_dim, activation, num_highway, max_characters: See
            `CharCNN`.
    """

    markers = MARKERS

    def __init__(
        self,
        characters: Sequence[str],
        filters: Sequence[Sequence[int]],
        projection_dim: int,
        words: Sequence[str] = (),
        word_dim: int = 0,
        embedding_dim: int = 50,
        activation: str = "relu",
        num_highway: int = 2,
        max_characters: int = 50,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if bool(words) != bool(word_dim):
            raise InputError("Give both words and a word_dim, or neither.")
        self.dictionaries = Dictionaries(list(characters), list(words))
        self.projection_dim, self.word_dim = projection_dim, word_dim
        features = sum(count for _, count in filters)  # So the CNN has no projection of its own.
        shape = filters, features, embedding_dim, activation, num_highway, max_characters
        self.cnn = CharCNN(*shape, name="cnn", **inherited(self))
        self.cnn.num_characters, self.cnn.fill_id = len(characters), self.dictionaries.fill_id
        self._character_rows = WordIds(characters, OOV)
        self._word_rows = WordIds(words or [OOV], OOV)

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        self.cnn.build(None)
        if self.word_dim:
            shape = len(self.dictionaries.words), self.word_dim
            self.word_embeddings = self.add_weight(
                shape, "random_uniform", autocast=False, name="word_embeddings"
            )
        shape = self.word_dim + self.cnn.features, self.projection_dim
        self.projection = self.add_weight(shape, "lecun_normal", name="projection")
        self.projection_bias = self.add_weight(shape[1:], "zeros", name="projection_bias")

    def ids(self, words: tf.Tensor) -> tf.Tensor:
        """What `Dictionaries.ids` gives, in a graph."""
        width = self.cnn.max_characters
        characters = tf.strings.unicode_split(words, "UTF-8")[:, : width - 2]
        words = tf.strings.reduce_join(characters, axis=1)
        is_marker = tf.reduce_any(words[:, None] == MARKERS, axis=1)

        body = characters.with_values(self._character_rows(characters.values) + 1)
        body = body.to_tensor(shape=[None, width - 2])
        body = tf.where(is_marker[:, None], self._character_rows(words)[:, None] + 1, body)
        length = tf.where(is_marker, 1, tf.cast(characters.row_lengths(), tf.int32))[:, None]

        start, end = (self.dictionaries.characters.index(c) + 1 for c in (WORD_START, WORD_END))
        ids, position = tf.pad(body, [[0, 0], [1, 1]], constant_values=start), tf.range(width)
        ids = tf.where(position == length + 1, end, ids)
        ids = tf.where(position > length + 1, self.cnn.fill_id, ids)
        return tf.concat([self._word_rows(words)[:, None], ids], axis=1)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        tokens = as_text(tokens)
        if tokens.dtype == tf.string:
            shape, ids = tf.shape(tokens), self.ids(tf.reshape(tokens, [-1]))
        else:
            shape, ids = tf.shape(tokens)[:-1], tf.reshape(tokens, [-1, tokens.shape[-1]])
        vectors = self.project(tf.cast(ids[:, 0], tf.int32), self.cnn(ids[:, 1:]))
        return tf.reshape(vectors, tf.concat([shape, [self.projection_dim]], axis=0))

    def project(self, word_rows: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
        """From `[N]` rows and the CNN's `[N, features]` to `[N, projection_dim]`."""
        if self.word_dim:
            embedded = tf.cast(tf.gather(self.word_embeddings.value, word_rows), features.dtype)
            features = tf.concat([embedded, features], axis=1)
        return affine(features, self.projection, self.projection_bias, self.compute_dtype)

    def compute_output_spec(self, tokens: keras.KerasTensor) -> keras.KerasTensor:
        shape = tokens.shape if tokens.dtype == "string" else tokens.shape[:-1]
        return keras.KerasTensor((*shape, self.projection_dim), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **self.cnn.get_config(),
            **super().get_config(),
            "characters": self.dictionaries.characters,
            "words": self.dictionaries.words,
            "word_dim": self.word_dim,
            "projection_dim": self.projection_dim,
        }
