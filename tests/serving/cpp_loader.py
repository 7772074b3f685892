"""Runs a SavedModel through TensorFlow's C++ loader, as TF-Serving does, with none of our code.

For each line `[export, [[signature, inputs], ...], threads]` of JSON, it prints a line of replies.
A failure's reply is its message. An input such as `{"int64": [1]}` has another type than declared.
"""

import ctypes
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

C = ctypes.CDLL(str(Path(tf.__file__).parent / "libtensorflow_cc.so.2"))
POINTER = ctypes.c_void_p


class Output(ctypes.Structure):
    _fields_ = (("operation", POINTER), ("index", ctypes.c_int))


def call(name, *arguments, returns=POINTER):
    function = getattr(C, name)
    function.restype = returns
    result = function(*arguments)
    return POINTER(result) if returns is POINTER else result


def checked(name, *arguments):
    status = call("TF_NewStatus")
    result = call(name, *arguments, status)
    if call("TF_GetCode", status, returns=ctypes.c_int):
        raise RuntimeError(call("TF_Message", status, returns=ctypes.c_char_p).decode())
    return result


def to_tensor(values, dtype):
    if isinstance(values, dict):
        ((name, values),) = values.items()
        dtype = tf.as_dtype(name)
    proto = tf.make_tensor_proto(values, dtype)
    shape = [dim.size for dim in proto.tensor_shape.dim]
    size = ctypes.c_size_t(int(np.prod(shape)) * (24 if dtype == tf.string else dtype.size))
    dims = (ctypes.c_int64 * len(shape))(*shape)
    tensor = call("TF_AllocateTensor", proto.dtype, dims, len(shape), size)
    data = call("TF_TensorData", tensor).value
    if dtype != tf.string:
        ctypes.memmove(data, np.array(values, dtype.as_numpy_dtype).tobytes(), size.value)
    for index, text in enumerate(proto.string_val):
        call("TF_StringInit", POINTER(data + 24 * index))
        call("TF_StringCopy", POINTER(data + 24 * index), text, ctypes.c_size_t(len(text)))
    return tensor


def to_list(tensor, dtype):
    rank = call("TF_NumDims", tensor, returns=ctypes.c_int)
    shape = [call("TF_Dim", tensor, axis, returns=ctypes.c_int64) for axis in range(rank)]
    data, count = call("TF_TensorData", tensor).value, int(np.prod(shape))
    if dtype != tf.string:
        raw = ctypes.string_at(data, count * dtype.size) if count else b""
        return np.frombuffer(raw, dtype.as_numpy_dtype).reshape(shape).tolist()
    texts = []
    for place in (POINTER(data + 24 * index) for index in range(count)):
        size = call("TF_StringGetSize", place, returns=ctypes.c_size_t)
        texts.append(ctypes.string_at(call("TF_StringGetDataPointer", place), size).decode())
    return np.reshape(texts, shape).tolist()


def replies_of(export, requests, threads):
    saved = saved_model_pb2.SavedModel.FromString(Path(export, "saved_model.pb").read_bytes())
    signatures = saved.meta_graphs[0].signature_def
    if b"RegexSplitWithOffsets" in saved.SerializeToString():
        import tensorflow_text  # noqa: F401 (TF-Serving has these ops built in)
    graph, tags = call("TF_NewGraph"), (ctypes.c_char_p * 1)(b"serve")
    options = call("TF_NewSessionOptions")
    session = checked(
        "TF_LoadSessionFromSavedModel", options, None, export.encode(), tags, 1, graph, None
    )

    def ends(infos):
        places = [info.name.split(":") for info in infos]
        operations = [call("TF_GraphOperationByName", graph, name.encode()) for name, _ in places]
        return (Output * len(places))(*zip(operations, [int(i) for _, i in places], strict=True))

    def run(signature, inputs):
        feeds = [signature.inputs[name] for name in inputs]
        tensors = [
            to_tensor(v, tf.as_dtype(f.dtype)) for v, f in zip(inputs.values(), feeds, strict=True)
        ]
        fetches = dict(signature.outputs)
        results = (POINTER * len(fetches))()
        feeding = ends(feeds), (POINTER * len(feeds))(*tensors), len(feeds)
        fetching = ends(fetches.values()), results, len(fetches)
        try:
            checked("TF_SessionRun", session, None, *feeding, *fetching, None, 0, None)
        except RuntimeError as error:
            return str(error)
        return {
            name: to_list(POINTER(result), tf.as_dtype(info.dtype))
            for (name, info), result in zip(fetches.items(), results, strict=True)
        }

    with ThreadPoolExecutor(threads) as pool:
        replies = list(pool.map(lambda pair: run(signatures[pair[0]], pair[1]), requests))
    checked("TF_DeleteSession", session)
    assert not any(name.startswith("elmo_") for name in sys.modules)
    return replies


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(replies_of(*json.loads(line))), flush=True)
