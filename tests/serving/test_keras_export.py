"""A user's own Keras model, from its export to its client."""

import contextlib
import warnings
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import requests
import tensorflow as tf
from keras import layers

import elmo_serving
import elmo_tf
from elmo_serving import Client
from elmo_serving.exports import keras_model as keras_export
from elmo_serving.exports.publishing import WARMUP, read_signature_defs
from elmo_serving.server import Server
from tests.serving.test_export import run_in_cpp
from tests.support import STANDARD, assert_close

TEXTS = ["A fine film .", "Dull", "naïve and far too long ."]


class DoubledElmo(elmo_tf.Elmo):
    def call(self, inputs, training=None):
        return 2 * super().call(inputs, training=training)


@contextlib.contextmanager
def serving(export):
    server = Server(export.parent, port=0, rest_port=0)
    try:
        yield server
    finally:
        server.stop()


def test_a_keras_file_in_the_cpp_loader_and_on_both_ports(cli, tmp_path):
    review = keras.Input((), dtype="string", name="review")
    vectors = elmo_tf.Elmo.from_preset(STANDARD, dropout=0.5)(review)
    pooled = layers.Dropout(0.5)(layers.LSTM(3)(vectors))
    model = keras.Model(review, layers.Dense(2)(pooled))
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    model.save(tmp_path / "my.keras")
    expected = model(tf.constant(TEXTS)).numpy()

    printed = cli("export", tmp_path / "base", "--model", tmp_path / "my.keras")
    export = tmp_path / "base" / "1"
    assert (printed.out, printed.err, (export / WARMUP).exists()) == (f"{export}\n", "", True)
    (reply,) = run_in_cpp(export, [("serving_default", {"review": TEXTS})])
    assert list(reply) == ["output_0"]
    assert_close(reply["output_0"], expected)
    stored = tf.train.list_variables(str(export / "variables" / "variables"))
    object_graph = 1
    assert sum(np.prod(shape) for _, shape in stored) - object_graph == sum(
        np.prod(variable.shape) for variable in model.variables
    )

    with serving(export) as server, Client(server.address, batch_size=2) as client:
        assert server.versions.current.mergeable
        for inputs in (TEXTS, iter(TEXTS), tf.constant(TEXTS), {"review": np.array(TEXTS)}):
            assert_close(client.predict(inputs), expected)
        with ThreadPoolExecutor(6) as pool:
            rows = list(pool.map(lambda text: client.predict([text])[0], TEXTS * 4))
        assert_close(np.array(rows), np.tile(expected, [4, 1]))
        assert client.predict([]).shape == (0, 2)
        url = f"http://{server.rest_address}/v1/models/elmo:predict"
        assert_close(requests.post(url, json={"instances": TEXTS}).json()["predictions"], expected)
        too_long = requests.post(url, json={"instances": ["a " * 20_000, "a"]})
        assert "limit is 32,768" in too_long.json()["error"]
        for inputs in ("one text", [None], [["a", "b"]], {"text": TEXTS}):
            with pytest.raises(elmo_tf.InputError, match="review"):
                client.predict(inputs)
        with pytest.raises(elmo_tf.ModelError, match="Use predict"):
            client.embed(TEXTS)
    flags = "--model", tmp_path / "my.keras", "--tokenizer", "words"
    assert "tokenizer" in cli.fails("export", tmp_path / "base", *flags)


