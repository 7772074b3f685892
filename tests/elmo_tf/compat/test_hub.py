import keras
import numpy as np
import pytest
import tensorflow as tf

import elmo_serving
import elmo_tf
from elmo_tf.compat import hub
from tests.hub_modules import ARCHIVE, RECORDED
from tests.support import STANDARD, assert_close, read_json, run_python

ROWS = [0, 1, 2, 3, 5, 6]  # The other has spaces within its tokens.
SENTENCES = [read_json(RECORDED / "sentences.json")[row] for row in ROWS]
TEXT = [" ".join(tokens) for tokens in SENTENCES]
LENGTHS = list(map(len, SENTENCES))
TOKENS = [tokens + ["__PAD__"] * (max(LENGTHS) - len(tokens)) for tokens in SENTENCES]
INPUTS = {"tokens": TOKENS, "sequence_len": LENGTHS}


def assert_as_recorded(outputs, names=("word_emb", "lstm_outputs1", "lstm_outputs2", "elmo")):
    real = tf.sequence_mask(LENGTHS).numpy()[..., None]
    with np.load(RECORDED / "expected.npz") as expected:
        for name in names:
            assert_close(outputs[name], expected[name][ROWS] * real)
        assert_close(outputs["default"], expected["default"][ROWS])


@pytest.fixture(scope="module")
def module():
    return hub.Module(ARCHIVE, trainable=True)


def test_both_signatures_give_the_modules_first_outputs_on_every_call(module):
    assert_as_recorded(module(INPUTS, signature="tokens", as_dict=True))
    assert_as_recorded(outputs := module(TEXT, signature="default", as_dict=True))
    assert outputs["sequence_len"].numpy().tolist() == LENGTHS
    for text in (np.array(TEXT), np.array(TEXT, object)[:, None], {"strings": TEXT}):
        assert_as_recorded({"default": module(text)}, [])
    assert not module(["", " "]).numpy().any()


def test_the_mix_of_a_module_trains_within_a_function(module):
    @tf.function
    def gradients(text):
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(module(text, as_dict=True)["elmo"])
        return total, tape.gradient(total, module.variables)

    total, (scalars, gamma) = gradients(tf.constant(TEXT))
    assert_close(gamma * 1.7 / total, 1, 1e-4)
    assert scalars.numpy().all()


def test_load_gives_signatures_and_a_model_with_no_mix_its_average(standard):
    signatures = hub.load(STANDARD).signatures
    (expected,) = standard.embed(["the bank"])
    assert_close(signatures["default"](text=["the bank"])["elmo"][0], expected)
    outputs = signatures["tokens"](tokens=[["the", "bank"]], sequence_len=[2])
    assert_close(outputs["default"][0], expected.mean(0))


def test_a_mix_keeps_its_layer_norm(tmp_path):
    elmo = elmo_tf.Elmo.from_preset(STANDARD, layer_norm=True, tokenizer="whitespace")
    elmo_tf.load(elmo).save(tmp_path / "model")
    layer = hub.KerasLayer(tmp_path / "model", output_key="elmo")
    assert_close(layer(TEXT), elmo(tf.constant(TEXT)))


def test_a_tensorflow_1_script_embeds_and_trains(tmp_path):
    script = f"""
import sys
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
from elmo_tf.compat import hub

elmo = hub.Module(sys.argv[1], trainable=True, name="elmo")
text, tokens = tf.placeholder(tf.string), tf.placeholder(tf.string, [None, {max(LENGTHS)}])
outputs = elmo(dict(tokens=tokens, sequence_len={LENGTHS}), signature="tokens", as_dict=True)
assert outputs["elmo"].shape.as_list() == [None, {max(LENGTHS)}, 32]
outputs["default"] = elmo(text)
loss, fed = tf.reduce_mean(outputs["elmo"] ** 2), {{text: {TEXT!a}, tokens: {TOKENS!a}}}
mix = tf.trainable_variables(scope="elmo/")
step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, var_list=mix)
with tf.Session() as session:
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    np.savez(sys.argv[2], **session.run(outputs, fed))
    assert session.run([loss, step], fed)[0] > session.run(loss, fed)
"""
    run_python(script, ARCHIVE, tmp_path / "outputs.npz")
    with np.load(tmp_path / "outputs.npz") as outputs:
        assert_as_recorded(outputs)


def test_a_module_works_in_a_graph_of_its_own():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        outputs = hub.Module(ARCHIVE)(TEXT, as_dict=True)
        assert not tf.compat.v1.trainable_variables()
        session.run(tf.compat.v1.global_variables_initializer())
        outputs = session.run(outputs)
    assert_as_recorded(outputs)


@pytest.mark.filterwarnings("ignore:Gradients do not exist")  # This `default` leaves gamma out.
def test_the_layer_fits_in_a_sequential_and_is_saved_whole(tmp_path):
    layer = hub.KerasLayer(ARCHIVE, input_shape=[], dtype=tf.string, trainable=True)
    assert_as_recorded({"default": layer(TEXT)}, [])
    model, text = keras.Sequential([layer, keras.layers.Dense(1)]), tf.constant(TEXT)
    model.compile("adam", "mse")
    model.fit(text, tf.ones(len(TEXT)), verbose=0)
    assert layer.elmo.mixes[0].scalars.numpy()[0] != -0.5
    model.save(tmp_path / "model.keras")
    again = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(again(text), model(text))
    assert len(again.trainable_weights) == 2 + 2  # The mix and the Dense.


def test_the_layer_takes_tokens_in_a_functional_model_that_exports(tmp_path):
    inputs = {
        "tokens": keras.Input((max(LENGTHS),), dtype="string", name="tokens"),
        "sequence_len": keras.Input((), dtype="int32", name="sequence_len"),
    }
    outputs = hub.KerasLayer(ARCHIVE, signature="tokens", signature_outputs_as_dict=True)(inputs)
    assert outputs["word_emb"].shape == (None, max(LENGTHS), 16)
    keras.Model(inputs, outputs).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert not model.trainable_weights
    version = elmo_serving.export(model, tmp_path / "exports")
    served = tf.saved_model.load(str(version)).signatures["serving_default"]
    assert_as_recorded(served(tokens=tf.constant(TOKENS), sequence_len=tf.constant(LENGTHS)))


@pytest.mark.parametrize(
    ("inputs", "signature", "message"),
    [
        (TEXT, "text", "one of default, tokens"),
        (TOKENS, None, "give signature='tokens'"),
        (INPUTS, None, "give signature='tokens'"),
        (TOKENS, "tokens", "'sequence_len'"),
        ({"tokens": TOKENS}, "tokens", "needs the keys"),
        (INPUTS | {"tokens": SENTENCES}, "tokens", "rows of one length"),
        (INPUTS | {"sequence_len": [1]}, "tokens", r"sequence_len \[batch\]"),
        ([1, 2], None, "Expected string values"),
    ],
)
def test_wrong_inputs_are_explained(module, inputs, signature, message):
    with pytest.raises(elmo_tf.InputError, match=message):
        module(inputs, signature=signature)


def test_wrong_arguments_of_the_layer_are_explained():
    for arguments, message in [
        ({"output_key": "lstm_outputs3"}, "one of word_emb, lstm_outputs1, lstm_outputs2, elmo"),
        ({"output_key": "elmo", "signature_outputs_as_dict": True}, "not both"),
        ({"arguments": {"as_dict": True}}, "no arguments"),
    ]:
        with pytest.raises(elmo_tf.InputError, match=message):
            hub.KerasLayer(STANDARD, **arguments)
