"""Takes every public layer through Keras's own habits. keras_habits.py has the models."""

import contextlib
import json
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf

import elmo_tasks
import elmo_tf
from elmo_tf.compat import hub
from tests.keras_habits import (
    CASES,
    OTHER_ROWS,
    ROWS,
    STYLES,
    TAGS,
    before,
    layer_in,
    loss_of,
    model_of,
    spec_of,
    steps_of,
    through,
    tokens,
)
from tests.support import assert_close, run_python

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]
every_layer = pytest.mark.parametrize("name", CASES)


def test_every_public_layer_has_a_case():
    modules = elmo_tf, elmo_tf.layers, hub, elmo_tasks
    public = [getattr(module, name) for module in modules for name in module.__all__]
    classes = (one for one in public if isinstance(one, type))
    assert {one.__name__ for one in classes if issubclass(one, keras.layers.Layer)} == set(CASES)


@every_layer
def test_another_backend_is_refused(name, monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(elmo_tf.ModelError, match=r"not jax\. .* KERAS_BACKEND=tensorflow"):
        CASES[name].make()


def trained(name, style, start, **options):
    """After one step of `fit` from the weights `start`."""
    model, inputs = model_of(name, style), CASES[name].inputs(ROWS)
    model(inputs)
    model.set_weights(start)
    model.compile(keras.optimizers.SGD(0.5), loss_of(name), **options)
    model.fit(tf.data.Dataset.from_tensors((inputs, TAGS)), shuffle=False, verbose=0)
    return model


@every_layer
def test_a_tape_and_fit_in_each_style_and_on_two_devices_train_alike(name, mirrored):
    model, inputs = model_of(name, "functional"), CASES[name].inputs
    start = model.get_weights()
    with tf.GradientTape() as tape:
        loss = loss_of(name)(TAGS, model(inputs(ROWS), training=True)) + sum(model.losses)
    gradients = tape.gradient(loss, model.trainable_weights)
    assert all(np.any(tf.convert_to_tensor(gradient)) for gradient in gradients)
    keras.optimizers.SGD(0.5).apply(gradients, model.trainable_weights)

    expected = model(inputs(OTHER_ROWS))
    assert tf.TensorShape(model.output.shape).is_compatible_with(expected.shape)
    for style in STYLES:
        other = trained(name, style, start, run_eagerly=True)
        assert_close(other.get_weights(), model.get_weights())
        assert_close(other.predict(inputs(OTHER_ROWS), verbose=0), expected)
    with mirrored.scope():
        other = trained(name, "sequential", start)
    assert_close(other.get_weights(), model.get_weights())


@every_layer
def test_padding_changes_nothing_and_masks_go_on(name):
    case = CASES[name]
    steps = [*before(name), case.make()]
    padded = keras.tree.flatten(through(steps, case.inputs(OTHER_ROWS)))[0]
    alone = keras.tree.flatten(through(steps, case.inputs(OTHER_ROWS[1:])))[0]
    assert_close(padded[1:, :2], alone)
    if case.has_mask:
        np.testing.assert_array_equal(padded._keras_mask, tokens(OTHER_ROWS) != "")


@every_layer
def test_a_config_and_a_clone_hold_all_but_the_weights(name):
    model, inputs = model_of(name, "functional"), CASES[name].inputs(ROWS)
    layer = layer_in(model, name)
    config = json.loads(json.dumps(keras.layers.serialize(layer)))
    assert _settings(keras.layers.deserialize(config)) == _settings(layer)

    clone = keras.models.clone_model(model)
    refusal = pytest.raises(elmo_tf.ModelError, match="set_weights")
    with refusal if name in ("Elmo", "BiLM", "KerasLayer") else contextlib.nullcontext():
        clone(inputs)
    clone.set_weights(model.get_weights())
    assert_close(clone(inputs), model(inputs), 0)


def _settings(layer):
    """Its config, without what only tells how the layers in it were built."""
    unwanted = "build_config", "shared_object_id"
    return json.loads(
        json.dumps(layer.get_config()),
        object_hook=lambda values: {key: values[key] for key in values if key not in unwanted},
    )


@every_layer
def test_freezing_and_thawing(name):
    thawed, frozen = (keras.Sequential(steps_of(name, trainable=flag)) for flag in (True, False))
    for model in thawed, frozen:
        model(CASES[name].inputs(ROWS))
    expected = [weight.trainable for weight in thawed.weights]
    layer_in(thawed, name).trainable = False
    for model in thawed, frozen:
        layer = layer_in(model, name)
        assert not any(weight.trainable for weight in layer.weights)
        layer.trainable = True
        assert [weight.trainable for weight in model.weights] == expected
        assert all(weight.value.trainable for weight in model.trainable_weights)


@every_layer
@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision(name, policy):
    inputs, exact = CASES[name].inputs(ROWS), model_of(name, "sequential")
    keras.config.set_dtype_policy(policy)
    try:
        mixed = model_of(name, "sequential")
        mixed(inputs)
    finally:
        keras.config.set_dtype_policy("float32")
    exact(inputs)
    mixed.set_weights(exact.get_weights())
    own, expected = (
        keras.tree.flatten(through([*before(name), layer_in(model, name)], inputs))[0]
        for model in (mixed, exact)
    )
    fixed = {"CharacterIds": "int32", "KerasLayer": "float32", "CRF": "float32"}
    assert own.dtype == fixed.get(name, policy.removeprefix("mixed_"))
    with tf.GradientTape() as tape:
        loss = loss_of(name)(TAGS, mixed(inputs))
    assert_close(loss, loss_of(name)(TAGS, exact(inputs)), 0.05)
    if name != "CRF":  # Rounding may tip its choice between two tags.
        assert_close(tf.cast(own, tf.float32), expected, 0.05)
    for gradient in tape.gradient(loss, mixed.trainable_weights):
        assert np.isfinite(tf.convert_to_tensor(gradient)).all()


def test_what_is_saved_pickled_or_exported_opens_in_a_fresh_process(tmp_path):
    random = np.random.default_rng(0)
    for name, case in CASES.items():
        models = {style: model_of(name, style) for style in STYLES}
        for style, model in models.items():
            model(case.inputs(ROWS))
            model.set_weights([random.normal(0, 0.5, weight.shape) for weight in model.weights])
            model.save(tmp_path / f"{name}-{style}.keras")
            np.save(tmp_path / f"{name}-{style}.npy", model(case.inputs(OTHER_ROWS)))
        models["functional"].save_weights(tmp_path / f"{name}.weights.h5")
        (tmp_path / f"{name}.pickle").write_bytes(pickle.dumps(models["functional"]))
        signature = None if spec_of(name).dtype == tf.string else [spec_of(name)]
        models["subclassed"].export(tmp_path / name, input_signature=signature, verbose=False)
    script = """
import sys, warnings, tests.keras_habits
warnings.simplefilter("error", UserWarning)
tests.keras_habits.check_stored(sys.argv[1])
"""
    run_python(script, tmp_path)
