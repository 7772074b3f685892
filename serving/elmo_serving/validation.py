"""Checks a Predict request in full before it may join a batch, with TF-Serving's status codes."""

import dataclasses
import math
from concurrent.futures import Future
from typing import Any

import grpc
import numpy as np
import tensorflow as tf

from elmo_serving.limits import (
    MAX_POSITIONS,
    MAX_REQUEST_BYTES,
    MAX_ROWS,
    MAX_TEXT_BYTES_PER_POSITION,
)
from elmo_serving.versions import Servable
from elmo_tf.text.tokenizers import count_tokens


class Refusal(Exception):
    def __init__(self, message: str, code: Any = grpc.StatusCode.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code


@dataclasses.dataclass(eq=False)
class Call:
    """A request that is fit to run."""

    servable: Servable
    signature: str
    inputs: dict[str, np.ndarray]
    outputs: list[str]
    rows: int
    width: int  # The tokens axis of its outputs.
    result: Future = dataclasses.field(default_factory=Future)


def checked_call(request: Any, servable: Servable) -> Call:
    name = request.model_spec.signature_name or "serving_default"
    if name not in servable.signatures:
        raise Refusal(
            f"There is no signature {name!r:.80}, only {', '.join(servable.signatures)}.",
            grpc.StatusCode.FAILED_PRECONDITION,
        )
    signature = servable.signature_defs[name]
    if set(request.inputs) != set(signature.inputs):
        raise Refusal(
            f"{name} takes {sorted(signature.inputs)}, not {sorted(request.inputs)!r:.200}."
        )
    outputs = list(request.output_filter or signature.outputs)
    if len(set(outputs) & set(signature.outputs)) != len(outputs):
        raise Refusal(
            f"output_filter takes each of {sorted(signature.outputs)} once, not {outputs!r:.200}."
        )
    most = max(MAX_POSITIONS, servable.max_tokens)
    inputs = {
        key: _array(key, request.inputs[key], info, most) for key, info in signature.inputs.items()
    }

    if name == "tokens":
        (rows, width), lengths = inputs["tokens"].shape, inputs["sequence_len"]
        if len(lengths) != rows:
            raise Refusal(f"tokens has {rows} rows, but sequence_len has {len(lengths)}.")
    else:
        rows, most_bytes = len(inputs["text"]), most * MAX_TEXT_BYTES_PER_POSITION
        if sum(map(len, inputs["text"])) > most_bytes:
            raise Refusal(f"text has over {most_bytes:,} bytes. Split the request.")
        width = max(count_tokens(inputs["text"], servable.tokenizers[name]), default=0)
    width = min(width, servable.max_tokens)
    _check_positions(rows * width, most)
    return Call(servable, name, inputs, outputs, rows, width)


def _array(name: str, proto: Any, expected: Any, most_positions: int) -> np.ndarray:
    shape = [dim.size for dim in proto.tensor_shape.dim]
    dtype, rank = tf.as_dtype(expected.dtype), len(expected.tensor_shape.dim)
    if proto.dtype != expected.dtype or len(shape) != rank or min(shape) < 0:
        raise Refusal(f"{name} must be a tensor of type {dtype.name} and rank {rank}.")
    if shape[0] > MAX_ROWS:
        raise Refusal(
            f"{name} has {shape[0]:,} rows, and the limit is {MAX_ROWS}. Split the request."
        )
    _check_positions(max(*shape, math.prod(shape)), most_positions)
    # A tensor with too few values repeats its last, so a small message can stand for a large one.
    repeats = math.prod(shape) - len(proto.string_val)
    if (
        proto.string_val
        and repeats * len(proto.string_val[-1]) + proto.ByteSize() > MAX_REQUEST_BYTES
    ):
        raise Refusal(f"{name} stands for over {MAX_REQUEST_BYTES:,} bytes. Split the request.")
    try:
        if repeats < 0 or len(proto.int_val) > math.prod(shape):
            raise ValueError
        return tf.io.parse_tensor(proto.SerializeToString(), dtype).numpy()
    except (ValueError, tf.errors.InvalidArgumentError):
        raise Refusal(f"The values of {name} do not fit its shape {shape}.") from None


def _check_positions(positions: int, most: int) -> None:
    if positions > most:
        raise Refusal(
            f"Rows times the longest row come to {positions:,} tokens, and the limit is {most:,}. "
            "Split the request."
        )
