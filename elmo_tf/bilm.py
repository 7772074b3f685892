"""Section 3.1 of the paper: the bidirectional language model.

    forward:    p(t_1 ... t_N) = prod_k p(t_k | t_1 ... t_{k-1})
    backward:   p(t_1 ... t_N) = prod_k p(t_k | t_{k+1} ... t_N)

Shapes: B sentences, T tokens, P the size of one direction. `(N)` is a ragged axis of tokens.
"""

import functools
from typing import Any, NamedTuple, Self

import keras
import tensorflow as tf

from elmo_tf import engine
from elmo_tf.errors import InputError
from elmo_tf.integrations.keras_workarounds import let_fit_take_distributed_strings
from elmo_tf.layers.stack import State, swap_axes, time_major_mask
from elmo_tf.layers.token_encoder import for_directions, token_ids
from elmo_tf.layers.token_mask import TokenMask
from elmo_tf.text.vocabulary import SENTENCE_END, SENTENCE_START

BiLMState = tuple[State, State]


class Reading(NamedTuple):
    """What the biLM makes of a batch. The sentences' rows follow each other, with no padding."""

    layers: list[tf.Tensor]  # h_0 to h_L, each [all tokens, 2P]
    # What the softmax reads: each direction's top layer at its opening marker and at each token,
    # in the order read.
    tops: tuple[tf.Tensor, tf.Tensor]  # each [all tokens + B, P]
    state: BiLMState  # Of use only if a state went in.


