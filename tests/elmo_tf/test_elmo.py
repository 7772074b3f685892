import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf import Elmo
from elmo_tf.layers import CharacterIds
from tests import keras_habits
from tests.support import STANDARD, assert_close, run_python

TEXT = tf.constant(["a b", "the bank rose", "", "c"])
LABELS = tf.constant([0.0, 1.0, 0.0, 1.0])


@pytest.fixture(scope="module")
def layer():
    return Elmo.from_preset(STANDARD)


def regressor(elmo):
    text = keras.Input((), dtype="string")
    pooled = keras.layers.GlobalMaxPooling1D()(elmo(text))
    model = keras.Model(text, keras.layers.Dense(1)(pooled))
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model


def moved(before, after):
    return [not np.array_equal(one, other) for one, other in zip(before, after, strict=True)]


def test_every_form_of_input(layer, standard):
    tokens = tf.constant([["a", "b", "", ""], ["", "", "a", "b"], ["a", "", "", "b"], [""] * 4])
    mask, (vectors,) = tokens.numpy() != b"", standard.embed(["a b"])
    expected = np.zeros((4, 4, 16))
    expected[mask] = np.tile(vectors, (3, 1))
    for inputs in (tokens, CharacterIds()(tokens), CharacterIds()(tokens).numpy().astype("int64")):
        outputs = layer(inputs)
        assert_close(outputs, expected)
        np.testing.assert_array_equal(outputs._keras_mask, mask)
    sentences = tf.constant(["a  b", ""])
    for inputs in (sentences, sentences[:, None], tf.ragged.constant([["a", "b"], []])):
        assert_close(layer(inputs), expected[::3, :2])


def test_ids_with_bilm_tfs_markers_are_not_wrapped_twice(layer, standard):
    outputs = layer(CharacterIds()(tf.constant([["<S>", "a", "b", "</S>", ""]])))
    assert_close(outputs[0], np.pad(standard.embed(["a b"])[0], [[1, 2], [0, 0]]))


def test_ids_that_come_as_floats_are_not_rounded():
    layer = Elmo.from_preset(STANDARD, dtype="mixed_bfloat16")
    ids = CharacterIds()(tf.ragged.constant([["<S>", "a", "</S>"], ["b"]]))
    assert_close(
        *(tf.cast(layer(tf.cast(ids, dtype)), tf.float32) for dtype in ("int32", "float32")), 0
    )


def test_a_layer_needs_a_bilm_of_its_own(layer):
    for bilm, remedy in [("mini", "from_preset"), (layer.bilm, "num_outputs")]:
        with pytest.raises(elmo_tf.InputError, match=remedy):
            Elmo(bilm)
    orphan = Elmo.from_preset(STANDARD).bilm
    assert len(Elmo(orphan).trainable_weights) == 2


def test_empty_batches(layer):
    traced = tf.function(layer, input_signature=[tf.TensorSpec([None], tf.string)])
    for call in (layer, traced):
        assert call(tf.constant([], tf.string)).shape == (0, 0, 16)
        assert call(tf.constant([""])).shape == (1, 0, 16)


@pytest.mark.parametrize("inputs", [np.ones((2, 3), "int32"), np.ones((2, 3, 9), "int32")])
def test_word_ids_and_ids_of_another_width_are_refused(layer, inputs):
    with pytest.raises(elmo_tf.InputError, match="character"):
        layer(inputs)


def test_a_model_of_tokens_never_splits_them(standard):
    tokens = keras.Input((None,), dtype="string")
    model = keras.Model(tokens, Elmo.from_preset(STANDARD)(tokens))
    assert_close(model(tf.constant([["New York"]]))[0], standard.embed([["New York"]])[0])


def test_ragged_input_in_a_functional_model(standard):
    tokens = keras.Input((None,), dtype="string", ragged=True)
    model = keras.Model(
        tokens, keras.layers.GlobalAveragePooling1D()(Elmo.from_preset(STANDARD)(tokens))
    )
    sentences = [["a"], ["b", "c"]]
    assert_close(
        model.predict(tf.ragged.constant(sentences), verbose=0), standard.embed_pooled(sentences)
    )


