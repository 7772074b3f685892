"""The order of work for sentences of different lengths, with no step spent on padding.

The sentences form a prefix tree. At time step t there is one node for each sentence that is still
running, but sentences that begin alike have the same state, so they share nodes until they differ.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from elmo_tf.kernels.host import on_host

# Every count up to 32, then 16 counts to each doubling.
ROW_COUNTS = np.unique(np.arange(32) << np.arange(26)[:, None]).astype(np.int32)


class Schedule(NamedTuple):
    words: tf.Tensor  # [nodes] the word that each node reads
    parents: tf.Tensor  # [nodes] the row of the previous state that it goes on from
    step_splits: tf.Tensor  # [T + 1] step t has the nodes step_splits[t] to step_splits[t + 1]
    node_of_token: tf.RaggedTensor  # [sentences, (tokens)]

    @on_host
    def chunk_splits(self, nodes_per_chunk: int) -> tf.Tensor:
        """Steps that cut the schedule into runs of about that many nodes, with both ends."""
        counts = tf.unique_with_counts(self.step_splits[:-1] // nodes_per_chunk).count
        return tf.concat([[0], tf.cumsum(counts)], axis=0)


@on_host
def schedule_of(sentences: tf.RaggedTensor, share_prefixes: bool) -> Schedule:
    """Schedules `[sentences, (tokens)]` word numbers. No sentence may be empty.

    With `share_prefixes` every sentence starts from row 0 of the state, and `parents` point into
    the nodes of the step before. Without, `parents` are the numbers of the sentences.
    """
    words, splits = sentences.values, tf.cast(sentences.row_splits, tf.int32)
    count = tf.size(splits) - 1
    steps = tf.maximum(1, tf.reduce_max(splits[1:] - splits[:-1]))
    vocabulary_size = tf.cast(tf.reduce_max(words), tf.int64) + 1

    def add_step(
        step: tf.Tensor,
        running: tf.Tensor,  # [sentences left, 3]: next token, end, parent
        first_node: tf.Tensor,
        ends: tf.TensorArray,
        nodes: tf.TensorArray,
        tokens: tf.TensorArray,
    ) -> tuple:
        token, end, parent = tf.unstack(running, 3, axis=1)
        word = tf.cast(tf.gather(words, token), tf.int64)
        keys, node = tf.unique(tf.cast(parent, tf.int64) * vocabulary_size + word)
        keys = rounded_up(keys)
        running = tf.stack([token + 1, end, node if share_prefixes else parent], axis=1)
        return (
            step + 1,
            tf.gather(running, tf.where(token + 1 < end)[:, 0]),
            first_node + tf.size(keys),
            ends.write(step, first_node + tf.size(keys)),
            nodes.write(step, keys),
            tokens.write(step, tf.stack([token, first_node + node], axis=1)),
        )

    roots = tf.zeros([count], tf.int32) if share_prefixes else tf.range(count)
    *_, ends, nodes, tokens = tf.while_loop(
        lambda step, *_: step < steps,
        add_step,
        (
            0,
            tf.stack([splits[:-1], splits[1:], roots], axis=1),
            0,
            tf.TensorArray(tf.int32, steps, element_shape=[]),
            tf.TensorArray(tf.int64, steps, element_shape=[None], infer_shape=False),
            tf.TensorArray(tf.int32, steps, element_shape=[None, 2], infer_shape=False),
        ),
        shape_invariants=(
            tf.TensorShape([]),
            tf.TensorShape([None, 3]),
            *[tf.TensorShape(None)] * 4,
        ),
    )
    keys = nodes.concat()
    token, node = tf.unstack(tokens.concat(), 2, axis=1)
    return Schedule(
        words=tf.cast(keys % vocabulary_size, tf.int32),
        parents=tf.cast(keys // vocabulary_size, tf.int32),
        step_splits=tf.concat([[0], ends.stack()], axis=0),
        node_of_token=sentences.with_values(tf.gather(node, tf.math.invert_permutation(token))),
    )


def rounded_up(rows: tf.Tensor) -> tf.Tensor:
    """`rows`, then copies of the last one up to one of a few counts: about 2% more arithmetic.

    oneDNN builds a kernel for each shape that it meets and keeps hundreds of megabytes of them, so
    ever new row counts would make memory grow with the text.
    """
    return tf.gather(rows, _rounded_range(tf.shape(rows)[0]))


@on_host
def _rounded_range(count: tf.Tensor) -> tf.Tensor:
    rounded = tf.gather(ROW_COUNTS, tf.searchsorted(ROW_COUNTS, [count])[0])
    return tf.minimum(tf.range(rounded), count - 1)
