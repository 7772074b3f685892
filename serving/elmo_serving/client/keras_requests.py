"""Calls a user's served Keras model, and gives its outputs as `model.predict` does."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from elmo_serving.client.served_model import ServedModel
from elmo_serving.client.token_requests import in_parallel, split_job
from elmo_serving.limits import MAX_POSITIONS
from elmo_tf.errors import InputError
from elmo_tf.spec.arrays import Arrays

SIGNATURE = "serving_default"


def keras_outputs(model: ServedModel, inputs: Any, batch_size: int) -> Any:
    signature = model.signatures[SIGNATURE]
    columns = _columns(inputs, signature.inputs)
    names = sorted(signature.outputs, key=lambda name: (len(name), name))
    # TF-Serving pads a merged batch with each request's first value, which the model would read as
    # more tokens. So where it may pad, a blank row goes first.
    spare = int(any(-1 in _shape(info)[1:] for info in signature.inputs.values()))

    def send(rows: slice) -> Arrays:
        request = {name: _stacked(column[rows], spare) for name, column in columns.items()}
        reply = model.predict(SIGNATURE, request, names)
        return {name: array[spare:] for name, array in reply.items()}

    sizes = [_size(row) for row in zip(*columns.values(), strict=True)]
    # In the caller's order, since a model that ignores the mask sees its batch's padding.
    replies = in_parallel(send, split_job(sizes, batch_size - spare, MAX_POSITIONS // (1 + spare)))
    outputs = {name: _joined([r[name] for r in replies], signature.outputs[name]) for name in names}
    if not all(re.fullmatch(r"output_\d+", name) for name in names):
        return outputs
    return list(outputs.values()) if len(names) > 1 else outputs[names[0]]


def _shape(info: Any) -> list[int]:
    return [dim.size for dim in info.tensor_shape.dim]


def _columns(inputs: Any, expected: Mapping[str, Any]) -> dict[str, list[np.ndarray]]:
    """Each input as a list of rows."""
    if not isinstance(inputs, Mapping) and len(expected) == 1:
        inputs = dict.fromkeys(expected, inputs)
    if not isinstance(inputs, Mapping) or set(inputs) != set(expected):
        raise InputError(f"This model takes a dict with the keys {sorted(expected)}.")
    columns = {name: _rows(inputs[name], info, name) for name, info in expected.items()}
    if len({len(column) for column in columns.values()}) > 1:
        counts = {name: len(column) for name, column in columns.items()}
        raise InputError(f"Every input must have the same number of rows, not {counts}.")
    return columns


def _rows(values: Any, info: Any, name: str) -> list[np.ndarray]:
    dtype, shape = tf.as_dtype(info.dtype), _shape(info)[1:]
    if isinstance(values, tf.Tensor | tf.RaggedTensor):
        values = values.numpy()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"Expected a list of rows for {name}, not {type(values).__name__}.")
    rows = []
    for number, value in enumerate(values):
        try:
            row = np.array(value, dtype.as_numpy_dtype)
            if dtype == tf.string:
                row = np.vectorize(tf.compat.as_bytes, [object])(row)
            row = row.reshape(1) if shape == [1] else row
            if any(size not in (-1, given) for size, given in zip(shape, row.shape, strict=True)):
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            wanted = f"{dtype.name} values of shape {shape}" if shape else f"one {dtype.name}"
            raise InputError(
                f"Row {number} of {name} is {value!r:.40}, and the model takes {wanted} for each."
            ) from None
        rows.append(row)
    return rows


def _size(row: tuple[np.ndarray, ...]) -> tuple[int, int]:
    """No less than a row's tokens, and its bytes."""
    sizes = [sum(map(len, part.flat)) if part.dtype == object else part.nbytes for part in row]
    lengths = [
        size if part.dtype == object and part.size == 1 else len(np.atleast_1d(part))
        for part, size in zip(row, sizes, strict=True)
    ]
    return max(lengths), sum(sizes)


def _stacked(rows: list[np.ndarray], spare: int) -> np.ndarray:
    # At least one place on each axis: TF-Serving would fail the whole batch for an empty one.
    shape = np.maximum(1, np.max([row.shape for row in rows], axis=0)).astype(int)
    return np.stack([_blank(shape, rows[0].dtype)] * spare + [_padded(row, shape) for row in rows])


def _joined(parts: list[np.ndarray], info: Any) -> np.ndarray:
    if not parts:
        return np.zeros(np.maximum(0, _shape(info)), tf.as_dtype(info.dtype).as_numpy_dtype)
    shape = np.max([part.shape for part in parts], axis=0)[1:]
    return np.concatenate([_padded(part, [len(part), *shape]) for part in parts])


def _padded(array: np.ndarray, shape: Any) -> np.ndarray:
    padded = _blank(shape, array.dtype)
    padded[tuple(map(slice, array.shape))] = array[()]
    return padded


def _blank(shape: Any, dtype: np.dtype) -> np.ndarray:
    return np.full(shape, b"" if dtype.hasobject else 0, dtype)
