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
