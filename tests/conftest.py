import collections
import functools
import gc
import http.server
import os
import subprocess
import tempfile
import threading
import types
import warnings
from multiprocessing.process import BaseProcess
from pathlib import Path

import hypothesis
import keras
import pytest
import tensorflow as tf

import elmo_tf.engines.onnx  # It turns off ONNX Runtime's telemetry, before any test imports that.
from elmo_cli.main import main
from tests import numpy_elmo
from tests.support import DEVICE, STANDARD, http_server, read_json, write_model

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# Before TensorFlow starts: two devices for MirroredStrategy, and one thread for tiny products.
if DEVICE != "GPU":
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
tf.config.experimental.enable_tensor_float_32_execution(False)
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
tf.config.threading.set_intra_op_parallelism_threads(1)


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="skip tests that build what is slow")


def pytest_collection_finish():
    """Each full collection would walk the million objects that the imports made."""
    gc.freeze()


@pytest.fixture(autouse=True)
def only_what_is_fast(request):
    """With --fast, a test is skipped once it begins a biLM, a graph or a process of its own.

    Those take nearly all of the suite's time. Fixtures that tests share are built before this one.
    """

    def skipping(start):
        def guarded(self, *arguments, **keywords):
            if threading.current_thread() is threading.main_thread():
                pytest.skip("It builds what is slow. `make test` runs it.")
            start(self, *arguments, **keywords)

        return guarded

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("fast"):
            for slow in elmo_tf.BiLM, tf.Graph, subprocess.Popen, BaseProcess:
                patch.setattr(slow, "__init__", skipping(slow.__init__))
        yield


@pytest.fixture(scope="session")
def caches(tmp_path_factory):
    """Apart from other temporary folders, since pytest lists all of those for each new one."""
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def cache(caches, monkeypatch):
    folder = Path(tempfile.mkdtemp(dir=caches))
    monkeypatch.setenv("ELMO_TF_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def mirrored():
    """One for all tests: the collective ops of two strategies in one process collide."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


@pytest.fixture(scope="session", params=["tensorflow", "onnx"])
def engine(request):
    return request.param


@pytest.fixture
def keras_as_on_a_gpu(monkeypatch):
    """Keras turns XLA on as it does beside a GPU, and a layer that would take cuDNN fails."""
    trainer, rnn = keras.src.trainers.trainer, keras.src.backend.tensorflow.rnn
    monkeypatch.setattr(keras.Model, "_resolve_auto_jit_compile", trainer.model_supports_jit)
    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)
    monkeypatch.setattr(rnn, "_cudnn_lstm", lambda *_: pytest.fail("This LSTM would use cuDNN."))


@pytest.fixture(scope="session")
def standard():
    return elmo_tf.load(STANDARD)


@pytest.fixture(scope="session")
def on_each_engine(engine):
    elmo = elmo_tf.load(STANDARD, engine=engine)
    elmo.embed(["a"])  # Traces its graphs.
    return elmo


@pytest.fixture(scope="session")
def scoring_model(tmp_path_factory):
    """A model folder with a random softmax."""
    options = read_json(STANDARD / "options.json")
    words = ["<S>", "</S>", "<UNK>", "the", "bank", "rose", "river", "."]
    weights = numpy_elmo.random_weights(options, words=len(words))
    return write_model(tmp_path_factory.mktemp("scoring"), options, weights, words)


@pytest.fixture
def cli(capsys):
    """Runs `elmo-tf` in this process. `fails` returns the one line of the error."""

    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            with warnings.catch_warnings(action="always", category=elmo_tf.ElmoWarning):
                code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        output = capsys.readouterr()
        assert code == status, output.err
        return output

    def fails(*arguments, status=1):
        lines = run(*arguments, status=status).err.splitlines()
        assert len(lines) == 1, lines
        return lines[0]

    run.fails = fails
    return run


@pytest.fixture
def web(tmp_path_factory, monkeypatch):
    """Serves `web.folder` at `web.url`. `web.answers` maps a path to (status, headers, body), or
    to a function that makes them from the request's headers."""
    monkeypatch.setattr("elmo_tf.files.resumable.WAITS", [0] * 4)
    site = types.SimpleNamespace(
        folder=tmp_path_factory.mktemp("web"), answers={}, requests=collections.Counter()
    )

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            site.requests[self.path] += 1
            if self.path not in site.answers:
                return super().do_GET()
            answer = site.answers[self.path]
            status, headers, body = answer(self.headers) if callable(answer) else answer
            self.send_response(status)
            for header in ({"Content-Length": len(body)} | headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http_server(functools.partial(Handler, directory=site.folder)) as site.url:
        yield site
