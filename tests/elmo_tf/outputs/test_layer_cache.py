import shutil

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import elmo_tf
from tests.support import DATA, STANDARD, assert_close

SENTENCES = ["a b c", "", "d", "e f"]


def test_it_is_computed_again_only_when_the_text_or_the_model_changes(tmp_path):
    elmo, path = elmo_tf.load(STANDARD), tmp_path / "layers.hdf5"

    def is_rewritten(sentences):
        before = path.stat().st_ino if path.exists() else None
        assert_close(list(elmo.cache(iter(sentences), path)), elmo.embed(sentences, "all"), 0)
        return path.stat().st_ino != before

    assert [is_rewritten(s) for s in ([], SENTENCES, SENTENCES, ["a b", "c", "d", "e f"])] == [
        1,
        1,
        0,
        1,
    ]
    elmo.prime(["x"])
    assert is_rewritten(["a b", "c", "d", "e f"])


@pytest.mark.parametrize(
    "parts", [["vectors"], ["row_splits"], ["checksums"], ["vectors", "checksums"]]
)
def test_a_cache_that_was_zeroed_is_computed_again(standard, tmp_path, parts):
    path = tmp_path / "layers.hdf5"
    standard.cache(SENTENCES, path)
    with h5py.File(path, "r", locking=False) as file:
        spans = [(file[part].id.get_offset(), file[part].nbytes) for part in parts]
    with path.open("r+b") as file:
        for start, size in spans:
            file.seek(start + size // 2)
            file.write(bytes(size // 2))
    with pytest.warns(elmo_tf.ElmoWarning, match="is damaged"):
        cached = standard.cache(SENTENCES, path)
    assert_close(list(cached), standard.embed(SENTENCES, "all"), 0)


def test_another_file_is_left_alone(standard, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(elmo_tf.InputError, match="not a cache"):
        standard.cache(SENTENCES, tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_shuffling_keeps_labels_with_their_sentences(standard, tmp_path):
    cached = standard.cache(SENTENCES, tmp_path / "layers.hdf5")
    for layers, tags in cached.dataset([[1, 1, 1], [], [3], [4, 4]], batch_size=3, shuffle=True):
        np.testing.assert_array_equal(np.any(layers[2], axis=-1), tags > 0)
    assert_close(next(iter(cached.dataset(np.eye(4))))[1], np.eye(4), 0)
    with pytest.raises(elmo_tf.InputError, match="1 labels for 4"):
        cached.dataset([0])
    with pytest.raises(elmo_tf.InputError, match="Sentence 2 has 1 tokens"):
        cached.dataset([[1, 1, 1], [], [3, 3], [4, 4]])
    one_hot = [np.eye(5)[:length] for length in (3, 0, 1, 2)]
    assert next(iter(cached.dataset(one_hot)))[1].shape == (4, 3, 5)


def test_a_mix_learns_from_the_cache_what_it_learns_from_text(standard, tmp_path):
    sentences, labels = ["a b c", "d", "e f"], [1.0, 0.0, 1.0]
    elmo, mix = elmo_tf.Elmo.from_preset(STANDARD), elmo_tf.layers.ScalarMix()
    text, layers = keras.Input((), dtype="string"), tuple(keras.Input((None, 16)) for _ in range(3))
    cached = standard.cache(sentences, tmp_path / "layers.hdf5")
    for inputs, vectors, data in [
        (text, elmo(text), tf.data.Dataset.from_tensor_slices((sentences, labels)).batch(32)),
        (layers, mix([keras.layers.Masking()(layer) for layer in layers]), cached.dataset(labels)),
    ]:
        pooled = keras.layers.GlobalAveragePooling1D()(vectors)
        model = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="ones")(pooled))
        model.compile("sgd", "mse")
        model.fit(data, epochs=3, verbose=0)
    assert mix.get_weights()[0].any()
    assert_close(mix.get_weights(), elmo.mixes[0].get_weights())
    assert model.predict(cached.dataset(), verbose=0).shape == (3, 1)


def test_zeroed_vectors_are_seen_in_version_1_too(standard, tmp_path):
    path = shutil.copy(DATA / "released" / "layer-cache-1.hdf5", tmp_path)
    with h5py.File(path, "r+") as file:
        file["vectors"][:] = 0
    with pytest.warns(elmo_tf.ElmoWarning, match="is damaged"):
        assert_close(standard.cache(["Yes"], path)[0], standard.embed(["Yes"], "all")[0])
