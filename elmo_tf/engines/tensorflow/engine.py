"""The engine "tensorflow": the Keras layers' own weights, in graphs that are traced once."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager.cancellation import CancellationManager

from elmo_tf import kernels
from elmo_tf.bilm import BiLM
from elmo_tf.engines.engine import Activations, Engine, Matrices, State, Text, not_recurrent
from elmo_tf.engines.prefix_tree import PrefixTree, prefix_tree
from elmo_tf.engines.tensorflow.bfloat16 import round_products
from elmo_tf.engines.threads import in_threads
from elmo_tf.kernels.encoders import encode
from elmo_tf.kernels.schedule import ROW_COUNTS, Schedule, rounded_up
from elmo_tf.layers.stack import require_state
from elmo_tf.layers.token_encoder import token_ids
from elmo_tf.loaders.keras_weights import (
    BorrowedLayer,
    Slot,
    arrays_of,
    build_bilm,
    named_variables,
    stored_model_of,
)
from elmo_tf.scoring import Softmax
from elmo_tf.spec.architecture import START_STATE
from elmo_tf.spec.stored_model import Model, StoredModel

_INDICES = tf.TensorSpec([None], tf.int32)
_STRINGS = tf.TensorSpec([None], tf.string)


def tensorflow_engine(model: StoredModel | BorrowedLayer, precision: str) -> "TensorFlowEngine":
    if isinstance(model, BorrowedLayer):
        return BorrowingEngine(model, model.layer.bilm)
    bilm = build_bilm(model, precision)
    is_known = kernels.knows(bilm.token_encoder, *bilm.stacks)
    engine = (TensorFlowEngine if is_known else PlainEngine)(model, bilm)
    # Exact variables make the arrays a needless copy; rounded ones would spoil `save`.
    engine.variables = {
        name: slot
        for name, slot in named_variables(bilm).items()
        if precision == "float32" or name.startswith(START_STATE)
    }
    arrays = {name: a for name, a in model.arrays.items() if name not in engine.variables}
    engine.model = dataclasses.replace(model, arrays=arrays)
    if precision == "bfloat16":
        round_products(bilm)
    return engine


class _DeviceSoftmax(Softmax):
    """Its products run where TensorFlow's do: on a GPU, if there is one."""

    @functools.cached_property
    def _tensors(self) -> list[Any]:
        ahead, behind = self._of_direction
        first = tf.nest.map_structure(tf.constant, ahead)
        return [first, first if behind is ahead else tf.nest.map_structure(tf.constant, behind)]

    def _logits(self, direction: int, outputs: np.ndarray) -> tf.Tensor:
        weights, biases = self._tensors[direction]
        return tf.nn.bias_add(tf.matmul(outputs, weights, transpose_b=True), biases)

    def _losses(self, direction: int, outputs: np.ndarray, targets: list[int]) -> tf.Tensor:
        logits = self._logits(direction, outputs)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)


