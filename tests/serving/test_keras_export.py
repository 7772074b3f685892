"""A user's own Keras model, from its export to its client."""

import contextlib
import tarfile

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
from elmo_serving.exports.names import DEFAULT
from elmo_serving.exports.publishing import WARMUP
from elmo_serving.server import Server
from tests.serving.callers import assert_callers_are_alone, text_requests, token_requests
from tests.support import DATA, STANDARD, assert_close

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
    stored = tf.train.list_variables(str(export / "variables" / "variables"))
    object_graph = 1
    assert sum(np.prod(shape) for _, shape in stored) - object_graph == sum(
        np.prod(variable.shape) for variable in model.variables
    )

    with serving(export) as server, Client(server.address, batch_size=2) as client:
        alone = assert_callers_are_alone(export, server, text_requests("serving_default", "review"))
        assert list(alone[0]) == ["output_0"]
        for inputs in (TEXTS, iter(TEXTS), tf.constant(TEXTS), {"review": np.array(TEXTS)}):
            assert_close(client.predict(inputs), expected)
        assert client.predict(TEXTS, with_tokens=True)["sequence_len"].tolist() == [4, 1, 6]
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


def test_a_tagger_serves_its_tokens_and_their_places(tmp_path):
    text = keras.Input((), dtype="string", name="text")
    vectors = elmo_tf.Elmo.from_preset(STANDARD, tokenizer="prose")(text)
    model = keras.Model(text, layers.Bidirectional(layers.LSTM(2, return_sequences=True))(vectors))
    texts = ["👍 Zoë’s  here.", ""]
    expected = model(tf.constant(texts)).numpy()
    export = elmo_serving.export(model, tmp_path, max_tokens=5, truncate=True)
    with serving(export) as server, Client(server.address) as client:
        assert client.tokenizer == "prose"
        assert_close(client.predict(texts), expected)
        assert client.predict(["Hi there"] * 128 + [""]).shape == (129, 2, 4)
        assert client.predict([""]).shape == (1, 0, 4)
        with pytest.raises(elmo_tf.InputError, match="Row 1 has more tokens"):
            client.predict(["a", "a " * 6])
        url = f"http://{server.rest_address}/v1/models/elmo:predict"
        rows = [texts[0], {"b64": "/yBh"}, "a " * 6]
        reply = requests.post(url, json={"inputs": rows}).json()["outputs"]
    assert reply["tokens"][:2] == [["👍", "Zoë", "'s", "here", "."], ["\ufffd", "a", "", "", ""]]
    assert (reply["char_starts"][0], reply["char_ends"][0]) == ([0, 2, 5, 9, 13], [1, 5, 7, 13, 14])
    assert (reply["sequence_len"], reply["truncated"]) == ([5, 2, 5], [False, False, True])
    assert_close(reply["output_0"][0], expected[0])


def test_tokens_other_inputs_and_layers_of_ones_own(tmp_path):
    tokens = keras.Input((None,), dtype="string", name="tokens")
    stars = keras.Input((1,), dtype="int32", name="Star-Rating")
    elmo = DoubledElmo.from_preset(STANDARD, trainable_bilm=True)
    vectors, table = elmo(tokens), layers.StringLookup(vocabulary=["film", "Dull"])
    outputs = {
        "vectors": vectors,
        "unmasked": layers.Lambda(lambda x: keras.ops.sum(x + 1, 1), (16,))(vectors),
        "ids": table(tokens),
        "score": layers.Embedding(5, 2)(stars),
    }
    model = keras.Model({"tokens": tokens, "Star-Rating": stars}, outputs)
    with pytest.raises(elmo_tf.ModelError, match="DoubledElmo"):
        elmo_serving.export(elmo, tmp_path)
    before = model.get_weights(), len(model.trainable_weights)
    export = elmo_serving.export(model, tmp_path, max_tokens=3)
    assert_close(model.get_weights(), before[0], 0)
    assert len(model.trainable_weights) == before[1]

    def rated(rows, stars=1):
        count = len(rows) if isinstance(rows, list) else 1
        return {"tokens": rows, "Star-Rating": [[stars]] * count}

    stream = [(name, rated(r["tokens"]), e) for name, r, e in token_requests(DEFAULT, "tokens")]
    stream += [(DEFAULT, rated([["a"] * 4]), "limit is 3")]
    stream += [(DEFAULT, rated([["a"]], 9), "not in [0, 5)")] * 8  # It fails in the user's layer.
    rows = [["A", "fine", "film"], ["Dull"], []]
    padded = tf.ragged.constant(rows).to_tensor()
    expected = model({"tokens": padded, "Star-Rating": tf.constant([[4], [1], [0]])})
    with serving(export) as server, Client(server.address) as client:
        assert set(assert_callers_are_alone(export, server, stream)[0]) == set(outputs)
        actual = client.predict({"tokens": rows, "Star-Rating": [4, 1, 0]})
        with pytest.raises(elmo_tf.InputError, match="same number of rows"):
            client.predict({"tokens": rows, "Star-Rating": [4]})
        with pytest.raises(elmo_tf.ModelError, match="serves no tokens"):
            client.predict(rated(rows), with_tokens=True)
    assert_close([actual[name] for name in outputs], [expected[name].numpy() for name in outputs])


