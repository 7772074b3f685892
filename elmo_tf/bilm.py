"""Section 3.1 of the paper: the bidirectional language model.

    forward:    p(t_1 ... t_N) = prod_k p(t_k | t_1 ... t_{k-1})
    backward:   p(t_1 ... t_N) = prod_k p(t_k | t_{k+1} ... t_N)

Shapes: B sentences, T tokens, P the size of one direction. `(N)` is a ragged axis of tokens.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from elmo_tf import kernels
from elmo_tf.errors import InputError, ModelError
from elmo_tf.layers.base import Layer
from elmo_tf.layers.stack import State, swap_axes, time_major_mask
from elmo_tf.layers.token_encoder import for_directions, markers_of, token_ids
from elmo_tf.layers.token_mask import TokenMask, tokens_in
from elmo_tf.layers.weights import freeze_with

BiLMState = tuple[State, State]

_NO_WEIGHTS = (
    "This biLM was made from a config, as by clone_model, and a config holds no weights. Call "
    "set_weights(original.get_weights()) on it, on its Elmo layer or on its model, or load_weights."
)


class Activations(NamedTuple):
    """What the biLM makes of a batch. The sentences' rows follow each other, with no padding."""

    layers: list[tf.Tensor]  # h_0 to h_L, each [all tokens, 2P]
    # Each direction's top layer at its opening marker and at each token, in the order read.
    softmax_inputs: tuple[tf.Tensor, tf.Tensor]  # each [all tokens + B, P]
    state: BiLMState  # The final state. It is meaningless unless a state was passed in.


