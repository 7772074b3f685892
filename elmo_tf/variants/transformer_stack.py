"""One direction of the biLM as a causal transformer (Peters et al. 2018b), and its two drivers.

Shapes: T steps, B rows, P the size of a vector, W the window.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from elmo_tf.engine.row_counts import rounded_up
from elmo_tf.engine.schedule import Schedule
from elmo_tf.errors import InputError
from elmo_tf.layers.sublayers import inherited
from elmo_tf.variants.layer_norm import LayerNorm
from elmo_tf.variants.transformer_block import TransformerBlock

# Enough for the products to run at full speed, few enough to bound their memory.
TOKENS_PER_CHUNK = 1024


class Memory(NamedTuple):
    """What a row's next steps may attend to. Zeros are an empty memory."""

    length: tf.Tensor  # [B] how many of the last steps count
    blocks: tuple[tf.Tensor, ...]  # each [B, W - 1, 2P]


@keras.saving.register_keras_serializable(package="elmo_tf")
class TransformerStack(keras.layers.Layer):
    """Maps `[B, T, P]` to a list with each layer's `[B, T, P]`. The top one is normalised.

    Masked steps are skipped, and output zeros. `TransformerBlock` has the equations.

    Args:
        num_layers: The number of blocks.
        units: The width of their feed-forward networks.
        projection_dim: P, a multiple of `num_heads`.
        num_heads: The heads of attention in a block.
        window: W, the tokens that a block attends to: the current one and those before it.
    """

    def __init__(
        self,
        num_layers: int,
        units: int,
        projection_dim: int,
        num_heads: int = 4,
        window: int = 32,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if num_heads < 1 or projection_dim % num_heads or window < 2:
            raise InputError(
                f"num_heads, {num_heads}, must divide projection_dim, {projection_dim}, and "
                f"window, {window}, must be at least 2."
            )
        self.num_layers = num_layers
        self.units = units
        self.projection_dim = projection_dim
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
        dropout: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
        restart: tf.Tensor | None = None,
        fuse: bool = False,  # There is no loop of small steps to fuse.
    ) -> tuple[list[tf.Tensor], Memory]:
        """The fixed-shape driver, over `[T, B, P]`.

        Where `restart`, `[T, B, 1]`, is true, that step and the later ones see nothing before it.
        """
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
        times = tf.range(steps)[:, None]
        reach = tf.minimum(times + length, self.window - 1)
        if restart is None:
            return reach
        distances = tf.range(self.window)
        restarted = tf.gather(restart[:, :, 0], tf.maximum(0, times - distances))  # [T, W, B]
        return tf.reduce_min(tf.where(restarted, distances[:, None], reach[:, None]), axis=1)

    def follow(
        self, schedule: Schedule, word_vectors: tf.Tensor, state: None = None
    ) -> tuple[list[tf.Tensor], tuple[()]]:
        """The ragged driver. Returns each layer's `[nodes, P]`. It takes and gives no state."""
        nodes = schedule.node_of_token
        layers = self._read_in_turn(
            word_vectors, tf.gather(schedule.words, nodes.values), nodes.value_rowids()
        )
        # Any of a node's tokens stands for it. A spare node has none.
        tokens = tf.range(tf.size(nodes.values))
        token_of_node = tf.math.unsorted_segment_max(tokens, nodes.values, tf.size(schedule.words))
        return [tf.gather(layer, tf.maximum(0, token_of_node)) for layer in layers], ()

    def _read_in_turn(
        self, vectors: tf.Tensor, tokens: tf.Tensor, sentence_of_token: tf.Tensor
    ) -> list[tf.Tensor]:
        """Reads all sentences as one row, in chunks, with no padding. `tokens` index `vectors`."""
        starts = sentence_of_token != tf.pad(sentence_of_token, [[1, 0]], constant_values=-1)[:-1]
        chunks = -(-tf.size(tokens) // TOKENS_PER_CHUNK)

        def read_chunk(chunk: tf.Tensor, state: Memory, done: list[tf.TensorArray]) -> tuple:
            own = slice(chunk * TOKENS_PER_CHUNK, (chunk + 1) * TOKENS_PER_CHUNK)
            inputs = tf.gather(vectors, rounded_up(tokens[own]))[:, None]
            restart = rounded_up(starts[own])[:, None, None]
            layers, state = self.unroll(inputs, state, restart=restart)
            # Only the last chunk gains spare rows from rounding, and nothing reads them.
            done = [old.write(chunk, new[:, 0]) for old, new in zip(done, layers, strict=True)]
            return chunk + 1, state, done

        shape = [None, self.projection_dim]
        done = [
            tf.TensorArray(tf.float32, chunks, element_shape=shape, infer_shape=False)
            for _ in self.blocks
        ]
        start = 0, self.start_state(1), done
        *_, done = tf.while_loop(
            lambda chunk, *_: chunk < chunks, read_chunk, start, parallel_iterations=1
        )
        return [layer.concat() for layer in done]

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> list[tf.Tensor]:
        shape = tf.shape(inputs, tf.int64)
        places = tf.where(tf.ones(shape[:2], tf.bool) if mask is None else mask)
        vectors, count = tf.cast(tf.gather_nd(inputs, places), tf.float32), tf.shape(places)[0]
        return [
            tf.cast(tf.scatter_nd(places, layer[:count], shape), self.compute_dtype)
            for layer in self._read_in_turn(vectors, tf.range(count), places[:, 0])
        ]

    def compute_mask(self, inputs: Any, mask: Any = None) -> list[Any]:
        return [mask] * self.num_layers

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [input_shape] * self.num_layers

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_layers": self.num_layers,
            "units": self.units,
            "projection_dim": self.projection_dim,
            "num_heads": self.num_heads,
            "window": self.window,
        }
