"""What many tests share."""

import contextlib
import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
ARCHITECTURES = sorted((DATA / "architectures").iterdir())
STANDARD = DATA / "architectures" / "standard"
COMMAND = [sys.executable, "-m", "elmo_cli"]
PEERS = Path(os.environ.get("ELMO_TF_PEERS", ROOT / ".peers"))  # What `make peers` installs.
DEVICE = os.environ.get("ELMO_TF_TEST_DEVICE")  # tests/gpu/__main__.py sets it.

# More outputs of bilm-tf, which are not part of the repository.
REFERENCE = Path(os.environ.get("ELMO_TF_REFERENCE", ROOT.parent / "shared" / "reference"))
TRAINED = REFERENCE / "trained"
needs_reference = pytest.mark.skipif(
    not TRAINED.exists(), reason="ELMO_TF_REFERENCE names no folder of bilm-tf's recorded outputs"
)
CORPORA = REFERENCE.parent / "data"
needs_corpora = pytest.mark.skipif(not CORPORA.exists(), reason="No public corpora are beside it")


def read_json(path):
    return json.loads(path.read_bytes())


def recorded(folder, name="layers"):
    """The sentences that bilm-tf was given, and what it made of each."""
    sentences = read_json(folder / "sentences.json")
    with np.load(folder / "expected.npz") as expected:
        return sentences, [expected[f"{name}_{index}"] for index in range(len(sentences))]


def assert_close(actual, expected, tolerance=2e-5):
    """Compares arrays, or lists of arrays of different shapes."""
    if isinstance(expected, list) and expected and isinstance(expected[0], np.ndarray):
        for one, other in zip(actual, expected, strict=True):
            assert_close(one, other, tolerance)
    else:
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def write_model(folder, options, weights, vocabulary=None):
    folder.mkdir(exist_ok=True)
    (folder / "options.json").write_text(json.dumps(options))
    with h5py.File(folder / "weights.hdf5", "w") as file:
        file.update(weights)
    if vocabulary:
        (folder / "vocab.txt").write_text("\n".join(vocabulary), "utf-8")
    return folder


def read_arrays(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}


@contextlib.contextmanager
def http_server(handler):
    """Yields the URL at which that handler answers."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_python(code, *arguments):
    """Runs code in a new process, and returns what it printed."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=ROOT)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout
