"""The bidirectional language model: section 3.1 of the paper.

Shapes: B sentences, T tokens, P the size of one direction. `(tokens)` is a ragged axis.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
import tensorflow as tf

from elmo_tf.assembly import Stack, layers_for
from elmo_tf.config import Architecture
from elmo_tf.engine import schedule
from elmo_tf.engine.row_counts import rounded_up
from elmo_tf.integrations import keras_workarounds
from elmo_tf.layers.characters import SENTENCE_END, SENTENCE_START, character_ids
from elmo_tf.layers.token_encoder import TokenEncoder
from elmo_tf.layers.token_mask import TokenMask

StackState = Any  # Each kind of stack has its own: nested tensors, a row for each sentence.
BiLMState = tuple[StackState, StackState]
_START, _END = 0, 1  # The markers come first among a batch's distinct words.


class Reading(NamedTuple):
    """What one direction made of a batch."""

    layers: list[tf.Tensor]  # each [nodes, P]
    nodes: tf.RaggedTensor  # [B, (1 + tokens)] in the order read, from the opening marker on
    state: StackState


class Activations(NamedTuple):
    token_vectors: tf.Tensor  # [all tokens, 2P]: what each direction read
    forward: Reading
    backward: Reading

    @property
    def state(self) -> BiLMState:
        return self.forward.state, self.backward.state

    def layers(self, ends_were_read: bool = False) -> list[tf.Tensor]:
        """The paper's representations, each `[all tokens, 2P]`, without the markers."""
        tokens = slice(1, -1 if ends_were_read else None)
        ahead = self.forward.nodes[:, tokens].values
        behind = self.backward.nodes[:, tokens][:, ::-1].values
        return [self.token_vectors] + [
            tf.concat([tf.gather(forward, ahead), tf.gather(backward, behind)], axis=-1)
            for forward, backward in zip(self.forward.layers, self.backward.layers, strict=True)
        ]


