"""TF-Serving's gRPC API, through its stock stubs alone.

To run it against a real TF-Serving, serve `elmo-tf export BASE --model
tests/data/architectures/standard` as `elmo`, and set ELMO_TF_SERVER to its gRPC HOST:PORT.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from tests.support import STANDARD, assert_close, recorded

Code = grpc.StatusCode
TEXT = {"text": tf.make_tensor_proto(["Yes"])}


@pytest.fixture(scope="module")
def channel(request):
    address = os.environ.get("ELMO_TF_SERVER") or request.getfixturevalue("server").address
    with grpc.insecure_channel(address) as connection:
        yield connection


def predict(channel, inputs=TEXT, output_filter=(), **spec):
    request = predict_pb2.PredictRequest(
        model_spec={"name": "elmo", **spec}, inputs=inputs, output_filter=output_filter
    )
    return prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, timeout=60)


def test_predict_names_its_version_and_gives_every_output(channel):
    reply = predict(channel)
    assert (reply.model_spec.name, reply.model_spec.signature_name) == ("elmo", "serving_default")
    layers = {"word_emb", "lstm_outputs1", "lstm_outputs2"}
    assert set(reply.outputs) == layers | {"elmo", "default", "sequence_len", "truncated"}
    assert_close(
        tf.make_ndarray(reply.outputs["lstm_outputs2"])[0, :1], recorded(STANDARD)[1][1][2]
    )
    pinned = predict(channel, output_filter=["default"], version=reply.model_spec.version)
    assert list(pinned.outputs) == ["default"]


def test_concurrent_callers_get_their_own_rows(channel):
    def top_layer(tokens):
        inputs = {"tokens": [[token.encode() for token in tokens]], "sequence_len": [len(tokens)]}
        protos = {name: tf.make_tensor_proto(values) for name, values in inputs.items()}
        reply = predict(channel, protos, ["lstm_outputs2"], signature_name="tokens")
        return tf.make_ndarray(reply.outputs["lstm_outputs2"])[0, : len(tokens)]

    sentences, layers = recorded(STANDARD)
    with ThreadPoolExecutor(8) as pool:
        assert_close(list(pool.map(top_layer, sentences * 4)), [array[2] for array in layers] * 4)


def test_empty_strings_and_any_bytes(channel):
    reply = predict(channel, {"text": tf.make_tensor_proto([b"", b"\xff \xfe"])})
    assert tf.make_ndarray(reply.outputs["sequence_len"]).tolist() == [0, 2]
    vectors = tf.make_ndarray(reply.outputs["default"])
    assert np.isfinite(vectors).all()
    assert vectors.any(axis=1).tolist() == [False, True]


MALFORMED = {
    "dtype": "DT_STRING",
    "tensor_shape": {"dim": [{"size": 2}]},
    "tensor_content": b"\x09",
}


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"name": "other"}, Code.NOT_FOUND),
        ({"version": {"value": 999}}, Code.NOT_FOUND),
        ({"signature_name": "other"}, Code.FAILED_PRECONDITION),
        ({"name": ""}, Code.INVALID_ARGUMENT),
        ({"inputs": {}}, Code.INVALID_ARGUMENT),
        ({"inputs": {"txt": TEXT["text"]}}, Code.INVALID_ARGUMENT),
        ({"inputs": {**TEXT, "more": TEXT["text"]}}, Code.INVALID_ARGUMENT),
        ({"inputs": {"text": tf.make_tensor_proto([1])}}, Code.INVALID_ARGUMENT),
        ({"inputs": {"text": MALFORMED}}, Code.INVALID_ARGUMENT),
        ({"inputs": {"text": tf.make_tensor_proto(["a"] * 40_000)}}, Code.INVALID_ARGUMENT),
        ({"inputs": {"text": tf.make_tensor_proto([["a", "b"]])}}, Code.INVALID_ARGUMENT),
        ({"output_filter": ["other"]}, Code.INVALID_ARGUMENT),
        ({"output_filter": ["elmo", "elmo"]}, Code.INVALID_ARGUMENT),
    ],
)
def test_status_codes(channel, arguments, code):
    with pytest.raises(grpc.RpcError) as failure:
        predict(channel, **arguments)
    assert failure.value.code() == code


def test_metadata(channel):
    call = prediction_service_pb2_grpc.PredictionServiceStub(channel).GetModelMetadata
    request = get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": "elmo"})
    with pytest.raises(grpc.RpcError) as failure:
        call(request, timeout=60)
    assert failure.value.code() == Code.INVALID_ARGUMENT
    request.metadata_field.append("signature_def")
    signatures = get_model_metadata_pb2.SignatureDefMap()
    assert call(request, timeout=60).metadata["signature_def"].Unpack(signatures)
    assert {"serving_default", "default", "tokens"} <= set(signatures.signature_def)
    assert set(signatures.signature_def["tokens"].inputs) == {"tokens", "sequence_len"}
    for output in signatures.signature_def["tokens"].outputs.values():
        assert output.tensor_shape.dim[0].size == -1


def test_model_status(channel):
    call = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus
    reply = call(
        get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "elmo"}), timeout=60
    )
    available = [s.version for s in reply.model_version_status if s.state == s.AVAILABLE]
    assert available == [predict(channel).model_spec.version.value]
    with pytest.raises(grpc.RpcError) as failure:
        call(get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "other"}), timeout=60)
    assert failure.value.code() == Code.NOT_FOUND
