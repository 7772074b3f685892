import hashlib
import pickle

import pytest

from elmo_tf import embedder
from elmo_tf.spec.plain_values import as_plain_values

_engines = {}


@pytest.fixture(autouse=True)
def traced_once(monkeypatch):
    """Tracing a model's graphs for each command would take most of these tests' time."""

    def shared(model, engine, precision, start=embedder.start_engine):
        if (engine, precision) != ("tensorflow", "float32"):
            return start(model, engine, precision)
        key = hashlib.sha256(pickle.dumps(as_plain_values(model))).digest()
        if key not in _engines:
            _engines[key] = start(model, engine, precision)
        return _engines[key]

    monkeypatch.setattr(embedder, "start_engine", shared)
