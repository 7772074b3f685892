"""The hubs' real clients, against local servers that answer as the hubs do."""

import hashlib
import http.server
import json
import re
import shutil
import sys
import tarfile
import types
import urllib.parse
from pathlib import Path

import keras
import pytest
import tensorflow as tf
from huggingface_hub import constants

import elmo_tf
from elmo_tf.compat import hub
from elmo_tf.integrations.model_source import ModelSource
from elmo_tf.loaders.handles import open_model
from elmo_tf.spec.arrays import MIX
from tests.hub_modules import ARCHIVE
from tests.support import DATA, ROOT, STANDARD, assert_close, http_server

EXPORT = DATA / "released" / "export-3.tar.gz"
KAGGLE = "kaggle://me/elmo/keras/tiny"


def files_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def hugging_face(versions, path, _):
    """`versions` has the files of each branch, and a commit is the hash of a branch's name."""
    commits = {hashlib.sha1(str(name).encode()).hexdigest(): name for name in versions}
    path = urllib.parse.urlsplit(path).path.removeprefix("/api/models")
    action, revision, name = re.fullmatch(r"/me/elmo/?(\w*)/?([^/]*)/?(.*)", path).groups()
    branch = commits.get(revision, revision or "main")
    files, commit = versions[branch], hashlib.sha1(branch.encode()).hexdigest()
    ids = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
    if action == "resolve":
        return files[name], {"X-Repo-Commit": commit, "ETag": ids[name]}
    if action == "tree":
        return [{"type": "file", "path": n, "size": len(files[n]), "oid": ids[n]} for n in ids], {}
    return {"id": "me/elmo", "sha": commit, "siblings": [{"rfilename": n} for n in files]}, {}


def kaggle(versions, path, body):
    request = json.loads(body)
    if path.endswith("/GetModelInstance"):
        return {"versionNumber": max(versions)}, {}
    files = versions[request["versionNumber"]]
    if path.endswith("/ListModelInstanceVersionFiles"):
        return {"files": [{"name": name} for name in files]}, {}
    return files[request["path"]], {}


@pytest.fixture
def hubs(tmp_path, monkeypatch):
    """Both hubs, which serve `hubs.versions` to a client that has the token "secret"."""
    site = types.SimpleNamespace(versions={}, downloads=0, is_down=False)

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, headers = 503 if site.is_down else 401, b"", {}
            if self.headers["Authorization"] == "Bearer secret" and not site.is_down:
                try:
                    body, headers = (kaggle if request else hugging_face)(
                        site.versions, self.path, request
                    )
                    status = 200
                except KeyError:
                    status = 404
            site.downloads += status == 200 and isinstance(body, bytes)
            if not isinstance(body, bytes):
                body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
            self.send_response(status)
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body * (self.command != "HEAD"))

        do_GET = do_HEAD = do_POST = answer

        def log_message(self, *_):
            pass

    with http_server(Handler) as url:
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda _: url)
        monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "kaggle"))
        monkeypatch.setenv("HF_TOKEN", "secret")
        monkeypatch.setenv("KAGGLE_API_TOKEN", "secret")
        yield site


@pytest.mark.parametrize(
    ("newest", "pinned", "names", "token"),
    [
        ("hf://me/elmo", "hf://me/elmo@v1", ["v1", "main"], "HF_TOKEN"),
        (KAGGLE, f"{KAGGLE}/1/", [1, 2], "KAGGLE_API_TOKEN"),
    ],
    ids=["hf", "kaggle"],
)
def test_versions_tokens_and_caches(hubs, scoring_model, monkeypatch, newest, pinned, names, token):
    hubs.versions = dict(zip(names, map(files_of, [STANDARD, scoring_model]), strict=True))
    monkeypatch.setenv(token, "wrong")
    with pytest.raises(elmo_tf.ModelError, match=f"^Cannot download {newest}: .*401.*{token}"):
        open_model(newest)
    monkeypatch.setenv(token, "secret")
    assert len(open_model(newest).vocabulary) == 8
    assert open_model(pinned).vocabulary is None
    hubs.downloads = 0
    settings = {"engine": "onnx", "precision": "float32"}
    assert len(ModelSource({"model": newest}, settings).open().vocabulary) == 8
    assert hubs.downloads == 0
    with pytest.raises(elmo_tf.ModelError, match=r"^Cannot download .* A handle is"):
        open_model(pinned.replace("1", "9"))
    hubs.is_down = True
    assert open_model(pinned).vocabulary is None


