"""The JSON of TF-Serving's REST predict call, to a PredictRequest and from its outputs.

In row form, `instances` lists each row's inputs and `predictions` each row's outputs. In column
form, `inputs` and `outputs` hold whole tensors. Where there is one tensor, its name is left out.
"""

import base64
import json
from typing import Any

import numpy as np
import orjson
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2

from elmo_serving.server.validation import Refusal, checked_signature
from elmo_serving.server.versions import Servable


def read_request(body: bytes, servable: Servable) -> tuple[Any, bool]:
    """The request, and whether it is in row form."""
    try:
        fields = json.loads(body)  # Unlike orjson, it reads NaN and Infinity, as TF-Serving does.
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The body is not JSON: {error}.") from None
    if not isinstance(fields, dict) or ("instances" in fields) == ("inputs" in fields):
        raise Refusal("The body must be an object with either 'instances' or 'inputs'.")
    if not isinstance(fields.get("signature_name", ""), str):
        raise Refusal("signature_name must be a string.")
    signature = checked_signature(fields.get("signature_name", ""), servable)
    expected, in_rows = servable.signature_defs[signature].inputs, "instances" in fields
    names = sorted(expected)
    columns = _rows_as_columns(fields["instances"], names) if in_rows else fields["inputs"]
    if not _is_named(columns) and len(names) == 1:
        columns = {names[0]: columns}
    if not _is_named(columns) or set(names) - set(columns):
        raise Refusal(f"inputs must be an object with {names}.")
    tensors = {n: _tensor(n, columns[n], tf.as_dtype(expected[n].dtype)) for n in names}
    spec = {"signature_name": signature}
    return predict_pb2.PredictRequest(model_spec=spec, inputs=tensors), in_rows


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


def _tensor(name: str, nested: Any, dtype: tf.DType) -> Any:
    shape, values = [], [nested]
    while values and isinstance(values[0], list):
        shape.append(len(values[0]))
        if not all(isinstance(row, list) and len(row) == shape[-1] for row in values):
            raise Refusal(f"The rows of {name} differ in length. Pad them to the longest.")
        values = [value for row in values for value in row]
    try:
        if dtype == tf.string:
            flat = np.array([_as_bytes(value) for value in values], object)
        else:
            allowed = {bool} if dtype.is_bool else {int} if dtype.is_integer else {int, float}
            if set(map(type, values)) - allowed:
                raise ValueError
            flat = np.array(values, dtype.as_numpy_dtype)
    except (ValueError, OverflowError):
        binary = ', or {"b64": ...} for bytes that are not UTF-8' * (dtype == tf.string)
        raise Refusal(f"Each value of {name} must be of type {dtype.name}{binary}.") from None
    tensor = tf.make_tensor_proto(flat, dtype)
    tensor.tensor_shape.ClearField("dim")
    for size in shape:
        tensor.tensor_shape.dim.add(size=size)
    return tensor


def _as_bytes(value: Any) -> bytes:
    if _is_b64(value):
        text = "".join(value["b64"].split())  # The base64 command wraps its lines.
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    if not isinstance(value, str):
        raise ValueError
    return value.encode()


def reply(outputs: dict[str, np.ndarray], in_rows: bool) -> dict[str, Any]:
    """For orjson, which writes float32 arrays in their shortest digits, with no Python lists."""

    def as_json(tensors: dict[str, Any]) -> Any:
        values = {name: _values(name, np.asarray(tensor)) for name, tensor in tensors.items()}
        return values if len(values) > 1 else next(iter(values.values()))

    if not in_rows:
        return {"outputs": as_json(outputs)}
    count = len(next(iter(outputs.values())))
    rows = ({name: array[row, ...] for name, array in outputs.items()} for row in range(count))
    return {"predictions": [as_json(row) for row in rows]}


def _values(name: str, array: np.ndarray) -> Any:
    if array.dtype == object:
        convert = _as_b64 if name.endswith("_bytes") else lambda text: text.decode(errors="replace")
        return np.vectorize(convert, [object])(array).tolist()
    if not np.isfinite(array).all():
        return orjson.Fragment(json.dumps(array.tolist()))  # orjson would write null for NaN.
    return np.ascontiguousarray(array) if array.ndim else array[()]


def _as_b64(data: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(data).decode()}
