"""Calls a user's served Keras model, and gives its outputs as `model.predict` does."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from elmo_serving.client.served_model import ServedModel
from elmo_serving.client.token_requests import in_parallel, split_job
from elmo_serving.exports.names import DEFAULT, WITH_TOKENS
from elmo_serving.limits import MAX_POSITIONS
from elmo_tf.errors import InputError, ModelError
from elmo_tf.spec.arrays import Arrays


def keras_outputs(model: ServedModel, inputs: Any, batch_size: int, with_tokens: bool) -> Any:
    if with_tokens and WITH_TOKENS not in model.signatures:
        raise ModelError(f"{model} serves no tokens. A new export does, if Elmo splits its input.")
    called = WITH_TOKENS if with_tokens else DEFAULT
    # The signature that names the tokenizer has only the model's own outputs.
    signature = model.signatures[called if with_tokens else model.named or called]
    columns = _columns(inputs, signature.inputs)
    flags = ["truncated"] * ("truncated" in signature.outputs and not model.is_earlier)
    names = sorted(set(signature.outputs) - set(flags), key=lambda name: (len(name), name))
    spare = int(model.is_earlier)

    def send(rows: slice) -> Arrays:
        request = {n: _stacked(c[rows], signature.inputs[n], spare) for n, c in columns.items()}
        reply = model.predict(called, request, names + flags)
        if flags and (cut := np.flatnonzero(reply["truncated"])).size:
            raise InputError(
                f"Row {rows.start + cut[0]} has more tokens than the served model reads. Split it, "
                "or export with a larger --max-tokens."
            )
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


def _stacked(rows: list[np.ndarray], info: Any, spare: int) -> np.ndarray:
    """An earlier export needs a spare first row. TF-Serving's own batching pads tokens with a
    request's first value, so that is blank; and an LSTM fails unless some sentence has a token.
    """
    shape = np.maximum(1, np.max([row.shape for row in rows], axis=0)).astype(int)
    first = _blank(shape, rows[0].dtype) if -1 in _shape(info)[1:] else rows[0]
    if first is rows[0] and first.dtype == object:
        first = np.vectorize(lambda text: text.strip() or b"a", [object])(first)
    return np.stack([first] * spare + [_padded(row, shape) for row in rows])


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
