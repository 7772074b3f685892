"""The engine "onnx": a session for the token encoder, and one for each direction's stack."""

import contextlib
import dataclasses
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from elmo_tf.engines.cores import usable_cores
from elmo_tf.engines.engine import Engine, Matrices, State, Text
from elmo_tf.engines.onnx.encoders import encode
from elmo_tf.engines.onnx.graph import BOOL, FLOAT, INT32, INT64, Graph
from elmo_tf.engines.onnx.products import PRODUCTS
from elmo_tf.engines.onnx.sessions import Session, new_session, run_all
from elmo_tf.engines.onnx.stacks import run_stack, start_names, start_state
from elmo_tf.engines.prefix_tree import PrefixTree, prefix_tree
from elmo_tf.files.mapped_arrays import MappedArrays
from elmo_tf.forks import forks_wait, kept_by_forks
from elmo_tf.scoring import Softmax
from elmo_tf.spec.architecture import START_STATE
from elmo_tf.spec.stored_model import StoredModel

# Cores divide each product of a matrix this large. Smaller ones are over too soon for that, so a
# batch is divided into lanes instead, each with a core for either direction.
WIDE_MATRIX = 2048 * 256
MAX_LANES, LEAST_TOKENS_OF_A_LANE = 8, 512


class _Sessions:
    """Makes them on first use in each process, as their threads do not survive a fork."""

    def __init__(self) -> None:
        self._made: dict[tuple[int, Any], Session] = {}
        self._lock = threading.Lock()
        kept_by_forks.add(self)

    def get(self, name: Any, make: Callable[[], Session]) -> Session:
        if (key := (os.getpid(), name)) not in self._made:
            with forks_wait(), self._lock:
                self._made[key] = self._made.get(key) or make()
        return self._made[key]