def test_named_inputs_and_outputs_and_a_layer_of_ones_own(tmp_path, gate):
    gate.set()
    tokens = keras.Input((None,), dtype="string", name="tokens")
    stars = keras.Input((1,), name="Star-Rating")
    elmo = DoubledElmo.from_preset(STANDARD, trainable_bilm=True)
    vectors, table = elmo(tokens), layers.StringLookup(vocabulary=["film", "Dull"])
    outputs = {"vectors": vectors, "ids": table(tokens), "score": layers.Dense(1)(stars)}
    model = keras.Model({"tokens": tokens, "Star-Rating": stars}, outputs)
    with pytest.raises(elmo_tf.ModelError, match="DoubledElmo"):
        elmo_serving.export(elmo, tmp_path)
    before = model.get_weights(), len(model.trainable_weights)
    with pytest.warns(elmo_tf.ElmoWarning, match="first value"):
        export = elmo_serving.export(model, tmp_path, max_tokens=3)
    assert_close(model.get_weights(), before[0], 0)
    assert len(model.trainable_weights) == before[1]
    signatures = read_signature_defs(export)
    assert set(signatures["serving_default"].outputs) == set(outputs)

    rows = [["A", "fine", "film", "cut"], ["Dull"], []]
    padded = tf.ragged.constant(rows).to_tensor()[:, :3]
    expected = model({"tokens": padded, "Star-Rating": tf.constant([[4.0], [1.0], [0.0]])})
    with serving(export) as server, Client(server.address, batch_size=2) as client:
        actual = client.predict({"tokens": rows, "Star-Rating": [4, 1, 0]})
        with pytest.raises(elmo_tf.InputError, match="same number of rows"):
            client.predict({"tokens": rows, "Star-Rating": [4]})
    assert_close([actual[name] for name in outputs], [expected[name].numpy() for name in outputs])
    sent = [call.inputs["tokens"] for batch in gate.batches for call in batch]
    # TF-Serving pads with a request's first value, and fails on an empty axis.
    assert sorted((array[0, 0], array.shape[1]) for array in sent) == [(b"", 1), (b"", 1), (b"", 4)]


@pytest.fixture
def unwritten(monkeypatch, tmp_path):
    """Gives the function that `export` would write, as writing takes most of its time."""
    made, make = [], keras_export._serving_function
    monkeypatch.setattr(keras_export, "new_version", lambda *_: tmp_path)
    monkeypatch.setattr(
        keras_export, "_serving_function", lambda *parts: made.append(make(*parts)) or made[-1]
    )

    def export(model, **options):
        with warnings.catch_warnings(action="error", category=elmo_tf.ElmoWarning):
            elmo_serving.export(model, tmp_path, **options)
        return made[-1][0]

    return export


def test_an_export_beside_a_gpu_holds_no_cudnn(unwritten, keras_as_on_a_gpu):
    both = layers.Bidirectional(layers.LSTM(2))
    model = keras.Sequential([keras.Input((), dtype="string"), elmo_tf.Elmo.from_preset(STANDARD)])
    model.add(both)
    assert not np.any(unwritten(model)(tf.constant(["a b", ""]))["output_0"][1])
    assert (both.forward_layer.use_cudnn, both.backward_layer.use_cudnn) == ("auto", "auto")


def test_a_subclass_takes_text_and_max_tokens_cuts_it(unwritten):
    class Mine(keras.Model):
        def __init__(self):
            super().__init__()
            self.parts = [elmo_tf.Elmo.from_preset(STANDARD, tokenizer="characters")]

        def call(self, text):
            vectors = self.parts[0](text)
            return vectors, keras.ops.sum(vectors, axis=1)

    model = Mine()
    outputs = unwritten(model, max_tokens=4)(tf.constant(["né, bank", "ab"]))
    assert list(outputs) == ["output_0", "output_1"]
    assert_close(list(outputs.values())[1], model(tf.constant(["né,b", "ab"]))[1])


def test_what_cannot_be_served_well_is_named(unwritten):
    def model_with(head, **options):
        text = keras.Input((1,), dtype="string")
        return keras.Sequential([text, elmo_tf.Elmo.from_preset(STANDARD, **options), head])

    with pytest.raises(elmo_tf.ElmoWarning, match="changes with a batch's padding"):
        unwritten(model_with(layers.Lambda(lambda x: keras.ops.mean(x, 1), (16,))))
    with pytest.raises(elmo_tf.ModelError, match="no row for each input"):
        unwritten(model_with(layers.Lambda(keras.ops.sum, ())))
    with pytest.raises(elmo_tf.ModelError, match="layer_norm='batch'"):
        unwritten(model_with(layers.Dense(1), layer_norm="batch"))
    with pytest.raises(elmo_tf.ModelError, match="holds no Elmo"):
        unwritten(keras.Sequential([keras.Input((1,)), layers.Dense(1)]))
