"""Models on disk: whole ones in every layout, and broken ones."""

import codecs
import gzip
import json
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf.files import archives
from elmo_tf.loaders.handles import open_model
from elmo_tf.spec.options import parse_options
from tests import numpy_elmo
from tests.support import (
    REFERENCE,
    STANDARD,
    assert_close,
    needs_reference,
    read_arrays,
    read_json,
    write_model,
)

OPTIONS, WEIGHTS = read_json(STANDARD / "options.json"), read_arrays(STANDARD / "weights.hdf5")


def assert_holds(model, weights=WEIGHTS):
    assert model.arrays.keys() == weights.keys()
    assert_close([model.arrays[name] for name in weights], list(weights.values()), 0)


def changed(section, **values):
    return OPTIONS | {section: OPTIONS[section] | values}


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model", OPTIONS, WEIGHTS)


def test_allenais_file_names_with_a_bom(folder):
    options = (folder / "options.json").rename(folder / "elmo_2x1024_Options.JSON")
    weights = (folder / "weights.hdf5").rename(folder / "elmo_2x1024_weights.hdf5")
    options.write_bytes(codecs.BOM_UTF8 + options.read_bytes() + b"\r\n")
    assert_holds(open_model(folder))
    assert_holds(open_model(options=str(options), weights=weights))
    shutil.copy(weights, folder / "other_weights.hdf5")
    with pytest.raises(elmo_tf.ModelError, match="holds both"):
        open_model(folder)


@pytest.mark.parametrize("inner", ["", "225/"])
def test_nlpl_zip(tmp_path, inner):
    with zipfile.ZipFile(tmp_path / "225.zip", "w") as archive:
        archive.write(STANDARD / "weights.hdf5", f"{inner}model.hdf5")
        archive.write(STANDARD / "options.json", f"{inner}options.json")
        archive.writestr(f"{inner}vocab.txt", "never\n\nneeded\nneeded")
        archive.writestr("__MACOSX/._model.hdf5", "")
    assert_holds(open_model(tmp_path / "225.zip"))


def test_one_layer_names_are_read_and_the_usual_ones_written(tmp_path):
    options = OPTIONS | {"lstm": {"dim": 6, "projection_dim": 4}}
    weights = numpy_elmo.random_weights(options)
    dumped = {name.replace("MultiRNNCell/Cell0/", ""): array for name, array in weights.items()}
    elmo_tf.load(write_model(tmp_path / "one", options, dumped)).save(tmp_path / "saved")
    assert read_arrays(tmp_path / "saved" / "weights.hdf5").keys() >= weights.keys()
    saved = read_json(tmp_path / "saved" / "options.json")
    assert saved["char_cnn"]["n_characters"] == 262
    assert (saved["lstm"]["n_layers"], saved["lstm"]["use_skip_connections"]) == (1, False)


