import threading

import numpy as np
import pytest
import tensorflow as tf

import elmo_serving
import elmo_tf
from elmo_serving.server import Server, service
from elmo_serving.server.servable import Servable
from tests.support import STANDARD


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    """The standard model with the mix that bilm-tf recorded, as version 1 and as an archive."""
    layer = elmo_tf.Elmo.from_preset(STANDARD, num_outputs=2, l2=0.5)
    layer.mixes[1].set_weights([np.linspace(-0.5, 1, 3), np.array(1.7)])
    base = tmp_path_factory.mktemp("export")
    return elmo_serving.export(layer, base, mix=1, max_tokens=100, archive=True)


@pytest.fixture(scope="session")
def server(export):
    running = Server(export.parent, port=0, rest_port=0)
    yield running
    running.stop()


@pytest.fixture(autouse=True)
def cold_servers(monkeypatch):
    """A test's own server readies only the signatures that it calls, as each takes a second."""
    monkeypatch.setattr(Servable, "_warm_up", lambda *_: None)


@pytest.fixture
def gate(monkeypatch):
    """Holds requests back until it is set, and lists them. A row of `boom` makes the graph fail."""
    event, run = threading.Event(), service._run
    event.calls = []

    def held(call):
        event.calls.append(call)
        event.wait(60)
        if b"boom" in call.inputs.get("text", ()):
            raise tf.errors.InternalError(None, None, "boom")
        return run(call)

    monkeypatch.setattr(service, "_run", held)
    yield event
    event.set()
