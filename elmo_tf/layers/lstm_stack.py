"""One direction of the biLM: LSTM layers on top of each other, and the two ways to run them."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from elmo_tf.engine.row_counts import rounded_up
from elmo_tf.engine.schedule import Schedule
from elmo_tf.layers.projected_lstm import LSTMState, ProjectedLSTM
from elmo_tf.layers.sublayers import inherited

StackState = tuple[LSTMState, ...]

# Enough for the input products to run at full speed, few enough to bound their memory.
NODES_PER_CHUNK = 1024


@keras.saving.register_keras_serializable(package="elmo_tf")
class LSTMStack(keras.layers.Layer):
    """Maps `[B, T, P]` to a list with each layer's `[B, T, P]`.

    With `skip_connections`, each layer after the first adds its input to its output. The other
    arguments are those of `ProjectedLSTM`. The state starts from two weights that are never
    trained, and are zero unless the model was primed.
    """

    def __init__(
        self,
        num_layers: int,
        units: int,
        projection_dim: int,
        cell_clip: float | None = None,
        proj_clip: float | None = None,
        skip_connections: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_layers = num_layers
        self.units = units
        self.projection_dim = projection_dim
        self.cell_clip = cell_clip
        self.proj_clip = proj_clip
        self.skip_connections = skip_connections
        self.lstms = [
            ProjectedLSTM(
                units,
                projection_dim,
                cell_clip,
                proj_clip,
                name=f"lstm_{k}",
                **inherited(self),
            )
            for k in range(num_layers)
        ]

    def build(self, input_shape: tuple[int | None, ...] | None = None) -> None:
        for lstm in self.lstms:
            lstm.build((None, None, self.projection_dim))
        self.start_cell, self.start_output = (
            self.add_weight(
                (self.num_layers, size),
                "zeros",
                "float32",
                trainable=False,
                autocast=False,
                name=name,
            )
            for name, size in [("start_cell", self.units), ("start_output", self.projection_dim)]
        )

    def start_state(self, rows: int | tf.Tensor) -> StackState:
        cells, outputs = tf.unstack(self.start_cell), tf.unstack(self.start_output)
        return tuple(
            LSTMState(tf.tile(cell[None], [rows, 1]), tf.tile(output[None], [rows, 1]))
            for cell, output in zip(cells, outputs, strict=True)
        )

    def _with_skip(self, index: int, inputs: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        return outputs + inputs if self.skip_connections and index > 0 else outputs

    def unroll(
        self,
        inputs: tf.Tensor,
        state: StackState,
        dropout: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
        **options: Any,
    ) -> tuple[list[tf.Tensor], StackState]:
        """The fixed-shape driver, over `[T, B, P]`. `options` go to `ProjectedLSTM.unroll`."""
        layers, new_state = [], []
        for index, lstm in enumerate(self.lstms):
            inputs = dropout(inputs)
            outputs, final = lstm.unroll(inputs, state[index], **options)
            inputs = self._with_skip(index, inputs, outputs)
            layers.append(inputs)
            new_state.append(final)
        return layers, tuple(new_state)

    def follow(
        self, schedule: Schedule, word_vectors: tf.Tensor, state: StackState | None = None
    ) -> tuple[list[tf.Tensor], StackState]:
        """The ragged driver. Returns each layer's `[nodes, P]`, and the state.

        A `state` has a row for each sentence, and needs a schedule that shares no prefixes. Without
        one, all sentences begin from the start state and the state returned has no use.
        """
        keep_rows = state is not None
        chunk_splits = schedule.chunk_splits(NODES_PER_CHUNK)
        chunks = tf.size(chunk_splits) - 1
        steps = [lstm.step_function() for lstm in self.lstms]

        def run_chunk(chunk: tf.Tensor, state: StackState, done: list[tf.TensorArray]) -> tuple:
            splits = schedule.time_splits[chunk_splits[chunk] : chunk_splits[chunk + 1] + 1]
            nodes = slice(splits[0], splits[-1])
            # The first layer's input product depends on the word alone: once for each is enough.
            words, input_of_node = tf.unique(schedule.words[nodes])
            inputs = tf.gather(word_vectors, words)
            new_state, new_done = [], []
            for index, lstm in enumerate(self.lstms):
                outputs, final = _run_times(
                    steps[index],
                    lstm.weigh_inputs(rounded_up(inputs)),
                    input_of_node if index == 0 else None,
                    schedule.parents[nodes],
                    splits - splits[0],
                    state[index],
                    keep_rows,
                )
                inputs = self._with_skip(index, inputs, outputs)
                new_state.append(final)
                new_done.append(done[index].write(chunk, inputs))
            return chunk + 1, tuple(new_state), new_done

        done = [_rows_array(chunks, self.projection_dim) for _ in self.lstms]
        start = tf.nest.map_structure(_with_any_rows, state or self.start_state(1))
        _, final, done = tf.while_loop(
            lambda chunk, *_: chunk < chunks, run_chunk, (0, start, done), parallel_iterations=1
        )
        return [layer.concat() for layer in done], final

    def call(self, inputs: tf.Tensor, mask: tf.Tensor | None = None) -> list[tf.Tensor]:
        if mask is not None:
            mask = tf.transpose(tf.cast(mask, tf.bool))[:, :, None]
        state = self.start_state(tf.shape(inputs)[0])
        layers, _ = self.unroll(tf.transpose(inputs, [1, 0, 2]), state, mask=mask)
        return [tf.cast(tf.transpose(layer, [1, 0, 2]), self.compute_dtype) for layer in layers]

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
            "cell_clip": self.cell_clip,
            "proj_clip": self.proj_clip,
            "skip_connections": self.skip_connections,
        }


def _run_times(
    step: Callable[[tf.Tensor, LSTMState], LSTMState],
    from_inputs: tf.Tensor,
    input_of_node: tf.Tensor | None,
    parents: tf.Tensor,
    time_splits: tf.Tensor,
    state: LSTMState,
    keep_rows: bool,
) -> tuple[tf.Tensor, LSTMState]:
    """Takes one layer through a run of times. Returns the outputs, `[nodes, P]`, and the state."""
    times = tf.size(time_splits) - 1

    def advance(time: tf.Tensor, state: LSTMState, outputs: tf.TensorArray) -> tuple:
        nodes = slice(time_splits[time], time_splits[time + 1])
        if input_of_node is None:
            from_input = from_inputs[nodes]
        else:
            from_input = tf.gather(from_inputs, input_of_node[nodes])
        rows = parents[nodes]
        new = step(from_input, LSTMState(*(tf.gather(part, rows) for part in state)))
        outputs = outputs.write(time, new.output)
        if keep_rows:
            new = tf.nest.map_structure(
                lambda old, part: tf.tensor_scatter_nd_update(old, rows[:, None], part), state, new
            )
        return time + 1, new, outputs

    outputs = _rows_array(times, state.output.shape[-1])
    _, state, outputs = tf.while_loop(
        lambda time, *_: time < times, advance, (0, state, outputs), parallel_iterations=1
    )
    return outputs.concat(), state


def _rows_array(size: tf.Tensor, width: int) -> tf.TensorArray:
    return tf.TensorArray(tf.float32, size, element_shape=[None, width], infer_shape=False)


def _with_any_rows(matrix: tf.Tensor) -> tf.Tensor:
    """Forgets the static number of rows, which a loop would otherwise hold fixed."""
    return tf.raw_ops.PlaceholderWithDefault(input=matrix, shape=[None, matrix.shape[-1]])
