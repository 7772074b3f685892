"""The engine "onnx": a session for the token encoder, and one for each direction's stack."""

import concurrent.futures
import dataclasses
import os
import threading
from collections.abc import Mapping

import numpy as np
import onnx
import onnxruntime
from onnxruntime import InferenceSession as Session

from elmo_tf.engines.cores import usable_cores
from elmo_tf.engines.engine import Engine, Matrices, State
from elmo_tf.engines.onnx.encoders import encode
from elmo_tf.engines.onnx.graph import BOOL, FLOAT, INT32, INT64, Graph, Value
from elmo_tf.engines.onnx.products import PRODUCTS
from elmo_tf.engines.onnx.stacks import run_stack, start_names, start_state
from elmo_tf.engines.prefix_tree import PrefixTree
from elmo_tf.spec.stored_model import StoredModel


class OnnxEngine(Engine):
    sentences_per_batch, tokens_per_batch = 256, 4096  # Twice that gains 2% for 150 MB.
    model: StoredModel

    def __init__(self, model: StoredModel, precision: str) -> None:
        super().__init__(model)
        self._products = PRODUCTS[precision]
        self.set_start_state([start_state(model, direction) for direction in (0, 1)])
        self._lock = threading.Lock()
        # A session's threads do not survive a fork, so each process makes its own.
        self._of_process: dict[int, list[Session]] = {}
        self._sessions()

    def stored(self) -> StoredModel:
        return self.model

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
        return np.hstack(self._sessions()[2].run(None, {"ids": ids}))

    def run_stacks(
        self, trees: list[PrefixTree], word_vectors: Matrices, state: State | None
    ) -> tuple[list[Matrices], State]:
        sessions, starts = self._sessions(), state or self.start_state(1)
        depth = self.model.architecture.stack.n_layers

        def run(direction: int) -> tuple[Matrices, Matrices]:
            tree = trees[direction]
            inputs = tree._asdict() | {"word_vectors": word_vectors[direction]}
            inputs |= {f"state{k}": part for k, part in enumerate(starts[direction])}
            outputs = sessions[direction].run(None, inputs)
            # Final states come in the order of their nodes.
            lasts = tree.node_of_token[tree.is_last[tree.node_of_token]]
            return outputs[:depth], [part[lasts.argsort().argsort()] for part in outputs[depth:]]

        # On one core, taking turns would only empty the cache. A pool refuses work once the main
        # thread has ended.
        if usable_cores() == 1 or not threading.main_thread().is_alive():
            forward, backward = run(0), run(1)
        else:
            with concurrent.futures.ThreadPoolExecutor(1) as thread:
                other = thread.submit(run, 1)
                forward, backward = run(0), other.result()
        return [forward[0], backward[0]], [forward[1], backward[1]]

    def _sessions(self) -> list[Session]:
        """The two directions run at once, and share the cores. The encoder has them all."""
        with self._lock:
            if os.getpid() not in self._of_process:
                cores = usable_cores()
                self._of_process[os.getpid()] = [
                    self._stack_session(0, (cores + 1) // 2),
                    self._stack_session(1, max(1, cores // 2)),
                    self._encoder_session(cores),
                ]
            return self._of_process[os.getpid()]

    def _encoder_session(self, threads: int) -> Session:
        graph = Graph()
        vectors = encode(self.model, graph.input("ids", INT32, [None, None]), self._products)
        return new_session(graph, vectors, threads)

    def _stack_session(self, direction: int, threads: int) -> Session:
        graph = Graph()
        tree = PrefixTree(
            *(graph.input(n, BOOL if n == "is_last" else INT64, [None]) for n in PrefixTree._fields)
        )
        vectors = graph.input("word_vectors", FLOAT, [None, None])
        parts = len(start_state(self.model, direction))
        state = [graph.input(f"state{k}", FLOAT, [None, None]) for k in range(parts)]
        layers, final = run_stack(self.model, direction, tree, vectors, state, self._products)
        return new_session(graph, layers + final, threads)


def product_session(kernel: np.ndarray, precision: str) -> Session:
    """Multiplies its `inputs` by the kernel, as the engine does."""
    graph = Graph()
    inputs = graph.input("inputs", FLOAT, [None, len(kernel)])
    return new_session(graph, PRODUCTS[precision](inputs, [(kernel, None)]), threads=1)


def new_session(graph: Graph, outputs: list[Value], threads: int) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Errors only.
    options.enable_mem_pattern = False  # Shapes seldom repeat, so its plans only take memory.
    # Idle threads spin between a run's steps, but not once it is over.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    weights: dict[str, onnxruntime.OrtValue] = {}

    def by_reference(array: np.ndarray, name: str) -> onnx.TensorProto:
        """Within the graph, weights would be copied several times, and be limited to 2 GB."""
        if array.size < 1024:
            return onnx.numpy_helper.from_array(array, name)
        weights[name] = onnxruntime.OrtValue.ortvalue_from_numpy(array)
        return onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[onnx.StringStringEntryProto(key="location", value=name)],
        )

    named: Mapping = {f"output{k}": (value, [None, None]) for k, value in enumerate(outputs)}
    model = graph.model(named, by_reference).SerializeToString()
    options.add_external_initializers(list(weights), list(weights.values()))
    return Session(model, options, providers=["CPUExecutionProvider"])