def test_a_moved_checkpoint_with_its_vocabulary_apart(tmp_path, scoring_model):
    weights = read_arrays(scoring_model / "weights.hdf5")
    renames = {
        "RNN/MultiRNNCell/Cell": "rnn/multi_rnn_cell/cell_",
        "LSTMCell/W_0": "lstm_cell/kernel",
        "LSTMCell/B": "lstm_cell/bias",
        "LSTMCell/W_P_0": "lstm_cell/projection/kernel",
    }
    names = list(weights)
    for old, new in renames.items():
        names = [name.replace(old, new) for name in names]
    for step, scale in [(9, 1), (10, 2)]:
        tf.raw_ops.SaveV2(
            prefix=str(tmp_path / f"model.ckpt-{step}"),
            tensor_names=[f"lm/{name}" for name in names],
            shape_and_slices=[""] * len(names),
            tensors=[array * scale for array in weights.values()],
        )
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "/gone/model.ckpt-9"\n')
    shutil.copy(STANDARD / "options.json", tmp_path)
    assert_holds(open_model(tmp_path, vocab=scoring_model / "vocab.txt"), weights)
    with pytest.raises(elmo_tf.ModelError, match="--vocab_file"):
        elmo_tf.load(tmp_path).score(["a"])
    (tmp_path / "short.txt").write_text("<S>\n</S>\n<UNK>")
    with pytest.raises(elmo_tf.ModelError, match="has 3 words, but the model's softmax has 8"):
        open_model(tmp_path, vocab=tmp_path / "short.txt")
    (tmp_path / "model.ckpt-9.data-00000-of-00001").write_bytes(b"cut")
    with pytest.raises(elmo_tf.ModelError, match="damaged"):
        open_model(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (changed("lstm", dim=32), r"W_0 of shape \[16, 128\].*\[16, 96\]"),
        (changed("lstm", n_layers=3), "Cell2.*lacks it"),
        (changed("lstm", n_layers=1), "Cell1.*no place"),
        (changed("char_cnn", n_highway=1), "CNN_high_1.*no place"),
        (changed("lstm", dim=10**9), r"lstm\.dim.*65536"),
        (changed("lstm", dim=65536, projection_dim=65536), "limit is 2,000,000,000"),
        (changed("lstm", cell_clip=-1), "cell_clip"),
        (changed("char_cnn", activation="gelu"), "'relu' or 'tanh', not 'gelu'"),
        (changed("char_cnn", max_characters_per_token=5), "width 7 is wider"),
        ({"lstm": OPTIONS["lstm"]}, "no char_cnn"),
        ({"encoder": {}, "token_embedder": {}}, "ELMoForManyLangs"),
        (OPTIONS | {"bidirectional": False}, "forward-only"),
        (OPTIONS | {"elmo_tf": {"format_version": 6}}, "Upgrade"),
        ([], "not a JSON file of options"),
    ],
)
def test_wrong_options(folder, options, message):
    (folder / "options.json").write_text(json.dumps(options))
    with pytest.raises(elmo_tf.ModelError, match=message):
        open_model(folder)


@needs_reference
def test_published_options():
    parameters = {
        path.stem: parse_options(read_json(path), path)[0].parameters
        for path in (REFERENCE / "options").glob("*.json")
        if "manylangs" not in path.name
    }
    assert round(parameters["allenai-original"] / 1e6, 1) == 93.6
    assert round(parameters["allenai-small"] / 1e6, 1) == 13.6


@pytest.mark.parametrize("damage", [lambda data: data[:-999], lambda _: b"<html>", lambda _: b""])
def test_damaged_weights(folder, damage):
    path = folder / "weights.hdf5"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(elmo_tf.ModelError, match=r"weights\.hdf5.*Fetch it again"):
        open_model(folder)


def test_weights_that_are_not_finite(folder):
    write_model(folder, OPTIONS, WEIGHTS | {"CNN/b_cnn_0": np.full(4, np.nan)})
    with pytest.raises(elmo_tf.ModelError, match=r"b_cnn_0.*not finite"):
        open_model(folder)


@pytest.mark.parametrize("kind", ["external link", "external storage", "virtual"])
def test_hdf5_cannot_reach_into_another_file(folder, tmp_path, kind):
    other, shape = str(shutil.copy(folder / "weights.hdf5", tmp_path)), (261, 4)
    with h5py.File(folder / "weights.hdf5", "a") as file:
        del file["char_embed"]
        if kind == "external link":
            file["char_embed"] = h5py.ExternalLink(other, "char_embed")
        elif kind == "external storage":
            file.create_dataset("char_embed", shape, "f4", external=[(other, 0, 261 * 16)])
        else:
            layout = h5py.VirtualLayout(shape, "f4")
            layout[:] = h5py.VirtualSource(other, "char_embed", shape)
            file.create_virtual_dataset("char_embed", layout)
    with pytest.raises(elmo_tf.ModelError, match="links are not followed"):
        open_model(folder)