def test_an_earlier_export_never_gets_only_blank_rows(tmp_path, gate):
    gate.set()
    with tarfile.open(DATA / "released" / "keras-export-1.tar.gz") as archive:
        archive.extractall(tmp_path / "1", filter="data")
    with serving(tmp_path / "1") as server, Client(server.address) as client:
        assert len(client.predict([""])) == 1
        with pytest.raises(elmo_tf.ModelError, match="Export the model again"):
            _ = client.tokenizer
    assert [list(*call.inputs.values()) for call in gate.calls] == [[b"a", b""]]


@pytest.fixture
def unwritten(monkeypatch, tmp_path):
    """Gives the default signature that `export` would write, as writing takes most of its time."""
    made, make = [], keras_export._signatures
    monkeypatch.setattr(keras_export, "_signatures", lambda *parts: made.append(make(*parts)))
    monkeypatch.setattr(
        keras_export, "new_version", lambda *_: made[-1][DEFAULT].get_concrete_function()
    )
    return lambda model, **options: elmo_serving.export(model, tmp_path, **options)


def test_an_export_beside_a_gpu_holds_no_cudnn(unwritten, keras_as_on_a_gpu):
    both = layers.Bidirectional(layers.LSTM(2))
    model = keras.Sequential([keras.Input((), dtype="string"), elmo_tf.Elmo.from_preset(STANDARD)])
    model.add(both)
    assert not np.any(unwritten(model)(tf.constant(["a b", ""]))["output_0"][1])
    assert (both.forward_layer.use_cudnn, both.backward_layer.use_cudnn) == ("auto", "auto")


def test_a_subclass_takes_text_and_truncate_cuts_it(unwritten):
    class Mine(keras.Model):
        def __init__(self):
            super().__init__()
            self.parts = [elmo_tf.Elmo.from_preset(STANDARD, tokenizer="characters")]

        def call(self, text):
            vectors = self.parts[0](text)
            return vectors, keras.ops.sum(vectors, axis=1)

    model = Mine()
    outputs = unwritten(model, max_tokens=4, truncate=True)(tf.constant(["né, bank", "ab"]))
    assert outputs["truncated"].numpy().tolist() == [True, False]
    assert_close(outputs["output_1"], model(tf.constant(["né,b", "ab"]))[1])


def test_a_model_without_an_input_takes_tokens_of_any_width(unwritten):
    model = keras.Sequential([elmo_tf.Elmo.from_preset(STANDARD), layers.Dense(2)])
    model(tf.constant([["a", "b"]]))
    tokens = tf.constant([["a", "b", "c"], ["d", "", ""]])
    assert_close(unwritten(model)(tokens)["output_0"], model(tokens))


def test_no_tokens_are_served_where_the_model_changes_its_text(unwritten):
    text = keras.Input((), dtype="string")
    cleaned = layers.Lambda(lambda x: tf.strings.regex_replace(x, r"\pP", ""), (), dtype="string")
    model = keras.Model(text, elmo_tf.Elmo.from_preset(STANDARD)(cleaned(text)))
    assert list(unwritten(model).structured_outputs) == ["output_0"]


def test_what_cannot_be_served_well_is_named(unwritten):
    def model_with(head, **options):
        text = keras.Input((1,), dtype="string")
        return keras.Sequential([text, elmo_tf.Elmo.from_preset(STANDARD, **options), head])

    with pytest.raises(elmo_tf.ModelError, match="no row for each input"):
        unwritten(model_with(layers.Lambda(keras.ops.sum, ())))
    with pytest.raises(elmo_tf.ModelError, match="layer_norm='batch'"):
        unwritten(model_with(layers.Dense(1), layer_norm="batch"))
    with pytest.raises(elmo_tf.ModelError, match="holds no Elmo"):
        unwritten(keras.Sequential([keras.Input((1,)), layers.Dense(1)]))
