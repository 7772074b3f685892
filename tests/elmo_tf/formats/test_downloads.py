import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf import presets
from elmo_tf.formats.handles import open_model
from tests.support import STANDARD, assert_close, read_arrays

NAME = "2x1024_128_2048cnn_1xhighway"
WEIGHTS_PATH = f"/{NAME}/elmo_{NAME}_weights.hdf5"
WEIGHTS = (STANDARD / "weights.hdf5").read_bytes()


def assert_is_standard(model):
    assert_close(
        model.arrays["char_embed"], read_arrays(STANDARD / "weights.hdf5")["char_embed"], 0
    )


@pytest.fixture
def allenai(web, monkeypatch):
    monkeypatch.setattr(presets, "ALLENAI_URL", web.url)
    (web.folder / NAME).mkdir()
    for name in ("options.json", "weights.hdf5"):
        shutil.copy(STANDARD / name, web.folder / NAME / f"elmo_{NAME}_{name}")
    return web


def test_a_preset_is_downloaded_once_with_a_progress_bar(allenai, capsys):
    with ThreadPoolExecutor(3) as pool:
        for model in pool.map(open_model, ["small", "Small", "small"]):
            assert_is_standard(model)
    assert list(allenai.requests.values()) == [1, 1]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((403, {}, b"no"), "403.*fetch it yourself"),
        ((200, {}, b"<html>Sign in</html>"), "web page.*Fetch it again"),
        ((200, {}, WEIGHTS[:9999]), "cut short"),
        ((200, {"Content-Length": len(WEIGHTS)}, WEIGHTS[:9999]), "connection failed"),
    ],
    ids=["403", "html", "short file", "broken connection"],
)
def test_nothing_bad_stays_cached(allenai, answer, message):
    allenai.answers[WEIGHTS_PATH] = answer
    with pytest.raises(elmo_tf.ModelError, match=f"{allenai.url}{WEIGHTS_PATH}.*{message}"):
        open_model("small")
    allenai.answers.clear()
    assert_is_standard(open_model("small"))


def test_urls_of_a_zip_a_folder_and_two_files(web, scoring_model):
    shutil.make_archive(web.folder / "225", "zip", shutil.copytree(STANDARD, web.folder / "plain"))
    shutil.copytree(scoring_model, web.folder / "scoring")
    assert_is_standard(open_model(f"{web.url}/225.zip"))
    assert_is_standard(open_model(f"{web.url}/plain/"))
    assert_is_standard(
        open_model(None, f"{web.url}/plain/options.json", f"{web.url}/plain/weights.hdf5")
    )
    assert len(open_model(f"{web.url}/scoring").vocabulary) == 8
    with pytest.raises(elmo_tf.ModelError, match=r"missing.*404"):
        open_model(f"{web.url}/missing")


def test_a_folder_on_another_file_system():
    """`gs://` goes through the same calls of `tf.io.gfile` as this in-memory one."""
    tf.io.gfile.makedirs("ram://bucket/model")
    for name in ("options.json", "weights.hdf5"):
        tf.io.gfile.copy(str(STANDARD / name), f"ram://bucket/model/{name}")
    assert_is_standard(open_model("ram://bucket/model"))
    with pytest.raises(elmo_tf.ModelError, match="Cannot download ram://bucket/none"):
        open_model("ram://bucket/none")


@pytest.mark.skipif(not os.environ.get("ELMO_TF_NETWORK_TESTS"), reason="set ELMO_TF_NETWORK_TESTS")
def test_values_that_users_of_allenais_models_have_published():
    (layers,) = elmo_tf.load("small").embed(["The bank is located at the bank of Thames ."], "all")
    unit = layers / np.linalg.norm(layers, axis=-1, keepdims=True)
    assert_close(1 - (unit[1:, 1] * unit[1:, 6]).sum(-1), [0.30207, 0.42234], 1e-4)
    (top,) = elmo_tf.load("original").embed(["I ate a carrot for breakfast"], "top")
    assert_close(top[0, :3], [-3.26343, -0.94478, -0.31987], 1e-4)