@pytest.mark.parametrize("trainable_bilm", [False, True])
def test_fit_moves_the_bilm_only_on_request(trainable_bilm):
    elmo = Elmo.from_preset(STANDARD, trainable_bilm=trainable_bilm, l2=0.01, dropout=0.1)
    model = regressor(elmo)
    model.trainable = True
    bilm_weights = [weight for weight in elmo.bilm.weights if not weight.name.startswith("start_")]
    mix, bilm = elmo.mixes[0].get_weights(), [weight.numpy() for weight in bilm_weights]
    model.fit(TEXT, LABELS, epochs=2, batch_size=2, shuffle=False, verbose=0)
    assert moved(mix, elmo.mixes[0].get_weights()) == [True, True]
    assert set(moved(bilm, bilm_weights)) == {trainable_bilm}
    assert len(elmo.trainable_weights) == 2 + trainable_bilm * len(bilm)


def test_the_ragged_drivers_gradient_is_the_slope():
    elmo = Elmo.from_preset(STANDARD, trainable_bilm=True, layer_norm=True)
    text = tf.constant(["a b c", "a b", "", "d b c"])  # They share nodes in both directions.
    direction = tf.random.stateless_normal([4, 3, 16], [0, 0])
    loss = tf.function(lambda: tf.reduce_sum(elmo(text) * direction))
    with tf.GradientTape() as tape:
        value = loss()
    weights = [
        elmo.bilm.backward_stack.lstms[0].recurrent_kernel,
        elmo.bilm.token_encoder.embeddings,
    ]
    for weight, gradient in zip(weights, tape.gradient(value, weights), strict=True):
        start, norm = weight.numpy(), float(tf.norm(gradient))
        values = []
        for step in (1e-3, -1e-3, 0):
            weight.assign(start + step * gradient / norm)
            values.append(float(loss()))
        assert (values[0] - values[1]) / 2e-3 == pytest.approx(norm, rel=0.02)


def test_two_mixes_in_a_subclassed_model():
    class Tagger(keras.Model):
        def __init__(self):
            super().__init__()
            self.elmo = Elmo.from_preset(STANDARD, num_outputs=2)
            self.dense = keras.layers.Dense(1)

        def call(self, text):
            first, second = self.elmo(text)
            return self.dense(keras.ops.sum(first * keras.ops.tanh(second), axis=1))

    model = Tagger()
    model.compile("sgd", "mse")
    model.fit(tf.data.Dataset.from_tensor_slices((TEXT, LABELS)).batch(2), verbose=0)
    assert all(moved(*(mix.get_weights() for mix in model.elmo.mixes)))


def test_mirrored_strategy_trains_as_one_device_does(mirrored):
    data = tf.data.Dataset.from_tensor_slices((["a b", "c d", "e f g", "h i j"], LABELS)).batch(4)
    results = []
    for strategy in (
        tf.distribute.get_strategy(),
        mirrored,
    ):
        keras.utils.set_random_seed(0)
        with strategy.scope():
            pool, elmo = (
                keras.layers.GlobalAveragePooling1D(),
                Elmo.from_preset(STANDARD, trainable_bilm=True),
            )
            model = keras.Sequential(
                [keras.Input((), dtype="string"), elmo, pool, keras.layers.Dense(1)]
            )
            model.compile(keras.optimizers.SGD(0.1), "mse")
        model.fit(data, epochs=2, verbose=0)
        results.append(model.get_weights())
    assert_close(*results)


def test_a_keras_file_is_self_contained(tmp_path):
    folder = shutil.copytree(STANDARD, tmp_path / "model")
    text = keras.Input((), dtype="string")
    mixes = Elmo.from_preset(folder, num_outputs=2, l2=0.1, tokenizer="characters")(text)
    model = keras.Model(text, keras.layers.LSTM(1)(keras.layers.Concatenate()(mixes)))
    model.compile("adam", "mse")
    model.fit(TEXT, LABELS, verbose=0)
    model.save(tmp_path / "task.keras")
    shutil.rmtree(folder)
    code = """if True:
        import sys, keras, tensorflow as tf, elmo_tf
        model = keras.saving.load_model(sys.argv[1])
        text = tf.constant(["a b", "the bank"])
        print(*model(text).numpy().ravel())
        model.fit(text, tf.ones(2), verbose=0)
        print(len(model.trainable_weights), int(model.optimizer.iterations.numpy()))
    """
    outputs, counts = run_python(code, tmp_path / "task.keras").splitlines()
    alone = [model(tf.constant([sentence]))[0, 0] for sentence in ("a b", "the bank")]
    assert_close(np.array(outputs.split(), float), np.array(alone), 1e-6)
    assert counts == "7 2"