@pytest.mark.parametrize("name", ["../out", "a/../../out", "..\\out", "{folder}/out"])
def test_an_archive_stays_in_its_folder(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr(name.format(folder=tmp_path), "text")
    with pytest.raises(elmo_tf.ModelError, match="outside"):
        archives.unpack(tmp_path / "model.zip", tmp_path / "inner", "it")
    assert not (tmp_path / "out").exists()


def test_an_archive_with_a_link_or_too_much_in_it(folder, tmp_path, monkeypatch):
    packed = [shutil.make_archive(tmp_path / "m", kind, folder) for kind in ("zip", "gztar")]
    (folder / "link").symlink_to(STANDARD / "options.json")
    with tarfile.open(tmp_path / "linked.tar", "w") as tar:
        tar.add(folder, ".")
    with pytest.raises(elmo_tf.ModelError, match="is a link"):
        open_model(tmp_path / "linked.tar")
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    for archive in packed:
        with pytest.raises(elmo_tf.ModelError, match="unpacks to over"):
            open_model(archive)


def test_a_changed_byte_in_a_tar_gz_is_noticed(folder, tmp_path):
    plain = Path(shutil.make_archive(tmp_path / "m", "tar", folder)).read_bytes()
    packed = bytearray(gzip.compress(plain, compresslevel=0))
    packed[packed.index(WEIGHTS["char_embed"][100].tobytes())] ^= 1
    (tmp_path / "m.tar.gz").write_bytes(packed)
    with pytest.raises(elmo_tf.ModelError, match="cut short or damaged"):
        open_model(tmp_path / "m.tar.gz")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["config.json", "encoder.pkl", "token_embedder.pkl"], "config.json of .* is not a JSON"),
        (["saved_model.pb"], "not one that `elmo-tf export` wrote"),
        (["readme.txt"], "holds no model"),
    ],
)
def test_other_things_are_recognised(tmp_path, files, message):
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        for name in files:
            archive.writestr(name, "")
    with pytest.raises(elmo_tf.ModelError, match=message):
        open_model(tmp_path / "other.zip")


def test_numbered_models_are_not_versions(tmp_path):
    for name in ("209", "225"):
        write_model(tmp_path / name, OPTIONS, WEIGHTS)
    with pytest.raises(elmo_tf.ModelError, match="such as 209, name that"):
        open_model(tmp_path)


def test_a_given_vocabulary_overrides_the_folders(scoring_model, tmp_path):
    (shutil.copytree(scoring_model, tmp_path / "model") / "vocab.txt").write_text("wrong")
    assert len(open_model(tmp_path / "model", vocab=scoring_model / "vocab.txt").vocabulary) == 8


def test_wrong_handles():
    for handle, message in [
        ("orignal", "presets compact, mini, small"),
        (STANDARD / "weights.hdf5", "both files"),
    ]:
        with pytest.raises(elmo_tf.ModelError, match=message):
            open_model(handle)


def test_save_keeps_everything_and_overwrites_nothing(scoring_model, tmp_path):
    elmo = elmo_tf.load(scoring_model, tokenizer="characters")
    elmo.save(tmp_path / "saved")
    with pytest.raises(elmo_tf.InputError, match="not an empty folder"):
        elmo.save(tmp_path / "saved")
    moved = elmo_tf.load((tmp_path / "saved").rename(tmp_path / "moved"))
    assert moved.score(["ab."]) == elmo.score([["a", "b", "."]])


def test_info_names_the_format_and_reads_no_weight_but_the_start_state(folder, cli):
    unreadable = {name: np.full_like(array, np.nan) for name, array in WEIGHTS.items()}
    write_model(folder, OPTIONS, unreadable)
    printed = cli("info", "--model", folder).out
    assert re.search("format: +HDF5.*start state: +zero", printed, re.DOTALL)
    start_state = {
        f"start_state/RNN_{direction}/{name}": np.ones((2, size))
        for direction in (0, 1)
        for name, size in [("cell", 24), ("output", 8)]
    }
    write_model(folder, OPTIONS, unreadable | start_state)
    assert cli("info", "--model", folder).out == printed.replace("zero", "primed")
