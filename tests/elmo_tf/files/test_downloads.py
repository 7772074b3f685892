import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import numpy as np
import pytest
import tensorflow as tf

import elmo_tf
from elmo_tf import presets
from elmo_tf.files import downloads
from elmo_tf.loaders.handles import open_model
from elmo_tf.spec.arrays import MIX
from tests.hub_modules import ARCHIVE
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


class Flaky:
    """Serves ranges of `content`. Each answer has the next fault: a status, or bytes to stop at."""

    def __init__(self, faults, etag="one", ranges=True):
        self.faults, self.etag, self.ranges = iter(faults), etag, ranges
        self.content, self.starts = WEIGHTS, []

    def __call__(self, request):
        self.starts.append(int(request.get("Range", "bytes=0-")[6:-1]))
        start, size = self.starts[-1] * self.ranges, len(self.content)
        fault = next(self.faults, size)
        if fault < 600 or start >= size:
            return (fault if fault < 600 else 416), {}, b""
        headers = {"Content-Length": size - start} | ({"ETag": self.etag} if self.etag else {})
        if start:
            headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
        return 206 if start else 200, headers, self.content[start : start + fault]


def fetched(web, server):
    web.answers["/file"] = server
    with downloads.cached(f"{web.url}/file", downloads.download) as path:
        return path.read_bytes()


@pytest.mark.parametrize(
    ("server", "starts"),
    [
        (Flaky([503, 429, 500, 502]), [0] * 5),
        (Flaky([8192, 503, 503, 503, 8192, 503, 503]), [0, *[8192] * 4, *[16384] * 3]),
        (Flaky([8192], etag=None), [0, 8192]),
        (Flaky([8192], ranges=False), [0, 8192]),
    ],
    ids=["busy", "broken twice", "undated", "no ranges"],
)
def test_a_download_is_retried_and_resumed(web, cache, server, starts):
    assert fetched(web, server) == WEIGHTS
    assert server.starts == starts
    assert not list(cache.glob("*.unfinished*"))


@pytest.mark.parametrize(
    ("etags", "content", "starts"),
    [
        (["one", "one"], WEIGHTS, [8192]),
        (["one", "two"], WEIGHTS[::-1], [8192, 0]),
        (["one", "two"], WEIGHTS[:999], [8192, 0]),
        ([None, None], WEIGHTS[::-1], [0]),
    ],
    ids=["same", "changed", "shorter", "undated"],
)
def test_a_later_run_resumes_only_the_same_file(web, etags, content, starts):
    with pytest.raises(elmo_tf.ModelError, match="503"):
        fetched(web, Flaky([8192, *[503] * 4], etags[0]))
    server = Flaky([], etags[1])
    server.content = content
    assert fetched(web, server) == content
    assert server.starts == starts


def test_a_refusal_is_not_retried_and_leaves_nothing(web, cache):
    with pytest.raises(elmo_tf.ModelError, match="404"):
        fetched(web, server := Flaky([404]))
    assert server.starts == [0]
    assert not list(cache.iterdir())


def test_a_full_cache_is_read_on_a_disk_that_cannot_be_written(allenai, monkeypatch):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    open_model("small")
    shutil.copy(ARCHIVE, allenai.folder)
    open_model(f"{allenai.url}/{ARCHIVE.name}", shapes_only=True)  # Its proof is still to come.
    allenai.requests.clear()
    for owner, name in [(filelock.FileLock, "acquire"), (Path, "mkdir"), (Path, "touch")]:
        monkeypatch.setattr(owner, name, read_only)  # Permissions would not stop root.
    assert_is_standard(open_model("small"))
    assert open_model(f"{allenai.url}/{ARCHIVE.name}").has(MIX)
    with pytest.raises(elmo_tf.ModelError, match=r"Read-only.*Set ELMO_TF_CACHE"):
        open_model("medium")
    assert not allenai.requests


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