def test_hubs_dict_is_read_by_its_lengths(layer, standard):
    tokens = tf.constant([["a b", "", "c"], ["d", "junk", "junk"], ["e", "f", "g"]])
    expected = np.zeros((3, 3, standard.dim))
    expected[0], expected[1, :1] = standard.embed([["a b", "", "c"], ["d"]])
    for lengths in (tf.constant([3, 1, 0]), np.array([[9.0], [1.0], [0.0]])):
        assert_close(layer({"tokens": tokens, "sequence_len": lengths}), expected)
    assert_close(layer({"tokens": tokens.numpy().tolist(), "sequence_len": [3, 1, 0]}), expected)
    with pytest.raises(elmo_tf.InputError, match=r"^A dict .*'sequence_len', not \['tokens'\].$"):
        layer({"tokens": tokens})
    with pytest.raises(elmo_tf.InputError, match=r"not the shapes \(3, 3\) and \(1,\)"):
        layer({"tokens": tokens, "sequence_len": tf.constant([3])})


def test_hubs_dict_masks_a_model_that_is_saved(standard, tmp_path):
    inputs = {
        "tokens": keras.Input((None,), dtype="string", name="tokens"),
        "sequence_len": keras.Input((), dtype="int32", name="sequence_len"),
    }
    pooled = keras.layers.GlobalAveragePooling1D()(Elmo.from_preset(STANDARD)(inputs))
    keras.Model(inputs, pooled).save(tmp_path / "model.keras")
    batch = {"tokens": tf.constant([["a", "b"], ["c", "c"]]), "sequence_len": tf.constant([2, 1])}
    vectors = keras.saving.load_model(tmp_path / "model.keras").predict(batch, verbose=0)
    assert_close(vectors, [rows.mean(0) for rows in standard.embed(["a b", "c"])])


def test_layers_side_by_side(standard):
    text = ["a b", "the bank rose"]
    for choice in ("concat", [2, 0], "top"):
        layer = Elmo.from_preset(STANDARD, layers=choice)
        model = keras.Sequential([keras.Input((), dtype="string"), layer])
        outputs, expected = model(tf.constant(text)), standard.embed(text, choice)
        assert_close([outputs[0, :2], outputs[1]], expected)
        assert not outputs[0, 2].numpy().any() and not outputs._keras_mask[0, 2]
        assert model.output_shape == (None, None, expected[0].shape[1])
        assert not model.trainable_weights
    with pytest.raises(elmo_tf.InputError, match="l2 has no effect with layers='concat'"):
        Elmo.from_preset(STANDARD, l2=0.1, layers="concat")
    with pytest.raises(elmo_tf.InputError, match="'concat' gives all"):
        Elmo.from_preset(STANDARD, layers="all")


def test_thawing_restores_what_was_trainable():
    elmo = Elmo.from_preset(STANDARD)
    model = regressor(elmo)
    elmo.trainable_bilm = True
    assert len(elmo.trainable_weights) == len(elmo.weights) - 4  # All but the start states.
    elmo.bilm.token_encoder.trainable = False
    assert len(Elmo.from_config(elmo.get_config()).trainable_weights) == 2 + 16  # Mix and LSTMs.
    elmo.mixes[0].gamma.trainable = False
    flags = [weight.trainable for weight in elmo.weights]
    for switch in (elmo, model):
        switch.trainable = False
        assert elmo.trainable_bilm and not any(weight.trainable for weight in elmo.weights)
        switch.trainable = True
        assert [weight.trainable for weight in elmo.weights] == flags

    model.trainable = False
    elmo.trainable_bilm = False
    assert not (elmo.trainable_bilm or model.trainable_weights)
    model.trainable = True
    assert [weight.name for weight in elmo.trainable_weights] == ["scalars"]


def test_a_clone_cannot_be_run_or_stored_until_it_has_weights(tmp_path):
    original = elmo_tf.Elmo(keras_habits.bilm())
    clone = Elmo.from_config(original.get_config())
    for use in (elmo_tf.load, lambda layer: layer.save_to_preset(tmp_path)):
        with pytest.raises(elmo_tf.ModelError, match="set_weights"):
            use(clone)
    traced = tf.function(clone)
    with pytest.raises(tf.errors.InvalidArgumentError, match="set_weights"):
        traced(TEXT)
    clone.set_weights(original.get_weights())
    assert_close(traced(TEXT), original(TEXT))


