"""ELMoForManyLangs' models, against what that package recorded. See the data's README."""

import dataclasses
import pickle

import hypothesis
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies

import elmo_serving
import elmo_tasks
import elmo_tf
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.keras_weights import build_bilm
from elmo_tf.outputs.model_folder import write_model_folder
from tests.serving.test_export import run_in_cpp
from tests.support import DATA, ROOT, assert_close, recorded

FOLDERS = sorted(path.parent for path in DATA.glob("manylangs/*/model"))
BOTH = DATA / "manylangs" / "words-and-characters"
SENTENCES, LAYERS = recorded(BOTH)
every_model = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


@pytest.fixture(scope="module")
def elmo():
    return elmo_tf.load(BOTH / "model")


@pytest.fixture(scope="module")
def encoder():
    return build_bilm(open_model(BOTH / "model")).token_encoder


def padded(sentences):
    return tf.ragged.constant(sentences).to_tensor()


@every_model
def test_it_gives_the_recorded_vectors_and_so_does_its_copy(folder, cli, tmp_path):
    sentences, layers = recorded(folder)
    assert_close(
        elmo_tf.load(folder / "model", engine="tensorflow").embed(sentences, "all"), layers
    )
    cli("convert", folder / "model", tmp_path / "copy")
    assert_close(elmo_tf.load(tmp_path / "copy", engine="onnx").embed(sentences, "all"), layers)


@every_model
def test_the_plain_path_gives_them_too(folder):
    sentences, layers = recorded(folder)
    reading = build_bilm(open_model(folder / "model")).run_plainly(tf.ragged.constant(sentences))
    assert_close(np.stack(reading.layers), np.concatenate(layers, axis=1))


WORDS = strategies.sampled_from(["<S>", "</S>", "<bos>", "<eos>", "<pad>", "的", "", "<S>x"])


@hypothesis.settings(max_examples=30)
@hypothesis.given(strategies.lists(WORDS | strategies.text(max_size=60), max_size=6))
@hypothesis.example(["的" * 48, "的" * 49, "a\0b", "🙂", "\u3000"])
def test_ids_are_the_same_without_tensorflow(encoder, words):
    assert_close(encoder.ids(tf.constant(words, tf.string)), encoder.dictionaries.ids(words, 50), 0)


def test_bilm_tfs_markers_are_ordinary_tokens():
    """Neither dictionary has these tokens or their characters, so only their lengths count."""
    folder = DATA / "manylangs" / "pytorch-2" / "model"
    sentences = [["a", "<S>", "</S>"], ["a", "XYZ", "WXYZ"]]
    assert_close(*elmo_tf.load(folder, engine="onnx").embed(sentences, "all"))
    assert_close(*elmo_tf.Elmo.from_preset(folder)(padded(sentences)))


def test_the_encoder_alone_takes_strings(encoder):
    assert_close(encoder(tf.constant([SENTENCES[0]]))[0], LAYERS[0][0, :, :16])
    assert encoder(keras.Input((None,), dtype="string")).shape == (None, None, 16)
    assert encoder(tf.constant([b"\xff\xfe"])).shape == (1, 16)


def test_the_keras_layer_trains_and_saves(tmp_path):
    tokens = keras.Input((None,), dtype="string")
    layer = elmo_tf.Elmo.from_preset(BOTH / "model", trainable_bilm=True, tokenizer="whitespace")
    keras.Model(tokens, layer(tokens)).save(tmp_path / "model.keras")
    assert layer.get_config()["format_version"] == 3
    model = keras.saving.load_model(tmp_path / "model.keras")
    with tf.GradientTape() as tape:
        vectors = model(padded(SENTENCES))
        loss = tf.reduce_sum(tf.sin(vectors))
    assert_close(
        [v[: len(s)] for v, s in zip(vectors.numpy(), SENTENCES, strict=True)],
        [a.mean(0) for a in LAYERS],
    )
    gradients = tape.gradient(loss, model.trainable_weights)
    assert all(np.any(tf.convert_to_tensor(gradient)) for gradient in gradients)
    copy, original = open_model(tmp_path / "model.keras"), open_model(BOTH / "model")
    assert (copy.architecture, copy.encoder_data) == (original.architecture, original.encoder_data)
    with pytest.raises(elmo_tf.InputError, match="Give it strings"):
        layer.bilm.run(tf.ragged.constant([[[1] * 50]], ragged_rank=1))


@pytest.mark.parametrize("folder", [BOTH, BOTH.with_name("characters-only")], ids=["words", "none"])
def test_the_export_runs_in_the_cpp_loader_and_loads_back(folder, tmp_path):
    sentences, expected = recorded(folder)
    export = elmo_serving.export(folder / "model", tmp_path)
    lengths = [len(tokens) for tokens in sentences]
    rows = [tokens + [""] * (max(lengths) - len(tokens)) for tokens in sentences]
    (reply,) = run_in_cpp(export, [("tokens", {"tokens": rows, "sequence_len": lengths})])
    for row, (length, layers) in enumerate(zip(lengths, expected, strict=True)):
        assert_close(reply["elmo"][row, :length], layers.mean(0))
        assert_close(reply["lstm_outputs2"][row, :length], layers[2])
    copy, original = open_model(export), open_model(folder / "model")
    assert (copy.architecture, copy.encoder_data) == (original.architecture, original.encoder_data)
    assert_close([copy.arrays[n] for n in original.arrays], list(original.arrays.values()), 0)
    (export / "assets.extra" / "dictionaries.json").unlink()
    with pytest.raises(elmo_tf.ModelError, match="missing or damaged"):
        open_model(export)


def test_it_saves_and_pickles(elmo, tmp_path):
    pickle.loads(pickle.dumps(elmo)).save(tmp_path / "copy")
    assert_close(elmo_tf.load(tmp_path / "copy").embed(SENTENCES, "all"), LAYERS)


def test_a_layer_cache_is_not_reused_with_other_dictionaries(elmo, tmp_path):
    elmo.save(tmp_path / "same")
    model = open_model(tmp_path / "same")
    reordered = dataclasses.replace(model.encoder_data, words=model.encoder_data.words[::-1])
    write_model_folder(dataclasses.replace(model, encoder_data=reordered), tmp_path / "other")
    assert_close(list(elmo.cache(SENTENCES, tmp_path / "cache.hdf5")), LAYERS)
    other = elmo_tf.load(tmp_path / "other").cache(SENTENCES, tmp_path / "cache.hdf5")
    assert np.abs(other[3] - LAYERS[3]).max() > 0.01


def test_a_task_trains_on_it_and_keeps_it(tmp_path):
    examples = [("他 是 老师", "人"), ("河 的 北 边", "地")] * 4
    settings = {"units": 16, "embedding_dim": 4, "epochs": 20, "learning_rate": 0.01, "dropout": 0}
    elmo_tasks.train(
        "classification",
        train=examples,
        dev=examples,
        output=tmp_path / "task",
        model=BOTH / "model",
        **settings,
    )
    records = elmo_tasks.load(tmp_path / "task").predict([text for text, _ in examples[:2]])
    assert [record["label"] for record in records] == ["人", "地"]


def test_training_it_as_a_language_model_is_refused(cli, tmp_path):
    flags = "--from", BOTH / "model", "--output", tmp_path / "run"
    assert "trainable_bilm=True" in cli.fails("train", ROOT / "examples" / "bank.txt", *flags)