@keras.saving.register_keras_serializable(package="elmo_tf")
class BiLM(keras.layers.Layer):
    """A token encoder that feeds a forward and a backward stack, in the paper of LSTMs.

    It takes tokens (`[B, T]` strings padded with `""`, or ragged) or character ids
    (`[B, T, max_characters]`), and returns a list of masked `[B, T, 2P]` tensors. The first is the
    token's vector as each direction reads it; each later one is a layer's `[forward; backward]`.
    """

    def __init__(
        self,
        token_encoder: keras.layers.Layer,
        forward_stack: keras.layers.Layer,
        backward_stack: keras.layers.Layer,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("autocast", False)  # It would round ids that come as floats.
        super().__init__(**kwargs)
        self.token_encoder = token_encoder
        self.forward_stack = forward_stack
        self.backward_stack = backward_stack
        self.token_mask = TokenMask()
        self.supports_jit = False  # XLA has no strings, and no shapes that depend on values.
        let_fit_take_distributed_strings()

    def read_plainly(
        self, sentences: tf.RaggedTensor, state: BiLMState | None = None, read_ends: bool = False
    ) -> Reading:
        """The definition of the model.

            x_k     = encoder(t_k)
            ->h_k,j = layer j of the forward stack, once it has read <S>, x_1 ... x_k
            <-h_k,j = layer j of the backward stack, once it has read </S>, x_N ... x_k
            h_k,j   = [->h_k,j; <-h_k,j]        and h_k,0 = [x_k; x_k]

        Args:
            sentences: `[B, (N)]` strings, or `[B, (N), characters]` ids.
            state: A row for each sentence to go on from. By default, the stacks' start state.
            read_ends: Whether each direction also reads its closing marker. That changes only the
                state that is returned.
        """
        forward_state, backward_state = state or (None, None)
        # Encode.
        ids = _ids_between_markers(self.token_encoder, sentences)  # [B, (1 + N + 1), characters]
        x = for_directions(self.token_encoder, self.token_encoder(ids.values))
        ahead, behind = ids.with_values(x[0]), ids.with_values(x[1])[:, ::-1]
        # Run each stack. The backward one reads the sentence reversed.
        forward, forward_state = _run(self.forward_stack, ahead, forward_state, read_ends)
        backward, backward_state = _run(self.backward_stack, behind, backward_state, read_ends)
        # Join the directions at each token, and drop the markers.
        layers = [
            tf.concat([f[:, 1:-1].values, b[:, ::-1][:, 1:-1].values], axis=-1)
            for f, b in zip([ahead, *forward], [behind, *backward], strict=True)
        ]
        tops = forward[-1][:, :-1].values, backward[-1][:, :-1].values
        return Reading(layers, tops, (forward_state, backward_state))

    def read(
        self, sentences: tf.RaggedTensor, state: BiLMState | None = None, read_ends: bool = False
    ) -> Reading:
        """The same as `read_plainly`, but faster where the engine knows the stacks."""
        if not engine.knows(*self.stacks):
            return self.read_plainly(sentences, state, read_ends)
        return Reading(*engine.read(self.token_encoder, self.stacks, sentences, state, read_ends))

    def call(self, tokens: tf.Tensor | tf.RaggedTensor) -> list[tf.Tensor]:
        mask = self.token_mask(tokens)
        if isinstance(tokens, tf.RaggedTensor):
            tokens = tokens.to_tensor()
        places = tf.where(mask)
        sentences = tf.RaggedTensor.from_value_rowids(
            tf.gather_nd(tokens, places), places[:, 0], tf.shape(mask, tf.int64)[0], validate=False
        )
        layers = [tf.cast(layer, self.compute_dtype) for layer in self.read(sentences).layers]
        if not self.trainable:
            layers = [tf.stop_gradient(layer) for layer in layers]
        return [padded(layer, mask) for layer in layers]

    @property
    def stacks(self) -> tuple[keras.layers.Layer, keras.layers.Layer]:
        return self.forward_stack, self.backward_stack

    def start_state(self, rows: int) -> BiLMState:
        return self.forward_stack.start_state(rows), self.backward_stack.start_state(rows)

    @property
    def num_layers(self) -> int:
        """The number of representations: the token's, and one for each layer of a stack."""
        return len(self._layer_widths)

    @property
    def dim(self) -> int:
        return self._layer_widths[0]

    @functools.cached_property
    def _layer_widths(self) -> tuple[int, ...]:
        if engine.knows(self.token_encoder, *self.stacks):
            return (2 * self.forward_stack.projection_dim,) * (1 + self.forward_stack.num_layers)
        # A user's layer has only its `call` to tell its shapes, and is built by the first.
        layers = self.read_plainly(tf.ragged.constant([["a"]])).layers
        return tuple(layer.shape[-1] for layer in layers)

    def build(self, input_shape: Any = None) -> None:
        for part in (self.token_encoder, *self.stacks):
            if engine.knows(part) and not part.built:
                part.build(None)
        if len(set(self._layer_widths)) > 1:
            raise InputError(
                f"A biLM's layers must be equally wide to be mixed, not {self._layer_widths}. Have "
                f"{type(self.forward_stack).__name__} return vectors of the size that it reads."
            )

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


def _ids_between_markers(
    encoder: keras.layers.Layer, sentences: tf.RaggedTensor
) -> tf.RaggedTensor:
    start, end = (
        tf.repeat(token_ids(encoder, tf.constant([marker]))[None], sentences.nrows(), axis=0)
        for marker in (SENTENCE_START, SENTENCE_END)
    )
    return tf.concat([start, sentences.with_values(token_ids(encoder, sentences.values)), end], 1)


def _run(
    stack: keras.layers.Layer, inputs: tf.RaggedTensor, state: State, read_ends: bool
) -> tuple[list[tf.RaggedTensor], State]:
    """Pads `[B, (1 + N + 1), P]` for the stack, and takes the padding off each of its layers."""
    dense, lengths = inputs.to_tensor(), inputs.row_lengths()
    mask = tf.sequence_mask(lengths if read_ends else lengths - 1, tf.shape(dense)[1])
    if state is None:
        layers = tf.nest.flatten(stack(dense, mask=mask))
    else:
        layers, state = stack.unroll(swap_axes(dense), state, mask=time_major_mask(mask))
        layers = [swap_axes(layer) for layer in layers]
    return [tf.RaggedTensor.from_tensor(tf.cast(h, tf.float32), lengths) for h in layers], state


def padded(vectors: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Puts `[all tokens, dim]` where the `[B, T]` mask is true, and zeros elsewhere."""
    rows = tf.cumsum(tf.reshape(tf.cast(mask, tf.int32), [-1]))
    rows = tf.where(mask, tf.reshape(rows, tf.shape(mask)), 0)
    return tf.gather(tf.pad(vectors, [[1, 0], [0, 0]]), rows)
