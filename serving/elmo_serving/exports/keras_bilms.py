"""Stands in for `BiLM.run` within a user's model, while that is tried and then traced."""

import contextlib
import functools
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Self

import keras
import tensorflow as tf

from elmo_serving.exports.checks import RowLimit
from elmo_serving.exports.merging import merged
from elmo_tf import kernels
from elmo_tf.bilm import BiLM
from elmo_tf.layers.base import layers_within


class BiLMRuns:
    def __init__(self, model: keras.Model, limit: RowLimit) -> None:
        self._bilms: list[Any] = [part for part in layers_within(model) if isinstance(part, BiLM)]
        self._limit = limit
        self._calls: dict[str, Any] = {}
        self._graph: tf.Graph | None = None
        self._merges: list[tuple[int, tf.Operation]] = []  # Each with the count of ops until it.
        self.lengths: list[list[int]] = []  # Of the rows of each eager run.

    def __enter__(self) -> Self:
        for number, bilm in enumerate(self._bilms):
            bilm.run = functools.partial(self._run, bilm, f"elmo_{number}")
        return self

    def __exit__(self, *exception: object) -> None:
        for bilm in self._bilms:
            del bilm.run

    @contextlib.contextmanager
    def merging(self) -> Iterator[None]:
        """Lets nothing run beside a merge. If that failed, it would cancel the whole batch."""
        self._graph = graph = tf.compat.v1.get_default_graph()
        self._merges = []
        yield
        for count, merge in self._merges:
            for later in graph.get_operations()[count:]:
                if later.inputs:
                    later._add_control_input(merge)

    def _run(self, bilm: BiLM, queue: str, sentences: tf.RaggedTensor, *state: Any) -> Any:
        run, graph = functools.partial(type(bilm).run, bilm), tf.compat.v1.get_default_graph()
        if tf.executing_eagerly():
            self.lengths.append(sentences.row_lengths().numpy().tolist())
            return run(sentences, *state)
        lengths = sentences.row_lengths()
        width = self._limit._replace(truncate=False).width(lengths)  # Inputs are cut already.
        # A user's own part may fail, or see its neighbours, and so may ids that are out of range.
        is_stock = type(bilm) is BiLM and kernels.knows(bilm.token_encoder, *bilm.stacks)
        is_plain_call = graph is self._graph and not state
        if not (is_stock and is_plain_call and sentences.dtype == tf.string):
            with tf.control_dependencies([width]):
                return run(sentences, *state)
        if queue not in self._calls:
            self._calls[queue] = merged(lambda rows: run(rows).layers, self._limit.positions, queue)
        tokens, mask = sentences.to_tensor(shape=[-1, width]), tf.sequence_mask(lengths, width)
        with tf.control_dependencies([op for op in graph.get_operations() if op.inputs]):
            layers = self._calls[queue](tokens, mask)
        done = tf.identity(layers[0]).op  # To wait for a call is to wait only for its effects.
        self._merges.append((len(graph.get_operations()), done))
        return SimpleNamespace(layers=[layer[mask] for layer in layers])
