"""If a test named `still` fails, Keras has been mended: delete that workaround."""

import keras
import pytest
import tensorflow as tf

import elmo_tf
from tests.support import STANDARD


def test_keras_still_averages_distributed_strings(mirrored, monkeypatch):
    monkeypatch.delitem(vars(mirrored), "reduce", raising=False)
    with mirrored.scope():
        layers = keras.layers.Hashing(4), keras.layers.Embedding(4, 1)
        model = keras.Sequential([keras.Input((), dtype="string"), *layers])
        model.compile("sgd", "mse")
    with pytest.raises((TypeError, tf.errors.OpError), match="string"):
        model.fit(tf.data.Dataset.from_tensors((["a", "b"], [0.0, 1.0])), verbose=0)


def test_a_users_own_reductions_are_left_alone(mirrored):
    with mirrored.scope():
        elmo_tf.Elmo.from_preset(STANDARD)
    batch = mirrored.experimental_distribute_values_from_function(
        lambda context: (tf.constant(1.0 + context.replica_id_in_sync_group), tf.constant("a"))
    )
    assert mirrored.reduce("SUM", batch[0], axis=None) == 3
    with pytest.raises((TypeError, tf.errors.OpError), match="string"):
        mirrored.reduce("SUM", batch, axis=None)


def test_keras_still_cannot_load_two_layers_on_one_bilm(monkeypatch, tmp_path):
    monkeypatch.setattr(elmo_tf.elmo, "claim_bilm", lambda *_: None)
    first, text = elmo_tf.Elmo.from_preset(STANDARD), keras.Input((), dtype="string")
    keras.Model(text, [first(text), elmo_tf.Elmo(first.bilm)(text)]).save(tmp_path / "two.keras")
    with pytest.raises(ValueError, match="could not be loaded"):
        keras.saving.load_model(tmp_path / "two.keras")


def test_keras_still_gives_a_sequential_the_input_of_its_first_layers_compute_dtype():
    model = keras.Sequential([keras.layers.Identity(dtype="bfloat16")])
    model(tf.constant([257]))
    assert model.inputs[0].dtype == "bfloat16"


class OnStrings(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(1)

    def call(self, tokens):
        return self.dense(tf.cast(tokens != "", tf.float32))


def test_keras_still_loads_and_exports_a_subclass_on_floats(tmp_path):
    elmo_tf.layers.Highway()  # The workarounds are in place, and leave this model alone.
    model = OnStrings()
    model(tf.constant([["a"]]))
    model.save(tmp_path / "model.keras")
    with pytest.warns(UserWarning, match="cannot be built automatically"):
        keras.saving.load_model(tmp_path / "model.keras", {"OnStrings": OnStrings})
    with pytest.raises(TypeError, match="float32"):
        model.export(tmp_path / "export")


def test_keras_still_traces_a_time_distributed_layer_at_each_step():
    elmo_tf.layers.Highway()
    shapes = []
    inner = keras.layers.Lambda(lambda x: shapes.append(x.shape) or x, output_shape=(1,))
    keras.layers.TimeDistributed(inner)(tf.ones([2, 3, 1]))
    assert shapes == [(2, 1)] * 3