class TensorFlowEngine(Engine):
    softmax_class = _DeviceSoftmax
    model: Any
    variables: dict[str, Slot]  # They hold the arrays that `model` lacks.

    def __init__(self, model: Model, bilm: BiLM) -> None:
        super().__init__(model)
        self.bilm = bilm
        self._graph = functools.cache(self._trace)

    def stored(self) -> StoredModel:
        return dataclasses.replace(self.model, arrays=self.model.arrays | arrays_of(self.variables))

    def start_state(self, rows: int) -> State:
        return _in_numpy(self.bilm.start_state(rows))

    def set_start_state(self, state: State) -> None:
        for stack, own in zip(self.bilm.stacks, self._nested(state), strict=True):
            stack.set_start_state(own)

    def require_state(self, feature: str) -> None:
        for stack in self.bilm.stacks:
            require_state(type(stack), feature)
            if not stack.is_recurrent:
                raise not_recurrent(feature, f"a {type(stack).__name__}")

    def encode(self, words: list[str]) -> np.ndarray:
        return _run(self._encoder, tf.constant([word.encode() for word in words])).numpy()

    @functools.cached_property
    def _encoder(self) -> Callable[[tf.Tensor], tf.Tensor]:
        encoder = self.bilm.token_encoder

        def vectors(words: tf.Tensor) -> tf.Tensor:
            return tf.cast(encode(encoder, rounded_up(token_ids(encoder, words))), tf.float32)

        return _traced(vectors, _STRINGS)

    def run_stacks(
        self, texts: list[Text], word_vectors: Matrices, state: State | None
    ) -> tuple[list[Matrices], State]:
        trees = (prefix_tree(text, share_prefixes=state is None) for text in texts)
        indices = [_rounded_indices(tree, state is not None) for tree in trees]
        inputs = tf.nest.map_structure(tf.constant, (indices, word_vectors, state or []))
        layers, final = _run(self._graph(state is not None), *inputs)
        return _in_numpy(layers), _in_numpy(final)

    def _trace(self, with_state: bool) -> Any:
        def run(indices: list, word_vectors: list, state: list) -> tuple:
            layers, final = [], []
            for direction, stack in enumerate(self.bilm.stacks):
                words, parents, step_splits, node_of_token, splits = indices[direction]
                tokens = tf.RaggedTensor.from_row_splits(node_of_token, splits, validate=False)
                of_nodes, last = kernels.DRIVERS[type(stack)](
                    stack,
                    Schedule(words, parents, step_splits, tokens),
                    word_vectors[direction],
                    self._nested(state)[direction] if state else None,
                )
                layers.append([tf.gather(layer, node_of_token) for layer in of_nodes])
                final.append(last if state else ())
            return layers, final

        vectors = tf.TensorSpec([None, self.outline.dim // 2])
        return _traced(run, [[_INDICES] * 5] * 2, [vectors] * 2, self._state_specs(with_state))

    def _nested(self, state: list) -> Any:
        """The stacks' own structure."""
        return tf.nest.pack_sequence_as(self.bilm.start_state(1), tf.nest.flatten(state))

    def _state_specs(self, with_state: bool) -> list:
        return tf.nest.map_structure(
            lambda part: tf.TensorSpec([None, *part.shape[1:]], part.dtype),
            self.start_state(1) if with_state else [],
        )


class PlainEngine(TensorFlowEngine):
    """For parts that the engine does not know, or weights that may change: it caches no words."""

    sentences_per_batch, tokens_per_batch = 32, 1024  # A batch may be padded.

    def run(
        self, batch: list[list[str]], state: State | None = None, with_ends: bool = False
    ) -> Activations:
        tokens = [token for sentence in batch for token in sentence]
        self._warn_of_cut_tokens(set(tokens))
        layers, softmax_inputs, final = _run(
            self._graph(state is not None, with_ends),
            tf.constant([token.encode() for token in tokens], tf.string),
            tf.constant([len(sentence) for sentence in batch], tf.int64),
            tf.nest.map_structure(tf.constant, state or []),
        )
        layers, (forward, backward) = _in_numpy([layers, softmax_inputs])
        return Activations(layers, (forward, backward), _in_numpy(final) if state else [])

    def _trace(self, with_state: bool, with_ends: bool = False) -> Any:
        def run(tokens: tf.Tensor, lengths: tf.Tensor, state: list) -> tuple:
            sentences = tf.RaggedTensor.from_row_lengths(tokens, lengths, validate=False)
            return self.bilm.run(sentences, self._nested(state) if state else None, with_ends)

        lengths = tf.TensorSpec([None], tf.int64)
        return _traced(run, _STRINGS, lengths, self._state_specs(with_state))


class BorrowingEngine(PlainEngine):
    def stored(self) -> StoredModel:
        return stored_model_of(self.model.layer)  # It says why no file can hold this layer.

    def for_pickle(self) -> Any:
        return self.model.layer


def _rounded_indices(tree: PrefixTree, keep_rows: bool) -> Matrices:
    """A `Schedule`'s arrays: each step's nodes are `rounded_up` with copies of its last."""
    counts = np.diff(tree.step_splits)
    rounded = ROW_COUNTS[np.searchsorted(ROW_COUNTS, counts)]
    splits = np.concatenate([[0], np.cumsum(rounded)])
    shifts = splits[:-1] - tree.step_splits[:-1]
    lasts = np.repeat(tree.step_splits[1:] - 1, rounded)
    nodes = np.minimum(np.arange(splits[-1]) - np.repeat(shifts, rounded), lasts)
    parents, is_first = tree.parents.copy(), tree.steps == 0
    if keep_rows:  # The driver then wants the numbers of the sentences.
        parents[tree.node_of_token] = np.cumsum(is_first) - 1
    node_of_token = tree.node_of_token + shifts[tree.steps]
    sentence_splits = np.flatnonzero([*is_first, True])
    arrays = tree.words[nodes], parents[nodes], splits, node_of_token, sentence_splits
    return [array.astype(np.int32) for array in arrays]


def _in_numpy(structures: Any) -> list[Matrices]:
    return [[np.asarray(part) for part in tf.nest.flatten(parts)] for parts in structures]


def _traced(function: Any, *inputs: Any) -> Any:
    """A concrete function, or TensorFlow would warn of retracing once several models have run."""
    return tf.function(function, autograph=False).get_concrete_function(*inputs)


def _run(graph: Callable[..., Any], *inputs: Any) -> Any:
    """Ctrl-C stops it at a loop's next step."""
    manager, device = CancellationManager(), tf.add(1.0, 1.0).device

    def job() -> Any:
        with tf.device(device):  # The caller's, which a thread does not inherit.
            return manager.get_cancelable_function(graph)(*inputs)

    return in_threads([job], manager.start_cancel)[0]
