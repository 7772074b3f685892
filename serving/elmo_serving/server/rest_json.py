"""The JSON of TF-Serving's REST predict call.

In row form, `instances` lists each row's inputs and `predictions` each row's outputs. In column
form, `inputs` and `outputs` hold whole tensors. Where there is one tensor, its name is left out.
"""

import base64
import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
import tensorflow as tf

from elmo_serving.server.servable import Call, Refusal, Servable
from elmo_tf.spec.arrays import Arrays


def read_request(body: bytearray, servable: Servable) -> tuple[Call, Callable[[Arrays], bytes]]:
    """The call, and what writes its reply in the same form."""
    try:
        fields = json.loads(body)  # Unlike orjson, it reads NaN and Infinity, as TF-Serving does.
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The body is not JSON: {error}.") from None
    if not isinstance(fields, dict) or ("instances" in fields) == ("inputs" in fields):
        raise Refusal("The body must be an object with either 'instances' or 'inputs'.")
    if not isinstance(fields.get("signature_name", ""), str):
        raise Refusal("signature_name must be a string.")
    name, signature = servable.signature(fields.get("signature_name", ""))
    names, in_rows = sorted(signature.inputs), "instances" in fields
    columns = _rows_as_columns(fields["instances"], names) if in_rows else fields["inputs"]
    if not _is_named(columns) and len(names) == 1:
        columns = {names[0]: columns}
    if not _is_named(columns) or set(names) - set(columns):
        raise Refusal(f"inputs must be an object with {names}.")
    inputs = {n: _array(n, columns[n], signature.inputs[n], servable) for n in names}
    call = Call(servable, name, inputs, sorted(signature.outputs))
    return call, functools.partial(reply, in_rows=in_rows)


def _rows_as_columns(rows: Any, names: list[str]) -> dict[str, list[Any]]:
    if not isinstance(rows, list) or not rows:
        raise Refusal("instances must be a list with at least one row.")
    if len(names) == 1 and not _is_named(rows[0]):
        return {names[0]: rows}
    for number, row in enumerate(rows):
        if not _is_named(row) or sorted(row) != names:
            raise Refusal(f"Instance {number} must be an object with {names}, and nothing else.")
    return {name: [row[name] for row in rows] for name in names}


def _is_b64(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("b64"), str)


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and not _is_b64(value)


def _array(name: str, nested: Any, expected: Any, servable: Servable) -> np.ndarray:
    shape, values, dtype = [], [nested], tf.as_dtype(expected.dtype)
    while values and isinstance(values[0], list):
        shape.append(len(values[0]))
        if not all(isinstance(row, list) and len(row) == shape[-1] for row in values):
            raise Refusal(f"The rows of {name} differ in length. Pad them to the longest.")
        values = [value for row in values for value in row]
    servable.check_shape(name, shape, expected)
    try:
        if dtype == tf.string:
            return np.array([_as_bytes(value) for value in values], object).reshape(shape)
        allowed = {bool} if dtype.is_bool else {int} if dtype.is_integer else {int, float}
        if set(map(type, values)) - allowed:
            raise ValueError
        return np.array(values, dtype.as_numpy_dtype).reshape(shape)
    except (ValueError, OverflowError):
        binary = ', or {"b64": ...} for bytes that are not UTF-8' * (dtype == tf.string)
        raise Refusal(f"Each value of {name} must be of type {dtype.name}{binary}.") from None


def _as_bytes(value: Any) -> bytes:
    if _is_b64(value):
        text = "".join(value["b64"].split())  # The base64 command wraps its lines.
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    if not isinstance(value, str):
        raise ValueError
    return value.encode()


def written(value: dict[str, Any]) -> bytes:
    """orjson writes float32 arrays in their shortest digits, with no Python lists."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


def reply(outputs: Arrays, in_rows: bool) -> bytes:
    def as_json(tensors: dict[str, Any]) -> Any:
        values = {name: _values(name, np.asarray(tensor)) for name, tensor in tensors.items()}
        return values if len(values) > 1 else next(iter(values.values()))

    if not in_rows:
        return written({"outputs": as_json(outputs)})
    count = len(next(iter(outputs.values())))
    rows = ({name: array[row, ...] for name, array in outputs.items()} for row in range(count))
    return written({"predictions": [as_json(row) for row in rows]})


def _values(name: str, array: np.ndarray) -> Any:
    if array.dtype == object:
        convert = _as_b64 if name.endswith("_bytes") else lambda text: text.decode(errors="replace")
        return np.vectorize(convert, [object])(array).tolist()
    if not np.isfinite(array).all():
        return orjson.Fragment(json.dumps(array.tolist()))  # orjson would write null for NaN.
    return np.ascontiguousarray(array) if array.ndim else array[()]


def _as_b64(data: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(data).decode()}