@keras.saving.register_keras_serializable(package="elmo_tf")
class BiLM(keras.layers.Layer):
    """A token encoder that feeds a forward and a backward stack, in the paper of LSTMs.

    It takes tokens (`[B, T]` strings padded with `""`, or ragged) or character ids
    (`[B, T, max_characters]`), and returns a list of masked `[B, T, 2P]` tensors. The first is the
    token's vector as each direction reads it; each later one is a layer's `[forward; backward]`.
    """

    def __init__(
        self,
        token_encoder: TokenEncoder,
        forward_stack: Stack,
        backward_stack: Stack,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("autocast", False)  # It would round ids that come as floats.
        super().__init__(**kwargs)
        self.token_encoder = token_encoder
        self.forward_stack = forward_stack
        self.backward_stack = backward_stack
        self.token_mask = TokenMask()
        self.supports_jit = False  # XLA has no strings, and no shapes that depend on values.
        keras_workarounds.allow_in_current_strategy()

    @classmethod
    def _from_architecture(
        cls, architecture: Architecture, dtype: Any = None, words: Sequence[str] = ()
    ) -> Self:
        bilm = cls(*layers_for(architecture, words, dtype), dtype=dtype)
        bilm.build()
        return bilm

    @property
    def stacks(self) -> tuple[Stack, Stack]:
        return self.forward_stack, self.backward_stack

    @property
    def num_layers(self) -> int:
        """The number of representations: the token's, and one for each layer of a stack."""
        return self.forward_stack.num_layers + 1

    @property
    def dim(self) -> int:
        return 2 * self.forward_stack.projection_dim

    def build(self, input_shape: Any = None) -> None:
        for part in (self.token_encoder, *self.stacks):
            if not part.built:
                part.build(None)

    def read(
        self, sentences: tf.RaggedTensor, state: BiLMState | None = None, read_ends: bool = False
    ) -> Activations:
        """Runs both directions over `[B, (tokens)]` strings or `[B, (tokens), characters]` ids.

        With a `state`, each sentence goes on from its row of it. The closing marker changes
        nothing but the state that is returned, so it is read only with `read_ends`.
        """
        word_vectors, word_of_token = self._encode_distinct_words(sentences.values)
        words = sentences.with_values(word_of_token)
        return self._read_encoded(word_vectors, words, state, read_ends)

    def _read_encoded(
        self,
        word_vectors: tf.Tensor,
        words: tf.RaggedTensor,
        state: BiLMState | None,
        read_ends: bool,
    ) -> Activations:
        """`words` are rows of `word_vectors`, which begin with those of the two markers."""
        start, end = (tf.fill([words.nrows(), 1], marker) for marker in (_START, _END))
        inputs, readings = (word_vectors, word_vectors), []
        if isinstance(self.token_encoder, TokenEncoder):
            inputs = self.token_encoder.for_directions(word_vectors)
        for direction, text in enumerate([(start, words, end), (end, words[:, ::-1], start)]):
            steps = schedule.plan(
                tf.concat(text if read_ends else text[:2], axis=1), share_prefixes=state is None
            )
            layers, final = self.stacks[direction].follow(
                steps, inputs[direction], state[direction] if state else None
            )
            readings.append(Reading(layers, steps.node_of_token, final))
        return Activations(tf.gather(tf.concat(inputs, axis=-1), words.values), *readings)

    def _encode_distinct_words(self, tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """A word's vector does not depend on its context, so each is computed once."""
        markers = tf.constant([SENTENCE_START, SENTENCE_END])
        if tokens.dtype == tf.string:
            words, word_of_token = tf.unique(tf.concat([markers, tokens], axis=0))
            ids = self._ids(words)
        else:
            ids = tf.concat([self._ids(markers), tf.cast(tokens, tf.int32)], axis=0)
            ids, word_of_token = tf.raw_ops.UniqueV2(x=ids, axis=[0])
        return self._encode(ids), word_of_token[2:]

    def _ids(self, words: tf.Tensor) -> tf.Tensor:
        """A layer of the user's own reads character ids, as `CharCNN` does."""
        if isinstance(self.token_encoder, TokenEncoder):
            return self.token_encoder.ids(words)
        return character_ids(words, self.token_encoder.max_characters)

    def _encode(self, ids: tf.Tensor) -> tf.Tensor:
        """A vector for each word, then a few spare rows."""
        if width := self.token_encoder.max_characters:
            ids = tf.ensure_shape(ids, [None, width])
        return tf.cast(self.token_encoder(rounded_up(ids)), tf.float32)

    def call(self, tokens: tf.Tensor | tf.RaggedTensor) -> list[tf.Tensor]:
        mask = self.token_mask(tokens)
        if isinstance(tokens, tf.RaggedTensor):
            tokens = tokens.to_tensor()
        if tokens.dtype != tf.string:
            self.token_encoder.check_width(tokens)
        places = tf.where(mask)
        sentences = tf.RaggedTensor.from_value_rowids(
            tf.gather_nd(tokens, places), places[:, 0], tf.shape(mask, tf.int64)[0], validate=False
        )
        layers = [tf.cast(layer, self.compute_dtype) for layer in self.read(sentences).layers()]
        if not self.trainable:
            layers = [tf.stop_gradient(layer) for layer in layers]
        return [padded(layer, mask) for layer in layers]

    def compute_mask(self, tokens: Any, mask: Any = None) -> list[Any]:
        return [self.token_mask(tokens)] * self.num_layers

    def compute_output_spec(self, tokens: keras.KerasTensor) -> list[keras.KerasTensor]:
        shape = (*tokens.shape[:2], self.dim)
        return [keras.KerasTensor(shape, self.compute_dtype) for _ in range(self.num_layers)]

    def get_config(self) -> dict[str, Any]:
        parts = {name: keras.layers.serialize(getattr(self, name)) for name in _PARTS}
        return {**super().get_config(), **parts}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(
            **{**config, **{name: keras.layers.deserialize(config[name]) for name in _PARTS}}
        )


_PARTS = "token_encoder", "forward_stack", "backward_stack"


def padded(vectors: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Puts `[all tokens, dim]` where the `[B, T]` mask is true, and zeros elsewhere."""
    rows = tf.cumsum(tf.reshape(tf.cast(mask, tf.int32), [-1]))
    rows = tf.where(mask, tf.reshape(rows, tf.shape(mask)), 0)
    return tf.gather(tf.pad(vectors, [[1, 0], [0, 0]]), rows)