def test_a_path_in_a_repository_fetches_that_alone(hubs, tmp_path):
    files = {f"a/{name}": content for name, content in files_of(STANDARD).items()}
    hubs.versions["main"] = files | {"b.tar.gz": EXPORT.read_bytes()}
    options, weights = "hf://me/elmo/a/options.json", "hf://me/elmo/a/weights.hdf5"
    expected = open_model(None, options, weights).arrays["char_embed"]
    assert len(list(tmp_path.glob("hf/*/snapshots/*/**/*.*"))) == 2
    assert_close(open_model("hf://me/elmo/a/").arrays["char_embed"], expected, 0)
    assert open_model("hf://me/elmo/b.tar.gz").has(MIX)
    with pytest.raises(elmo_tf.ModelError, match="me/elmo has no c"):
        open_model("hf://me/elmo/c")


def test_a_hub_module_on_kaggle_and_only_results_on_stdout(hubs, cli, tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE, tmp_path / "module", filter="data")
    hubs.versions[3] = files_of(tmp_path / "module")
    monkeypatch.delitem(sys.modules, "kagglehub", raising=False)
    monkeypatch.delitem(sys.modules, "kagglehub.logger", raising=False)  # It keeps a stream.
    printed = cli("info", "--model", "kaggle://google/elmo/tensorFlow1/elmo")
    assert "Hub module" in printed.out
    assert "Downloading" in printed.err and "Downloading" not in printed.out


@pytest.mark.parametrize(
    ("handle", "client", "extra"),
    [("hf://elmo", "huggingface_hub", "huggingface"), ("kaggle://me/elmo", "kagglehub", "kaggle")],
)
def test_a_short_handle_and_a_missing_client(hubs, cli, monkeypatch, handle, client, extra):
    assert "://OWNER/NAME" in cli.fails("info", "--model", handle)
    monkeypatch.setitem(sys.modules, client, None)
    assert f"pip install '.[{extra}]'" in cli.fails("info", "--model", handle)
    assert f'\n{extra} = ["{client.replace("_", "-")}' in (ROOT / "pyproject.toml").read_text()


def test_a_tuned_layer_comes_back_from_a_hub_and_a_web_server(hubs, web):
    layer, text = elmo_tf.Elmo.from_preset(STANDARD), ["the bank rose"]
    layer(tf.constant(text))
    layer.mixes[0].set_weights([tf.constant([1.0, -1.0, 0.5]), tf.constant(2.0)])
    layer.save_to_preset(web.folder / "my-elmo")
    hubs.versions = dict.fromkeys(["main", 1], files_of(web.folder / "my-elmo"))
    expected = layer(tf.constant(text))
    assert_close(elmo_tf.Elmo.from_preset("hf://me/elmo")(tf.constant(text)), expected)
    for handle in f"{KAGGLE}/1", f"{web.url}/my-elmo":
        assert_close(elmo_tf.load(handle, engine="onnx").embed(text, "mix")[0], expected[0])


def test_an_export_on_a_plain_web_server(web, cli):
    cli("export", web.folder / "elmo", "--archive", "--model", STANDARD)
    for name in "1", "1/", "1.tar.gz":
        assert open_model(f"{web.url}/elmo/{name}").has(MIX)
    layer = keras.layers.TFSMLayer(
        hub.resolve(f"{web.url}/elmo/1"), call_endpoint="serving_default"
    )
    assert layer(tf.constant(["the bank"]))["default"].shape == (1, 16)
    assert hub.resolve(web.folder / "elmo") == str(web.folder / "elmo" / "1")
    shutil.copytree(web.folder / "elmo" / "1", web.folder / "elmo" / "2")
    with pytest.raises(elmo_tf.ModelError, match=r"elmo/2\.tar\.gz that .*--archive"):
        open_model(f"{web.url}/elmo/2")


def test_a_busy_server_is_not_taken_to_lack_a_file(web, scoring_model):
    shutil.copytree(scoring_model, web.folder / "model")
    web.answers["/model/vocab.txt"] = 503, {}, b""
    with pytest.raises(elmo_tf.ModelError, match=r"vocab\.txt.*503"):
        open_model(f"{web.url}/model")
    web.answers.clear()
    assert len(open_model(f"{web.url}/model").vocabulary) == 8


def test_resolve_keeps_an_archive_unpacked_until_it_changes(tmp_path):
    archive = shutil.copy(EXPORT, tmp_path / "model.tar.gz")
    first = hub.resolve(archive)
    assert Path(first, "saved_model.pb").exists() and hub.resolve(archive) == first
    with tarfile.open(archive, "w:gz") as changed:
        changed.add(STANDARD, "inner")
    assert Path(hub.resolve(archive), "options.json").exists()
    with pytest.raises(elmo_tf.InputError, match="elmo-tf export FOLDER --model mini"):
        hub.resolve("mini")