class _OnnxSoftmax(Softmax):
    """NumPy would take the exponentials on one core, and count no quota for its products."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._sessions = _Sessions()

    def _losses(self, direction: int, outputs: np.ndarray, targets: list[int]) -> np.ndarray:
        weights, biases = self._of_direction[direction]

        def make() -> Session:
            g = Graph()
            logits = g.Gemm(g.input("outputs", FLOAT, [None, None]), weights, biases, transB=1)
            wanted = g.input("targets", INT64, [None, 1])
            chosen = g.GatherElements(g.LogSoftmax(logits), wanted, axis=1)
            return new_session(g, [chosen], usable_cores())

        inputs = {"outputs": outputs, "targets": np.array(targets, np.int64)[:, None]}
        return -self._sessions.get(id(weights), make).run(None, inputs)[0][:, 0]


class OnnxEngine(Engine):
    softmax_class = _OnnxSoftmax
    model: StoredModel

    def __init__(self, model: StoredModel, precision: str) -> None:
        super().__init__(model)
        self._products, self._sessions = PRODUCTS[precision], _Sessions()
        self._on_disk: MappedArrays | None = None  # It holds the arrays that `model` lacks.
        self.set_start_state([start_state(model, direction) for direction in (0, 1)])
        stack = model.architecture.stack
        self._is_wide = stack.dim * stack.projection_dim >= WIDE_MATRIX
        self._cores_of_process: dict[int, int] = {}
        self.sentences_per_batch *= self._lanes
        self.tokens_per_batch *= self._lanes
        _ = self._stack(0), self._stack(1), self._encoder()
        if precision == "int8":
            self._put_exact_weights_aside()

    @property
    def _cores(self) -> int:
        """A forked worker may have been left fewer than its parent."""
        if os.getpid() not in self._cores_of_process:
            self._cores_of_process[os.getpid()] = usable_cores()
        return self._cores_of_process[os.getpid()]

    @property
    def _lanes(self) -> int:
        return 1 if self._is_wide else min(max(1, self._cores // 2), MAX_LANES)

    def _put_exact_weights_aside(self) -> None:
        """Only `stored` reads them. Without room on the disk, they stay in memory."""
        arrays = self.model.arrays
        kept = {n: a for n, a in arrays.items() if n.startswith((START_STATE, "softmax/", "mix/"))}
        with contextlib.suppress(OSError):
            self._on_disk = MappedArrays({n: a for n, a in arrays.items() if n not in kept})
            self.model = dataclasses.replace(self.model, arrays=kept)

    def stored(self) -> StoredModel:
        aside = self._on_disk.arrays() if self._on_disk else {}
        return dataclasses.replace(self.model, arrays=aside | self.model.arrays)

    def start_state(self, rows: int) -> State:
        starts = (start_state(self.model, direction) for direction in (0, 1))
        return [[np.repeat(part, rows, axis=0) for part in start] for start in starts]

    def set_start_state(self, state: State) -> None:
        arrays = {
            name: np.concatenate(parts[kind::2])
            for direction, parts in enumerate(state)
            for kind, name in enumerate(start_names(direction) if parts else [])
        }
        self.model = dataclasses.replace(self.model, arrays=self.model.arrays | arrays)

    def encode(self, words: list[str]) -> np.ndarray:
        ids = self.model.architecture.encoder.ids(words, self.model)
        return np.hstack(run_all([(self._encoder(), {"ids": ids})], len(words))[0])

    def run_stacks(
        self, texts: list[Text], word_vectors: Matrices, state: State | None
    ) -> tuple[list[Matrices], State]:
        starts, depth = state or self.start_state(1), self.model.architecture.stack.n_layers
        lanes, tokens = _divided(texts[0], 1 if state else self._lanes), sum(map(len, texts[0]))
        calls, trees = [], []
        for direction, text in enumerate(texts):
            inputs = {f"state{k}": part for k, part in enumerate(starts[direction])}
            inputs["word_vectors"] = np.ascontiguousarray(word_vectors[direction])
            for lane in lanes:
                trees.append(prefix_tree(text[lane], share_prefixes=state is None))
                calls.append((self._stack(direction), trees[-1]._asdict() | inputs))
        # On one core, taking turns would only empty the cache.
        rounds = [calls] if self._cores > 1 else [[call] for call in calls]
        results = [outputs for together in rounds for outputs in run_all(together, tokens)]
        layers, final = [], []
        for first in (0, len(lanes)):
            own, tree = results[first : first + len(lanes)], trees[first]
            layers.append([_joined([lane[k] for lane in own]) for k in range(depth)])
            # Final states come in the order of their nodes.
            lasts = tree.node_of_token[tree.is_last[tree.node_of_token]]
            final.append([part[lasts.argsort().argsort()] for part in own[0][depth:]])
        return layers, final

    def _encoder(self) -> Session:
        def make() -> Session:
            graph = Graph()
            ids = graph.input("ids", INT32, [None, None])
            return new_session(graph, encode(self.stored(), ids, self._products), self._cores)

        return self._sessions.get("encoder", make)

    def _stack(self, direction: int) -> Session:
        return self._sessions.get(direction, functools.partial(self._new_stack, direction))

    def _new_stack(self, direction: int) -> Session:
        """The two directions run at once, and share the cores."""
        graph, model = Graph(), self.stored()
        tree = PrefixTree(
            *(graph.input(n, BOOL if n == "is_last" else INT64, [None]) for n in PrefixTree._fields)
        )
        vectors = graph.input("word_vectors", FLOAT, [None, None])
        parts = len(start_state(model, direction))
        state = [graph.input(f"state{k}", FLOAT, [None, None]) for k in range(parts)]
        layers, final = run_stack(model, direction, tree, vectors, state, self._products)
        threads = max(1, (self._cores + 1 - direction) // 2) if self._is_wide else 1
        return new_session(graph, layers + final, threads)


def _joined(parts: Matrices) -> np.ndarray:
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _divided(text: Text, most: int) -> list[slice]:
    """Runs of sentences with about equally many tokens."""
    ends = np.cumsum([len(words) for words in text])
    count = min(most, max(1, ends[-1] // LEAST_TOKENS_OF_A_LANE))
    stops = np.unique(np.searchsorted(ends, ends[-1] * np.arange(1, count + 1) // count) + 1)
    return list(map(slice, [0, *stops], stops))
