"""ONNX Runtime's sessions of our graphs."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx
import onnxruntime
from onnxruntime import InferenceSession as Session

from elmo_tf.engines.onnx.graph import FLOAT, Graph, Value
from elmo_tf.engines.onnx.products import PRODUCTS
from elmo_tf.engines.threads import in_threads

Call = tuple[Session, dict[str, np.ndarray]]
QUICK_TOKENS = 48  # Under a second's work, for `original` on one core.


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


def run_all(calls: Sequence[Call], tokens: int) -> list[list[np.ndarray]]:
    """Runs them at once, on so many tokens. Ctrl-C stops them at their next operator."""
    options = onnxruntime.RunOptions()
    options.log_severity_level = 4  # Being stopped is no error to print.
    jobs: list[Callable] = [functools.partial(s.run, None, inputs, options) for s, inputs in calls]
    return in_threads(jobs, lambda: setattr(options, "terminate", True), tokens <= QUICK_TOKENS)


def product_session(kernel: np.ndarray, precision: str) -> Session:
    """Multiplies its `inputs` by the kernel, as the engine does."""
    graph = Graph()
    inputs = graph.input("inputs", FLOAT, [None, len(kernel)])
    return new_session(graph, PRODUCTS[precision](inputs, [(kernel, None)]), threads=1)
