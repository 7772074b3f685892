"""One loaded version, and what it asks of a request before that may take memory."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from elmo_serving.exports.checks import RowLimit
from elmo_serving.exports.earlier import checks_requests, import_ops_of
from elmo_serving.exports.manifests import raw_tokenizer, read_facts
from elmo_serving.exports.merging import release_queues_with
from elmo_serving.exports.publishing import WARMUP, read_signature_defs
from elmo_serving.limits import MAX_POSITIONS
from elmo_tf.loaders.export import SAVED_MODEL
from elmo_tf.spec.arrays import Arrays
from elmo_tf.text.graph_tokenizers import split_in_graph

Code = grpc.StatusCode
MAX_EARLIER_ROWS = 512  # An earlier release's graph holds state for all of them at once.


class Refusal(Exception):
    def __init__(self, message: str, code: grpc.StatusCode = Code.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code


class Call(NamedTuple):
    servable: "Servable"
    signature: str
    inputs: Arrays
    outputs: list[str]


class Servable:
    def __init__(self, version: int, folder: Path) -> None:
        self.version, (self._tokenizer, max_tokens) = version, read_facts(folder)
        self._limit = RowLimit(max_tokens or MAX_POSITIONS, truncate=bool(max_tokens))
        self.signature_defs = read_signature_defs(folder)
        import_ops_of((folder / SAVED_MODEL).read_bytes())
        self._loaded = tf.saved_model.load(str(folder))
        self.signatures = self._loaded.signatures
        release_queues_with(self, self._loaded)
        self._warm_up(folder)

    def _warm_up(self, folder: Path) -> None:
        for record in list(tf.data.TFRecordDataset(str(folder / WARMUP)).as_numpy_iterator()):
            request = PredictionLog.FromString(record).predict_log.request
            inputs = {key: tf.constant(tf.make_ndarray(t)) for key, t in request.inputs.items()}
            self.signatures[request.model_spec.signature_name](**inputs)

    def signature(self, asked: str) -> tuple[str, Any]:
        """Its name and its SignatureDef."""
        if (name := asked or "serving_default") not in self.signatures:
            message = f"There is no signature {name!r:.80}, only {', '.join(self.signatures)}."
            raise Refusal(message, Code.FAILED_PRECONDITION)
        return name, self.signature_defs[name]

    def check_shape(self, name: str, shape: list[int], expected: Any) -> None:
        sizes = [dim.size for dim in expected.tensor_shape.dim]
        axes = list(zip(sizes, shape, strict=False))
        if len(shape) != len(sizes) or any(n < 0 or size not in (-1, n) for size, n in axes):
            wanted = f"rank {len(sizes)} and the shape {sizes}, where -1 is any size"
            raise Refusal(f"{name} must have {wanted}, not {shape!r:.80}.")
        if math.prod(max(1, n) for size, n in axes if size < 0) > self._limit.positions:
            limit = f"for rows times the longest row the limit is {self._limit.positions:,}"
            raise Refusal(f"{name} has the shape {shape}, and {limit}. Split the request.")
        if shape[0] > MAX_EARLIER_ROWS and not checks_requests(self.signatures):
            raise Refusal(f"{name} has {shape[0]:,} rows, and the limit is {MAX_EARLIER_ROWS}.")

    def positions(self, signature: str, name: str, array: np.ndarray) -> int:
        """No less than an input's rows times its longest row."""
        sizes = [dim.size for dim in self.signature_defs[signature].inputs[name].tensor_shape.dim]
        if array.dtype != object or sizes[1:] not in ([], [1]):  # Tokens, ids or other features.
            return array.size if array.dtype == object else math.prod(array.shape[:-1])
        bound = len(array) * max(map(len, array.flat), default=0)  # A token has at least a byte.
        if bound <= self._limit.positions:
            return bound
        # This refuses too many, which the graph of an earlier release would not.
        tokenizer = raw_tokenizer(self._tokenizer) if signature == "raw_text" else self._tokenizer
        tokens = split_in_graph(self._limit.splittable(tf.constant(array.ravel())), tokenizer)
        return len(array) * int(self._limit.width(tokens.row_lengths()))