def test_time_distributed_over_documents(layer):
    documents = tf.constant([[["a", "b"], ["U.S.", ""]], [["c d", "e"], ["", ""]]])
    expected = tf.stack([layer(sentences) for sentences in documents])
    inputs = keras.Input((None, None), dtype="string")
    model = keras.Model(inputs, keras.layers.TimeDistributed(Elmo.from_preset(STANDARD))(inputs))
    assert model.output_shape == (None, None, None, 16)
    traced = tf.function(model, input_signature=[tf.TensorSpec([None] * 3, tf.string)])
    assert_close(traced(documents), expected)
    assert_close(model(documents[:1, 1:, :1]), expected[:1, 1:, :1])

    pooled = keras.Sequential([Elmo.from_preset(STANDARD), keras.layers.GlobalAveragePooling1D()])
    assert_close(keras.layers.TimeDistributed(pooled)(documents[:1])[0, 1], expected[0, 1, 0])


class Mixed(keras.Model):
    """Its input has strings and floats, and its own code reads the strings."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.elmo, self.dense = Elmo.from_preset(STANDARD), keras.layers.Dense(1)

    def call(self, inputs):
        if isinstance(inputs, dict):
            return self.dense(self.elmo(inputs["text"]) * tf.sqrt(inputs["scale"]))
        return self.dense(self.elmo(inputs)) * tf.cast(inputs != "", tf.float32)[..., None]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_subclass_reloads_whatever_else_it_does(tmp_path, standard):
    for inputs in ({"text": TEXT, "scale": tf.ones([4, 1, 1])}, tf.constant([["a", "b"]])):
        model = Mixed()
        expected = model(inputs)
        model.save(tmp_path / "model.keras")
        loaded = keras.saving.load_model(tmp_path / "model.keras", {"Mixed": Mixed})
        assert_close(loaded(inputs), expected, 0)
    for one in (model, loaded):  # It was built on tokens, so a batch one token wide is not split.
        assert one(tf.constant([["New York"]])).shape == (1, 1, 1)


def test_floats_for_text_are_refused(tmp_path):
    model = keras_habits.Subclassed("CharacterIds")
    model(tf.constant([["a"]]))
    with pytest.raises(elmo_tf.InputError, match=r"input_signature that has tf\.string"):
        model.export(tmp_path, input_signature=[tf.TensorSpec([None, 1])])
    with pytest.raises(tf.errors.InvalidArgumentError, match="takes strings"):
        model.predict(np.ones((1, 1), "float32"), verbose=0)
    with pytest.raises(elmo_tf.InputError, match="dtype='string'"):
        Elmo.from_preset(STANDARD)(keras.Input(()))


def test_a_sequential_is_built_by_fit_on_sentences_or_on_ids():
    model = keras.Sequential([keras_habits.elmo(), keras.layers.GlobalMaxPooling1D()])
    model.compile("sgd", "mse")
    model.fit(TEXT[:2], LABELS[:2, None], verbose=0)
    assert model.inputs[0].dtype == "string"
    elmo, ids = Elmo.from_preset(STANDARD), CharacterIds()(tf.constant([["a", "b"]]))
    assert_close(keras.Sequential([elmo])(ids), elmo(TEXT[:1]))


def test_a_preset_holds_the_bilm_and_one_mix(tmp_path):
    layer = Elmo.from_preset(STANDARD, num_outputs=2, layer_norm=True, tokenizer="characters")
    layer.mixes[1].set_weights([np.log([0.2, 0.3, 0.5]), np.array(2.0)])
    layer.bilm.token_encoder.embeddings.assign(layer.bilm.token_encoder.embeddings * 2)
    with pytest.raises(elmo_tf.InputError, match="mix=, from 0 to 1"):
        layer.save_to_preset(tmp_path)
    layer.save_to_preset(tmp_path, mix=1)
    assert_close(Elmo.from_preset(tmp_path)(TEXT), layer(TEXT)[1], 0)
    assert "0.200, 0.300, 0.500, times 2, after layer norm" in (tmp_path / "README.md").read_text()
    with pytest.raises(elmo_tf.InputError, match="not an empty folder"):
        layer.save_to_preset(tmp_path, mix=0)
    with pytest.raises(elmo_tf.InputError, match="layer_norm='batch'"):
        Elmo.from_preset(STANDARD, layer_norm="batch").save_to_preset(tmp_path / "batch")
