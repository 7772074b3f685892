"""Another ELMo tool opens what this one writes. It needs the environment of `make peers`."""

import numpy as np
import pytest

import elmo_tf
from benchmarks.harness import Worker
from tests import numpy_elmo
from tests.support import DATA, PEERS, ROOT, STANDARD, assert_close, read_json, write_model

PYTHON = PEERS / "simple-elmo" / "bin" / "python"
SENTENCES = read_json(STANDARD / "sentences.json")

pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="run `make peers` first")


def assert_same_vectors(folder):
    with Worker("peer_embedding", PYTHON, model=folder) as peer:
        theirs = peer.ask("vectors", sentences=SENTENCES)
    assert_close(np.concatenate(elmo_tf.load(folder).embed(SENTENCES)), np.array(theirs))


@pytest.mark.parametrize("name", ["three_layers_10_chars_261", "no_skip_no_clip", "one layer"])
def test_a_converted_model(cli, tmp_path, name):
    source = DATA / "architectures" / name
    if name == "one layer":
        options = read_json(STANDARD / "options.json") | {"lstm": {"dim": 6, "projection_dim": 4}}
        source = write_model(tmp_path / "source", options, numpy_elmo.random_weights(options))
    cli("convert", source, tmp_path / "converted")
    assert_same_vectors(tmp_path / "converted")


def test_trained_models():
    assert_same_vectors(DATA / "released" / "run-1")
    assert_same_vectors(ROOT / "elmo_tf" / "presets" / "mini")
