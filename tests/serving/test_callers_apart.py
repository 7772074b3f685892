"""Through the local server and stock stubs, no request changes another's answer."""

import contextlib
import itertools
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

import elmo_serving
import elmo_tf
from elmo_serving.server import Server
from tests.support import DATA, STANDARD, assert_close

TEXTS = [["Bo"], ["Bo loves Rome ."], ["naïve 😀 , far too long a film by half", "", "Dull"], [""]]
TOO_LONG = ["a"] * 101


def as_tokens(texts):
    return tf.ragged.constant([text.split() for text in texts], tf.string).to_tensor().numpy()


def requests_for(signature, names):
    """Good inputs, and bad ones of the wrong rank, dtype and size."""
    if names == ["text"]:
        good = [np.array(texts, object) for texts in (*TEXTS, [])]
        bad = [[["The", "bank"]], "Yes", [1], [" ".join(TOO_LONG)], ["a " * 100] * 400]
    else:
        good = [*map(as_tokens, TEXTS), np.empty((0, 3), object)]
        bad = [["The", "bank"], [[["a"]]], [[1]], [TOO_LONG], [["a"] * 100] * 400]
    if "sequence_len" not in names:
        return [[(signature, {names[0]: one}) for one in kind] for kind in (good, bad)]
    good = [{"tokens": one, "sequence_len": np.int32((one != b"").sum(1))} for one in good]
    bad = [{"tokens": one, "sequence_len": [len(row) for row in one]} for one in bad]
    bad += [{"tokens": [["a"]], "sequence_len": one} for one in (np.int64([1]), [1, 1], [2], [-1])]
    return [[(signature, inputs) for inputs in kind] for kind in (good, bad)]


def assert_kept_apart(server, *kinds):
    """Returns the answers that the good requests get alone, and also in a crowd."""
    good, bad = (list(itertools.chain(*kind)) for kind in zip(*kinds, strict=True))
    done = threading.Event()

    def ask(signature, inputs):
        request = predict_pb2.PredictRequest(
            model_spec={"name": "elmo", "signature_name": signature},
            inputs={name: tf.make_tensor_proto(values) for name, values in inputs.items()},
        )
        return {n: tf.make_ndarray(t) for n, t in stub.Predict(request, 300).outputs.items()}

    def misbehave():
        while True:
            for request in bad:
                with pytest.raises(grpc.RpcError) as failure:
                    ask(*request)
                assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT
                assert len(failure.value.details().splitlines()) == 1
            if done.is_set():
                return

    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor(9) as pool:
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        alone = list(itertools.starmap(ask, good))
        stream = pool.submit(misbehave)
        try:
            crowded = list(pool.map(lambda request: ask(*request), good * 8))
        finally:
            done.set()
        stream.result()
    for actual, expected in zip(crowded, alone * 8, strict=True):
        assert set(actual) == set(expected)
        for name, array in expected.items():
            if array.dtype.kind == "f":
                assert_close(actual[name], array, 2e-5)
            else:
                np.testing.assert_array_equal(actual[name], array, strict=True)
    return alone


@contextlib.contextmanager
def serving(base):
    server = Server(base, port=0)
    try:
        yield server
    finally:
        server.stop()


OF_TEXT = requests_for("", ["text"])
OF_TOKENS = requests_for("tokens", ["tokens", "sequence_len"])


def test_a_bilm(server, standard):
    answers = assert_kept_apart(server, OF_TEXT, OF_TOKENS)
    widths = [answer["elmo"].shape[:2] for answer in answers[:4]]
    assert widths == [(1, 1), (1, 4), (3, 10), (1, 0)]
    assert_close(answers[1]["lstm_outputs2"][0], standard.embed(TEXTS[1], "top")[0])


def test_a_tagger(cli, tmp_path):
    with tarfile.open(DATA / "released" / "tasks-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    cli("task", "export", tmp_path / "tagging", tmp_path / "base", "--max-tokens", 100)
    with serving(tmp_path / "base") as server:
        answers = assert_kept_apart(server, OF_TEXT, OF_TOKENS, requests_for("entities", ["text"]))
    assert answers[1]["tokens"].tolist() == [[b"Bo", b"loves", b"Rome", b"."]]


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.parametrize(("name", "shape"), [("text", ()), ("words", (None,))])
def test_a_keras_model_that_padding_would_change(name, shape, tmp_path):
    rows = keras.Input(shape, dtype="string", name=name)
    vectors = elmo_tf.Elmo.from_preset(STANDARD)(rows)
    unmasked = layers.Lambda(lambda x: keras.ops.sum(x + 1, axis=1), (16,))(vectors)
    model = keras.Model(rows, {"tags": layers.Dense(3)(vectors), "sum": unmasked})
    elmo_serving.export(model, tmp_path, max_tokens=100)
    good, bad = requests_for("", [name])
    with serving(tmp_path) as server:
        answers = assert_kept_apart(server, (good, bad))
    for key, expected in model(tf.constant(good[2][1][name])).items():
        assert_close(answers[2][key], expected)
