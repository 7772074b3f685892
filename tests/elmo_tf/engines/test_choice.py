import warnings

import numpy as np
import pytest

import elmo_tf
from elmo_tf.engines import choice as precision
from elmo_tf.engines.onnx.engine import product_session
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
    assert ((actual * expected).sum(-1) / norms).min() >= 0.99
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


def test_only_a_slower_mode_warns(monkeypatch):
    seconds = {"float32": 2, "bfloat16": 3, "int8": 1}
    monkeypatch.setattr(precision, "_product_seconds", lambda _, name: seconds[name])
    with pytest.warns(elmo_tf.ElmoWarning, match="bfloat16 slower"):
        elmo_tf.load(STANDARD, "bfloat16")
    with warnings.catch_warnings(action="error", category=elmo_tf.ElmoWarning):
        elmo_tf.load(STANDARD, "int8")
