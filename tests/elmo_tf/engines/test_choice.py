import pickle
import shutil
import tempfile
import warnings

import numpy as np
import pytest

import elmo_tf
from elmo_tf.engines import choice as precision
from elmo_tf.engines.onnx.sessions import product_session
from elmo_tf.scoring import total_score
from tests.support import ROOT, STANDARD, assert_close, read_arrays


@pytest.mark.parametrize("mode", ["bfloat16", "int8"])
def test_the_bundled_model_hardly_changes(mode):
    text = [line for line in (ROOT / "LICENSE").read_text().splitlines() if line.strip()]
    exact, reduced = (elmo_tf.load(None, name, "words") for name in ("float32", mode))
    expected, actual = (
        np.concatenate(elmo.embed(text, "all"), axis=1) for elmo in (exact, reduced)
    )
    assert actual.dtype == np.float32
    assert np.abs(actual - expected).max() > 1e-3
    norms = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    assert ((actual * expected).sum(-1) / norms).min() >= {"bfloat16": 0.99, "int8": 0.998}[mode]
    perplexities = [total_score(elmo.score(text)).perplexity for elmo in (exact, reduced)]
    assert perplexities[1] == pytest.approx(perplexities[0], rel=0.01)


@pytest.mark.parametrize("mode", ["bfloat16", "int8"])
def test_save_writes_the_exact_weights(mode, tmp_path):
    elmo = elmo_tf.load(STANDARD, precision=mode)
    assert elmo.embed([""])[0].shape == (0, 16)
    elmo.save(tmp_path)
    saved = read_arrays(tmp_path / "weights.hdf5")
    for name, array in read_arrays(STANDARD / "weights.hdf5").items():
        assert_close(saved[name], array, 0)


@pytest.mark.parametrize("has_room", [True, False])
def test_int8_keeps_the_exact_weights_on_disk_whatever_becomes_of_their_files(
    has_room, tmp_path, monkeypatch
):
    folder = shutil.copytree(STANDARD, tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path if has_room else tmp_path / "none"))
        elmo = elmo_tf.load(folder, "int8")
    assert ("char_embed" in elmo._model.arrays) != has_room
    (folder / "weights.hdf5").write_bytes(b"")
    shutil.rmtree(folder)
    assert not list(tmp_path.iterdir())
    twin = pickle.loads(pickle.dumps(elmo))
    assert_close(twin.embed(["a b"]), elmo.embed(["a b"]), 0)
    for name, array in read_arrays(STANDARD / "weights.hdf5").items():
        assert_close(twin._stored().arrays[name], array, 0)


def test_an_int8_row_depends_on_no_other():
    random = np.random.default_rng(0)
    inputs, kernel = (
        random.normal(size=(600, 33)).astype("f"),
        random.normal(size=(33, 7)).astype("f"),
    )
    inputs[1:] *= 100
    kernel[:, 0] = 0
    session = product_session(kernel, "int8")

    def product(rows):
        return session.run(None, {"inputs": rows})[0]

    assert_close(product(inputs), inputs @ kernel, 0.01 * np.abs(inputs @ kernel).max())
    assert_close(product(inputs[:1]), product(inputs)[:1], 1e-5)
    assert product(inputs[:0]).shape == (0, 7)


@pytest.mark.parametrize(
    "flags, driver, gpus, expected",
    [
        ("", False, None, "onnx, as it is the faster on a CPU, and there is no GPU"),
        ("", True, [], "onnx, as it is the faster on a CPU, and TensorFlow finds no GPU"),
        ("", True, ["GPU:0"], "tensorflow, as there is a GPU"),
        ("--precision int8", True, ["GPU:0"], "onnx, as only it has int8"),
        ("--precision bfloat16", False, None, "tensorflow, as only it has bfloat16"),
        ("--engine tensorflow", False, None, "tensorflow, as it was asked for"),
    ],
)
def test_info_says_what_auto_chooses_and_why(flags, driver, gpus, expected, cli, monkeypatch):
    monkeypatch.setattr(precision, "_may_have_a_gpu", lambda: driver)
    monkeypatch.setattr(precision, "_visible_gpus", lambda: gpus)
    assert f" {expected}\n" in cli("info", "--model", STANDARD, *flags.split()).out


@pytest.mark.parametrize("visible, expected", [("0", True), ("", False), ("-1", False)])
def test_hidden_gpus_do_not_count(visible, expected, monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", lambda name: name)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert precision._may_have_a_gpu() == expected


def test_a_pickle_chooses_anew_where_it_is_opened(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(precision, "_may_have_a_gpu", lambda: True)
        patch.setattr(precision, "_visible_gpus", lambda: ["GPU:0"])
        elmo = elmo_tf.load(STANDARD)
    twin = pickle.loads(pickle.dumps(elmo))
    assert twin.mark()["elmo_model_digest"] == elmo.mark()["elmo_model_digest"]
    assert [type(one._start()).__name__ for one in (elmo, twin)] == [
        "TensorFlowEngine",
        "OnnxEngine",
    ]


def test_only_a_slower_mode_warns(monkeypatch):
    seconds = {"float32": 2, "bfloat16": 3, "int8": 1}
    monkeypatch.setattr(precision, "_product_seconds", lambda _, name: seconds[name])
    with pytest.warns(elmo_tf.ElmoWarning, match="bfloat16 slower"):
        elmo_tf.load(STANDARD, "bfloat16")
    with warnings.catch_warnings(action="error", category=elmo_tf.ElmoWarning):
        elmo_tf.load(STANDARD, "int8")
