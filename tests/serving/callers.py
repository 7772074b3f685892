"""Good requests amid bad ones, from several threads, in the C++ loader and on the local server."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from tests.serving.test_export import run_in_cpp
from tests.support import assert_close

THREADS, ROUNDS = 8, 4
SENTENCES = [["Bo likes Rome ."], ["Yes", "", "Di hates New York ."], [""], [], ["a b", "c"] * 70]
TOKENS = [[["Bo", "likes", "Rome"]], [["Yes", ""], ["", ""], ["Di", "."]], [[]], [["a"]] * 140]


def text_requests(signature, name):
    """Good requests for an input of sentences, and bad ones with a part of their message."""
    bad = [
        ([["The", "bank"]], "must have"),
        ("The bank", "must have"),
        ({"int64": [1]}, "string"),
        (["a " * 40_000], "limit is"),
        (["a b c d e"] + [""] * 7000, "limit is 32,768"),
    ]
    return _requests(signature, name, SENTENCES, bad)


def token_requests(signature, name):
    bad = [
        (["The", "bank"], "must have"),
        ([[["a"]]], "must have"),
        ({"float32": [[1]]}, "string"),
        ([["a"] * 5] * 7000, "limit is 32,768"),
    ]
    return _requests(signature, name, TOKENS, bad)


def _requests(signature, name, good, bad):
    requests = [(signature, {name: rows}, None) for rows in good]
    return requests + [(signature, {name: rows}, message) for rows, message in bad]


def assert_callers_are_alone(export, server, requests):
    """Takes `(signature, inputs, part of the error or None)`, and returns the lone replies."""
    order = np.random.default_rng(0).permutation(len(requests) * ROUNDS) % len(requests)
    sent = [request[:2] for request in requests]
    stream = [sent[number] for number in order]
    declared = server.versions.current.signature_defs
    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor(THREADS) as pool:
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        alone = [_over_grpc(stub, declared, *request) for request in sent]
        served = list(pool.map(lambda request: _over_grpc(stub, declared, *request), stream))
    for replies in served, run_in_cpp(export, stream, THREADS):
        for number, reply in zip(order, replies, strict=True):
            if message := requests[number][2]:
                assert isinstance(reply, str) and message in reply, (number, reply)
            else:
                _assert_same(reply, alone[number])
    return alone


def _assert_same(reply, expected):
    assert not isinstance(reply, str), reply
    assert set(reply) == set(expected)
    for name, array in expected.items():
        if array.dtype.kind == "f" and array.size:
            assert_close(reply[name], array, 2e-5)
        else:
            assert reply[name].tolist() == array.tolist()


def _over_grpc(stub, declared, signature, inputs):
    request = predict_pb2.PredictRequest(model_spec={"name": "elmo", "signature_name": signature})
    for name, values in inputs.items():
        dtype = declared[signature].inputs[name].dtype
        ((dtype, values),) = values.items() if isinstance(values, dict) else [(dtype, values)]
        request.inputs[name].CopyFrom(tf.make_tensor_proto(values, dtype))
    try:
        outputs = stub.Predict(request, 120).outputs
    except grpc.RpcError as error:
        return error.details()
    arrays = {name: tf.make_ndarray(tensor) for name, tensor in outputs.items()}
    decode = np.vectorize(bytes.decode, [object])
    return {name: decode(one) if one.dtype == object else one for name, one in arrays.items()}
