"""One direction of the biLM as a causal transformer (Peters et al. 2018b).

Shapes: T steps, B rows, P the size of a vector, W the window.
"""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from elmo_tf.errors import InputError
from elmo_tf.layers.stack import Dropout, Stack
from elmo_tf.layers.variants.transformer_block import LayerNorm, TransformerBlock
from elmo_tf.layers.weights import inherited


class Memory(NamedTuple):
    """What a row's next steps may attend to. Zeros are an empty memory."""

    length: tf.Tensor  # [B] how many of the last steps count
    blocks: tuple[tf.Tensor, ...]  # each [B, W - 1, 2P]


@keras.saving.register_keras_serializable(package="elmo_tf")
class TransformerStack(Stack):
    """Maps `[B, T, P]` to a list with each layer's `[B, T, P]`. The top one is normalised.

    Masked steps are skipped, and output zeros. `TransformerBlock` has the equations.

    Args:
        num_layers: The number of blocks.
        units: The width of their feed-forward networks.
        projection_dim: P, a multiple of `num_heads`.
        num_heads: The heads of attention in a block.
        window: W, the tokens that a block attends to: the current one and those before it.
    """

    is_recurrent = False

    def __init__(
        self,
        num_layers: int,
        units: int,
        projection_dim: int,
        num_heads: int = 4,
        window: int = 32,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_layers, units, projection_dim, **kwargs)
        if num_heads < 1 or projection_dim % num_heads or window < 2:
            raise InputError(
                f"num_heads, {num_heads}, must divide projection_dim, {projection_dim}, and "
                f"window, {window}, must be at least 2."
            )
        self.num_heads = num_heads
        self.window = window
        self.supports_jit = False  # Shapes depend on the mask.
        self.blocks = [
            TransformerBlock(units, num_heads, window, name=f"block_{k}", **inherited(self))
            for k in range(num_layers)
        ]
        # Small at first, like an LSTM's output, or a new softmax would make noise of it.
        self.top_norm = LayerNorm(0.25, name="top_norm", **inherited(self))

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        for block in self.blocks:
            block.build((None, None, self.projection_dim))
        self.top_norm.build((None, None, self.projection_dim))

    def start_state(self, rows: int | tf.Tensor) -> Memory:
        empty = tf.zeros([rows, self.window - 1, 2 * self.projection_dim])
        return Memory(tf.zeros([rows], tf.int32), (empty,) * self.num_layers)

    def unroll(
        self,
        inputs: tf.Tensor,
        state: Memory,
        mask: None = None,
        restart: tf.Tensor | None = None,
        dropout: Dropout = tf.identity,
    ) -> tuple[list[tf.Tensor], Memory]:
        """Where `restart` is true, that step and the later ones see nothing before it."""
        reach = self._reach(tf.shape(inputs)[0], state.length, restart)
        inputs, layers, memories = dropout(inputs), [], []
        for block, memory in zip(self.blocks, state.blocks, strict=True):
            inputs, memory = block.unroll(inputs, memory, reach, dropout)
            layers.append(inputs)
            memories.append(memory)
        layers[-1] = self.top_norm.normalise(layers[-1])
        length = tf.ensure_shape(tf.minimum(reach[-1] + 1, self.window - 1), state.length.shape)
        return layers, Memory(length, tuple(memories))

    def _reach(self, steps: tf.Tensor, length: tf.Tensor, restart: tf.Tensor | None) -> tf.Tensor:
        """`[T, B]`: how many earlier steps each one sees."""
        t = tf.range(steps)[:, None]
        reach = tf.minimum(t + length, self.window - 1)
        if restart is None:
            return reach
        distances = tf.range(self.window)
        restarted = tf.gather(restart[:, :, 0], tf.maximum(0, t - distances))  # [T, W, B]
        return tf.reduce_min(tf.where(restarted, distances[:, None], reach[:, None]), axis=1)

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> list[tf.Tensor]:
        # Attention counts distances, so padding moves to the end of its row, where none sees it.
        shape = tf.shape(inputs, tf.int64)
        real = tf.ones(shape[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
        rows = tf.ragged.boolean_mask(inputs, real)
        packed = tf.pad(rows.to_tensor(), [[0, 0], [0, 1], [0, 0]])  # At least one step.
        layers = [tf.RaggedTensor.from_tensor(h, rows.row_lengths()) for h in super().call(packed)]
        return [tf.scatter_nd(tf.where(real), layer.values, shape) for layer in layers]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_heads": self.num_heads, "window": self.window}
