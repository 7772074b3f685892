"""Batching within the graph. One sentence costs nearly as much as many: both use all the weights.

TensorFlow's batching op joins concurrent calls along their first axis. Here that axis is a call's
positions, `B * T`, so no caller is padded to another's rows, and a batch's size bounds its memory.
"""

import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from elmo_serving.exports.checks import traced
from elmo_serving.limits import MAX_WAITING_BATCHES

_SENTENCES = tf.RaggedTensorSpec([None, None], tf.string)
_LEAST_WIDTH = 64  # What a shorter sentence counts as, since a model also holds state for each.
_QUEUE_TYPE = 0x669E80226EB5E7B3  # TensorFlow's hash of its C++ class BatchResource.


def merged(
    compute: Callable[[tf.RaggedTensor], list[tf.Tensor]], positions: int, queue: str = "elmo"
) -> Callable[[tf.Tensor, tf.Tensor], list[tf.Tensor]]:
    """Returns a function from `[B, T]` tokens and their mask to results `[B, T, ...]`.

    Args:
        compute: From sentences, none of them empty, to results `[all tokens, ...]`. It must not
            fail on any string, as that would fail other callers too.
        positions: The most `B * T` of a call, and of the calls in a batch together.
        queue: A name that no other merged function of the export has.
    """
    compute_group = traced(_SENTENCES)(compute).get_concrete_function()
    results = compute_group.structured_outputs

    @traced(tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32))
    def run_batch(tokens: tf.Tensor, places: tf.Tensor) -> list[tf.Tensor]:
        """A place counts from 1 within its sentence, and is 0 for padding."""
        real = places > 0
        tokens, starts = tokens[real], tf.where(places[real] == 1)[:, 0]
        bounds = tf.concat([starts, tf.shape(tokens, tf.int64)], axis=0)

        def run_group(first: tf.Tensor, parts: list[tf.TensorArray]) -> tuple:
            """A model may pad, so it gets only as many sentences as would fit when padded."""
            lengths = bounds[first + 1 :] - bounds[first:-1]
            fitting = tf.cast(positions // tf.maximum(lengths, _LEAST_WIDTH), tf.int32)
            end = first + tf.reduce_min(tf.maximum(tf.range(tf.size(lengths)), fitting))
            own = bounds[first : end + 1]
            group = tf.RaggedTensor.from_row_splits(
                tokens[own[0] : own[-1]], own - own[0], validate=False
            )
            computed = zip(parts, compute_group(group), strict=True)
            return end, [part.write(part.size(), values) for part, values in computed]

        parts = [  # Each begins with the blank that padding gets.
            tf.TensorArray(one.dtype, 1, True, infer_shape=False, element_shape=one.shape).write(
                0, tf.zeros([1, *one.shape[1:]], one.dtype)
            )
            for one in results
        ]
        _, parts = tf.while_loop(
            lambda first, _: first < tf.size(starts), run_group, (0, parts), parallel_iterations=1
        )
        rows = tf.where(real, tf.cumsum(tf.cast(real, tf.int32)), 0)
        return [tf.gather(part.concat(), rows) for part in parts]

    @traced(tf.TensorSpec([None, None], tf.string), tf.TensorSpec([None, None], tf.bool))
    def call(tokens: tf.Tensor, mask: tf.Tensor) -> list[tf.Tensor]:
        places = tf.where(mask, tf.cumsum(tf.cast(mask, tf.int32), axis=1), 0)
        size, batch = tf.size(mask), run_batch.get_concrete_function()
        spare = [[0, tf.cast(size == 0, tf.int32)]]  # The op refuses an empty call.
        flat = tf.raw_ops.BatchFunction(
            f=batch,
            in_tensors=[
                tf.pad(tf.reshape(tokens, [-1]), spare, constant_values=""),
                tf.pad(tf.reshape(places, [-1]), spare),
            ],
            captured_tensors=batch.captured_inputs,
            Tout=[one.dtype for one in results],
            max_batch_size=positions,
            max_enqueued_batches=MAX_WAITING_BATCHES,
            # Nobody waits for company: a batch is what came while the one before it ran.
            num_batch_threads=1,
            batch_timeout_micros=0,
            shared_name=queue,
        )
        shape = tf.unstack(tf.shape(mask))
        return [
            tf.stop_gradient(tf.reshape(values[:size], [*shape, *one.shape[1:]]))
            for values, one in zip(flat, results, strict=True)
        ]

    return call


def release_queues_with(owner: object, loaded: Any) -> None:
    """In Python, a loaded export's queues outlive it, each with a thread that polls for ever."""
    graph = loaded.signatures["serving_default"].graph.as_graph_def()
    nodes = (node for function in graph.library.function for node in function.node_def)
    for name in {node.attr["shared_name"].s for node in nodes if node.op == "BatchFunction"}:
        weakref.finalize(owner, _release_queue, name).atexit = False


def _release_queue(name: bytes) -> None:
    with tf.init_scope(), tf.device("CPU:0"):  # Garbage may be collected during a trace.
        handle = {"device": tf.zeros([]).device, "name": name, "hash_code": _QUEUE_TYPE}
        proto = TensorProto(dtype="DT_RESOURCE", resource_handle_val=[handle])
        resource = tf.io.parse_tensor(proto.SerializeToString(), tf.resource)
        tf.raw_ops.DestroyResourceOp(resource=resource, ignore_lookup_error=True)
