"""Checks a Predict request in full before it may join a batch, with TF-Serving's status codes."""

import dataclasses
import math
from concurrent.futures import Future
from typing import Any

import grpc
import numpy as np
import tensorflow as tf

from elmo_serving import limits
from elmo_serving.server.versions import Servable
from elmo_tf.spec.arrays import Arrays


class Refusal(Exception):
    def __init__(self, message: str, code: Any = grpc.StatusCode.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code


@dataclasses.dataclass(eq=False)
class Call:
    """A request that is fit to run."""

    servable: Servable
    signature: str
    # Text is tokenised to measure it. Then this also holds `tokens` and `sequence_len`, which run
    # in its place, and the outputs that only the tokenizer gives.
    inputs: Arrays
    outputs: list[str]
    rows: int
    width: int  # Its longest row, in tokens.
    result: Future = dataclasses.field(default_factory=Future)


def checked_signature(asked: str, servable: Servable) -> str:
    name = asked or "serving_default"
    if name not in servable.signatures:
        raise Refusal(
            f"There is no signature {name!r:.80}, only {', '.join(servable.signatures)}.",
            grpc.StatusCode.FAILED_PRECONDITION,
        )
    return name


def checked_call(request: Any, servable: Servable) -> Call:
    name = checked_signature(request.model_spec.signature_name, servable)
    signature = servable.signature_defs[name]
    if set(request.inputs) != set(signature.inputs):
        raise Refusal(
            f"{name} takes {sorted(signature.inputs)}, not {sorted(request.inputs)!r:.200}."
        )
    outputs = list(request.output_filter or sorted(signature.outputs))
    if len(set(outputs) & set(signature.outputs)) != len(outputs):
        raise Refusal(
            f"output_filter takes each of {sorted(signature.outputs)} once, not {outputs!r:.200}."
        )
    most = max(limits.MAX_POSITIONS, servable.max_tokens or 0)
    inputs = {
        key: _array(key, request.inputs[key], info, most) for key, info in signature.inputs.items()
    }
    counts = {key: len(inputs[key]) for key in sorted(inputs, reverse=True)}
    if len(set(counts.values())) > 1:
        said = ", ".join(f"{key} has {count}" for key, count in counts.items())
        raise Refusal(f"Every input must have the same number of rows, but {said}.")
    rows = max(counts.values())

    if servable.is_keras_model:
        width = max(_width_in_keras_model(key, inputs[key], servable, most) for key in inputs)
    elif "text" in inputs:
        _check_text_bytes("text", inputs["text"], most)
        ragged = servable.tokenize(name, inputs["text"])
        inputs["sequence_len"] = lengths = np.diff(ragged["tokens"].row_splits).astype(np.int32)
        width = min(int(lengths.max(initial=0)), servable.max_tokens or most)
        _check_positions(rows * width, most)  # Before padding takes the memory.
        inputs |= {key: r.to_tensor(shape=[rows, width]).numpy() for key, r in ragged.items()}
    else:
        width = inputs["tokens"].shape[1]
    width = min(width, servable.max_tokens or width)
    _check_positions(rows * width, most)
    return Call(servable, name, inputs, outputs, rows, width)


def _width_in_keras_model(name: str, array: np.ndarray, servable: Servable, most: int) -> int:
    """No less than the tokens that the model finds in a row of this input."""
    if array.dtype != object:
        return array.shape[1] if array.ndim == 3 else 1  # Character ids, or the user's features.
    if array.shape[1:] not in ((), (1,)):
        return array.shape[1]
    _check_text_bytes(name, array, most)
    # The model tokenises for itself. A token has at least a byte, so most text needs no count.
    longest = max(map(len, array.flat), default=0)
    if len(array) * longest <= most:
        return longest
    return int(np.diff(servable.tokenize("", array.ravel())["tokens"].row_splits).max())


def _array(name: str, proto: Any, expected: Any, most_positions: int) -> np.ndarray:
    shape = [dim.size for dim in proto.tensor_shape.dim]
    sizes = [dim.size for dim in expected.tensor_shape.dim]  # -1 where any size will do.
    dtype = tf.as_dtype(expected.dtype)
    if proto.dtype != expected.dtype or len(shape) != len(sizes) or min(shape) < 0:
        raise Refusal(f"{name} must be a tensor of type {dtype.name} and rank {len(sizes)}.")
    if any(size not in (-1, given) for size, given in zip(sizes, shape, strict=True)):
        raise Refusal(f"{name} must have the shape {sizes}, where -1 is any size, not {shape}.")
    if shape[0] > limits.MAX_ROWS:
        raise Refusal(
            f"{name} has {shape[0]:,} rows, and the limit is {limits.MAX_ROWS}. Split the request."
        )
    free = [given for size, given in zip(sizes, shape, strict=True) if size < 0]
    _check_positions(max(*free, math.prod(free)), most_positions)
    # A tensor with too few values repeats its last, so a small message can stand for a large one.
    repeats = math.prod(shape) - len(proto.string_val)
    if (
        proto.string_val
        and repeats * len(proto.string_val[-1]) + proto.ByteSize() > limits.MAX_REQUEST_BYTES
    ):
        raise Refusal(
            f"{name} stands for over {limits.MAX_REQUEST_BYTES:,} bytes. Split the request."
        )
    try:
        if repeats < 0 or len(proto.int_val) > math.prod(shape):
            raise ValueError
        return tf.io.parse_tensor(proto.SerializeToString(), dtype).numpy()
    except (ValueError, tf.errors.InvalidArgumentError):
        raise Refusal(f"The values of {name} do not fit its shape {shape}.") from None


def _check_text_bytes(name: str, text: np.ndarray, most_positions: int) -> None:
    most = most_positions * limits.MAX_TEXT_BYTES_PER_POSITION
    if sum(map(len, text.flat)) > most:
        raise Refusal(f"{name} has over {most:,} bytes. Split the request.")


def _check_positions(positions: int, most: int) -> None:
    if positions > most:
        raise Refusal(
            f"Rows times the longest row come to {positions:,} tokens, and the limit is {most:,}. "
            "Split the request."
        )
