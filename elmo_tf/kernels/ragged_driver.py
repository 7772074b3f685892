"""Runs a stack through a schedule, so that no arithmetic is spent on padding.

Each driver takes a stack, a schedule, the `[words, P]` vectors that its nodes read, and a state. It
returns each layer's `[nodes, P]`, and the new state.

On a GPU, TensorFlow keeps int32 in the host's memory and int64 in the device's. So bounds are int32
and indices are int64, and a step copies nothing between the two.
"""

import functools
from collections.abc import Callable

import tensorflow as tf

from elmo_tf.kernels.host import on_host
from elmo_tf.kernels.schedule import Schedule, rounded_up
from elmo_tf.kernels.staggered import staggered
from elmo_tf.layers import LSTMStack, TransformerStack
from elmo_tf.layers.lstm_stack import StackState
from elmo_tf.layers.projected_lstm import LSTMState
from elmo_tf.layers.variants.transformer_stack import Memory

# Enough for the products to run at full speed, few enough to bound their memory.
NODES_PER_CHUNK = 1024
ROWS_WORTH_A_COPY = 64  # Beyond each step's first, which is as fast in any layout.


def run_lstms(
    stack: LSTMStack, schedule: Schedule, word_vectors: tf.Tensor, state: StackState | None
) -> tuple[list[tf.Tensor], StackState]:
    """A `state` has a row for each sentence, and needs a schedule that shares no prefixes.

    Without one, all sentences begin from the start state and the state returned has no use.
    """
    keep_rows = state is not None
    chunk_splits = schedule.chunk_splits(NODES_PER_CHUNK)
    chunks = tf.size(chunk_splits) - 1
    parents = tf.cast(schedule.parents, tf.int64)
    is_worth_a_copy = tf.size(parents) - tf.size(schedule.step_splits) >= ROWS_WORTH_A_COPY
    layout = functools.partial(staggered, is_worth_a_copy=is_worth_a_copy)
    step_functions = [lstm.step_function(layout=layout) for lstm in stack.lstms]

    def run_chunk(chunk: tf.Tensor, state: StackState, done: list[tf.TensorArray]) -> tuple:
        splits = schedule.step_splits[chunk_splits[chunk] : chunk_splits[chunk + 1] + 1]
        nodes = slice(splits[0], splits[-1])
        # The first layer's input product depends on the word alone: once for each is enough.
        words, input_of_node = on_host(tf.unique)(schedule.words[nodes], tf.int64)
        inputs = tf.gather(word_vectors, words)
        new_state, new_done = [], []
        for index, lstm in enumerate(stack.lstms):
            outputs, final = _run_steps(
                step_functions[index],
                lstm.input_gates(rounded_up(inputs)),
                input_of_node if index == 0 else None,
                parents[nodes],
                splits - splits[0],
                state[index],
                keep_rows,
            )
            inputs = outputs + inputs if stack.skip_connections and index > 0 else outputs
            new_state.append(final)
            new_done.append(done[index].write(chunk, inputs))
        return chunk + 1, tuple(new_state), new_done

    done = [_rows_array(chunks, stack.projection_dim) for _ in stack.lstms]
    start = tf.nest.map_structure(_with_any_rows, state or stack.start_state(1))
    _, final, done = tf.while_loop(
        lambda chunk, *_: chunk < chunks, run_chunk, (0, start, done), parallel_iterations=1
    )
    return [layer.concat() for layer in done], final


def _run_steps(
    step: Callable[[tf.Tensor, LSTMState], tuple[tf.Tensor, LSTMState]],
    input_gates: tf.Tensor,
    input_of_node: tf.Tensor | None,
    parents: tf.Tensor,
    step_splits: tf.Tensor,
    state: LSTMState,
    keep_rows: bool,
) -> tuple[tf.Tensor, LSTMState]:
    """Takes one layer through a chunk's steps. Returns the outputs, `[nodes, P]`, and the state."""
    steps = tf.size(step_splits) - 1

    def advance(t: tf.Tensor, state: LSTMState, outputs: tf.TensorArray) -> tuple:
        nodes = slice(step_splits[t], step_splits[t + 1])
        if input_of_node is None:
            gates = input_gates[nodes]
        else:
            gates = tf.gather(input_gates, input_of_node[nodes])
        rows = parents[nodes]
        output, new = step(gates, LSTMState(*(tf.gather(part, rows) for part in state)))
        if keep_rows:
            new = tf.nest.map_structure(
                lambda old, part: tf.tensor_scatter_nd_update(old, rows[:, None], part), state, new
            )
        return t + 1, new, outputs.write(t, output)

    outputs = _rows_array(steps, state.output.shape[-1])
    _, state, outputs = tf.while_loop(
        lambda t, *_: t < steps, advance, (0, state, outputs), parallel_iterations=1
    )
    return outputs.concat(), state


def run_transformer(
    stack: TransformerStack, schedule: Schedule, word_vectors: tf.Tensor, state: None
) -> tuple[list[tf.Tensor], tuple[()]]:
    """Reads all sentences as one row, in chunks, restarting at each. It carries no state."""
    nodes = schedule.node_of_token
    words, sentences = tf.gather(schedule.words, nodes.values), nodes.value_rowids()
    starts = sentences != tf.pad(sentences, [[1, 0]], constant_values=-1)[:-1]
    chunks = -(-tf.size(words) // NODES_PER_CHUNK)

    def run_chunk(chunk: tf.Tensor, memory: Memory, done: list[tf.TensorArray]) -> tuple:
        own = slice(chunk * NODES_PER_CHUNK, (chunk + 1) * NODES_PER_CHUNK)
        inputs = tf.gather(word_vectors, rounded_up(words[own]))[:, None]
        restart = rounded_up(starts[own])[:, None, None]
        layers, memory = stack.unroll(inputs, memory, restart=restart)
        # Only the last chunk gains spare rows from rounding, and nothing reads them.
        done = [old.write(chunk, new[:, 0]) for old, new in zip(done, layers, strict=True)]
        return chunk + 1, memory, done

    done = [_rows_array(chunks, stack.projection_dim) for _ in stack.blocks]
    start = 0, stack.start_state(1), done
    *_, done = tf.while_loop(
        lambda chunk, *_: chunk < chunks, run_chunk, start, parallel_iterations=1
    )
    # Any of a node's tokens stands for it. A spare node has none.
    tokens = tf.range(tf.size(words))
    token_of_node = tf.math.unsorted_segment_max(tokens, nodes.values, tf.size(schedule.words))
    return [tf.gather(layer.concat(), tf.maximum(0, token_of_node)) for layer in done], ()


def _rows_array(size: tf.Tensor, width: int) -> tf.TensorArray:
    return tf.TensorArray(tf.float32, size, element_shape=[None, width], infer_shape=False)


def _with_any_rows(matrix: tf.Tensor) -> tf.Tensor:
    """Forgets the static number of rows, which a loop would otherwise hold fixed."""
    return tf.raw_ops.PlaceholderWithDefault(input=matrix, shape=[None, matrix.shape[-1]])