@keras.saving.register_keras_serializable(package="elmo_tf")
class BiLM(Layer):
    """A token encoder that feeds a forward and a backward stack, in the paper of LSTMs.

    It takes tokens (`[B, T]` strings padded with `""`, or ragged) or character ids
    (`[B, T, max_characters]`), and returns a list of masked `[B, T, 2P]` tensors. The first is the
    token's vector as each direction reads it; each later one is a layer's `[forward; backward]`.
    Without `sentence_markers`, the stacks do not read `<S>` and `</S>`.
    """

    def __init__(
        self,
        token_encoder: keras.layers.Layer,
        forward_stack: keras.layers.Layer,
        backward_stack: keras.layers.Layer,
        sentence_markers: bool = True,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("autocast", False)  # It would round ids that come as floats.
        super().__init__(**kwargs)
        if not hasattr(token_encoder, "max_characters"):
            raise InputError(
                f"{type(token_encoder).__name__} needs the attribute max_characters: the number "
                "of character ids that it reads for each token."
            )
        self.token_encoder = token_encoder
        self.forward_stack = forward_stack
        self.backward_stack = backward_stack
        self.sentence_markers = sentence_markers
        self.token_mask = TokenMask()
        self.supports_jit = False  # XLA has no strings, and no shapes that depend on values.
        self._may_lack_weights = False
        freeze_with(self, token_encoder, *self.stacks)

    def run_plainly(
        self, sentences: tf.RaggedTensor, state: BiLMState | None = None, with_ends: bool = False
    ) -> Activations:
        """The reference implementation. For the stock stacks, `run` gives the same faster.

            x_k     = encoder(t_k)
            ->h_k,j = layer j of the forward stack, once it has read <S>, x_1 ... x_k
            <-h_k,j = layer j of the backward stack, once it has read </S>, x_N ... x_k
            h_k,j   = [->h_k,j; <-h_k,j]        and h_k,0 = [x_k; x_k]

        Args:
            sentences: `[B, (N)]` strings, or `[B, (N), characters]` ids.
            state: A row for each sentence to go on from. By default, the stacks' start state.
            with_ends: Whether each direction also reads its closing marker. That changes only the
                state that is returned.
        """
        forward_state, backward_state = state or (None, None)
        # Encode. Both directions read the same x, unless each has an encoder of its own.
        ids = _ids_between_markers(self.token_encoder, sentences)  # [B, (1 + N + 1), characters]
        x = self.token_encoder(ids.values)
        x_forward, x_backward = map(ids.with_values, for_directions(self.token_encoder, x))
        # Run each stack. The backward one reads the sentence reversed.
        x_backward = _reversed(x_backward)
        run = functools.partial(_run, with_ends=with_ends, markers=self.sentence_markers)
        forward, forward_state = run(self.forward_stack, x_forward, forward_state)
        backward, backward_state = run(self.backward_stack, x_backward, backward_state)
        # Join the directions at each token.
        layers = [
            tf.concat([_without_markers(f), _without_markers(_reversed(b))], axis=-1)
            for f, b in zip([x_forward, *forward], [x_backward, *backward], strict=True)
        ]
        softmax_inputs = forward[-1][:, :-1].values, backward[-1][:, :-1].values
        return Activations(layers, softmax_inputs, (forward_state, backward_state))

    def run(
        self, sentences: tf.RaggedTensor, state: BiLMState | None = None, with_ends: bool = False
    ) -> Activations:
        """The one seam between the model and the kernels."""
        is_stock = kernels.knows(*self.stacks) and type(self).run_plainly is BiLM.run_plainly
        if not is_stock or (state and not self.sentence_markers):
            return self.run_plainly(sentences, state, with_ends)
        parts = self.token_encoder, self.stacks
        return Activations(*kernels.run(*parts, sentences, state, with_ends, self.sentence_markers))

    def call(self, tokens: Any) -> list[tf.Tensor]:
        with tf.control_dependencies(self._checks_of_weights()):
            mask, tokens = self.token_mask(tokens), tokens_in(tokens)
        if isinstance(tokens, tf.RaggedTensor):
            tokens = tokens.to_tensor()
        places = tf.where(mask)
        sentences = tf.RaggedTensor.from_value_rowids(
            tf.gather_nd(tokens, places), places[:, 0], tf.shape(mask, tf.int64)[0], validate=False
        )
        layers = [tf.cast(layer, self.compute_dtype) for layer in self.run(sentences).layers]
        if not any(weight.trainable for weight in self.weights):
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
        encoder, forward, backward = self.token_encoder, *self.stacks
        if kernels.knows(encoder, forward, backward):
            token, stack = 2 * encoder.projection_dim // encoder.directions, forward.projection_dim
            return token, *[stack + backward.projection_dim] * forward.num_layers
        # A user's layer has only its `call` to tell its shapes, and is built by the first.
        layers = self.run_plainly(tf.ragged.constant([["a"]])).layers
        return tuple(layer.shape[-1] for layer in layers)

    def build(self, input_shape: Any = None) -> None:
        for part in (self.token_encoder, *self.stacks):
            if kernels.knows(part) and not part.built:
                part.build(None)
        depths = {stack.num_layers for stack in self.stacks if kernels.knows(stack)}
        if len(depths) > 1:
            raise InputError(f"The two stacks must have equally many layers, not {sorted(depths)}.")
        if len(set(self._layer_widths)) > 1:
            raise InputError(
                f"A biLM's layers must be equally wide to be mixed, not {self._layer_widths}. Have "
                f"{type(self.forward_stack).__name__} return vectors of the encoder's size."
            )

    def compute_mask(self, tokens: Any, mask: Any = None) -> list[Any]:
        return [self.token_mask(tokens)] * self.num_layers

    def dtype_of_input(self, shape: tuple[int | None, ...]) -> str:
        return "int32" if len(shape) == 3 else "string"

    def compute_output_shape(self, input_shape: Any) -> list[tuple[Any, ...]]:
        shape = input_shape["tokens"] if isinstance(input_shape, Mapping) else input_shape
        return [(*shape[:2], self.dim)] * self.num_layers

    def get_config(self) -> dict[str, Any]:
        parts = {name: keras.layers.serialize(getattr(self, name)) for name in _PARTS}
        markers = {} if self.sentence_markers else {"sentence_markers": False}
        return {**super().get_config(), **parts, **markers}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """It refuses to run on its random weights. A NaN marks them until they are replaced."""
        bilm = cls(**config | {name: keras.layers.deserialize(config[name]) for name in _PARTS})
        bilm.build()
        for weight in bilm._marked_weight():
            weight.assign(np.full(weight.shape, np.nan, np.float32))
            bilm._may_lack_weights = True
        return bilm

    def _marked_weight(self) -> list[keras.Variable]:
        return [weight for weight in self.weights if "float" in weight.dtype][:1]

    def _is_marked(self) -> tf.Tensor:
        return tf.reduce_all(tf.math.is_nan(self._marked_weight()[0].value))

    def _lacks_weights(self) -> bool:
        with tf.init_scope():  # Outside any graph that is being traced.
            self._may_lack_weights = self._may_lack_weights and bool(self._is_marked())
        return self._may_lack_weights

    def require_weights(self) -> None:
        if self._lacks_weights():
            raise ModelError(_NO_WEIGHTS)

    def _checks_of_weights(self) -> list[tf.Operation]:
        """Keras traces a model before it loads the weights, so a graph checks when it runs."""
        if tf.executing_eagerly():
            self.require_weights()
        elif self._lacks_weights():
            return [tf.debugging.Assert(~self._is_marked(), [_NO_WEIGHTS])]
        return []


_PARTS = "token_encoder", "forward_stack", "backward_stack"


def _ids_between_markers(
    encoder: keras.layers.Layer, sentences: tf.RaggedTensor
) -> tf.RaggedTensor:
    start, end = (
        tf.repeat(token_ids(encoder, tf.constant([marker]))[None], sentences.nrows(), axis=0)
        for marker in markers_of(encoder)
    )
    return tf.concat([start, sentences.with_values(token_ids(encoder, sentences.values)), end], 1)


def _reversed(sentences: tf.RaggedTensor) -> tf.RaggedTensor:
    return sentences[:, ::-1]


def _without_markers(sentences: tf.RaggedTensor) -> tf.Tensor:
    """From `[B, (1 + N + 1), P]` to `[all tokens, P]`."""
    return sentences[:, 1:-1].values


def _run(
    stack: keras.layers.Layer, inputs: tf.RaggedTensor, state: State, with_ends: bool, markers: bool
) -> tuple[list[tf.RaggedTensor], State]:
    """Pads `[B, (1 + N + 1), P]` for the stack, and takes the padding off each of its layers."""
    dense, lengths = inputs.to_tensor(), inputs.row_lengths()
    mask = tf.sequence_mask(lengths if with_ends and markers else lengths - 1, tf.shape(dense)[1])
    if not markers:
        dense, mask = dense[:, 1:], mask[:, 1:]
    if state is None:
        layers = tf.nest.flatten(stack(dense, mask=mask))
    else:
        layers, state = stack.unroll(swap_axes(dense), state, mask=time_major_mask(mask))
        layers = [swap_axes(layer) for layer in layers]
    if not markers:  # Zeros take the opening marker's place.
        layers = [tf.pad(layer, [[0, 0], [1, 0], [0, 0]]) for layer in layers]
    return [tf.RaggedTensor.from_tensor(tf.cast(h, tf.float32), lengths) for h in layers], state


def padded(vectors: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Puts `[all tokens, dim]` where the `[B, T]` mask is true, and zeros elsewhere."""
    rows = tf.cumsum(tf.reshape(tf.cast(mask, tf.int32), [-1]))
    rows = tf.where(mask, tf.reshape(rows, tf.shape(mask)), 0)
    return tf.gather(tf.pad(vectors, [[1, 0], [0, 0]]), rows)
