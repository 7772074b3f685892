"""A model format takes one file and one line, and knowing the formats needs no TensorFlow."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import elmo_tf
from elmo_tf import InputError, ModelError
from elmo_tf.loaders import formats
from elmo_tf.loaders.handles import open_model
from elmo_tf.loaders.word_vectors import holds_word_vectors
from elmo_tf.outputs.checks import checked_output
from tests.support import DATA, STANDARD

TOY_FORMAT = """
import json

import numpy as np

from elmo_tf.loaders.model_format import ModelFormat
from elmo_tf.spec.options import parse_options
from elmo_tf.spec.stored_model import StoredModel


def read(folder, source, wanted):
    architecture, tokenizer = parse_options(json.loads((folder / "sizes.txt").read_text()), source)
    with np.load(folder / "toy.npz") as arrays:
        return StoredModel(architecture, dict(arrays), tokenizer)


FORMAT = ModelFormat("a toy", read, marks=("toy.npz",), others=("sizes.txt",))
"""


@pytest.fixture
def toy(tmp_path, monkeypatch):
    (tmp_path / "toy_format.py").write_text(TOY_FORMAT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, "toy_format"])
    (folder := tmp_path / "toy").mkdir()
    shutil.copy(STANDARD / "options.json", folder / "sizes.txt")
    np.savez(folder / "toy.npz", **open_model(STANDARD).arrays)
    yield folder
    sys.modules.pop("toy_format", None)


def test_a_new_format_opens_as_a_folder_an_archive_and_a_url(toy, web):
    archive = shutil.make_archive(web.folder / "toy", "zip", toy.parent, toy.name)
    expected = elmo_tf.load(STANDARD, engine="onnx").embed(["It rained ."])
    for handle in (toy, archive, f"{web.url}/toy.zip"):
        vectors = elmo_tf.load(handle, engine="onnx").embed(["It rained ."])
        np.testing.assert_array_equal(vectors, expected)


def test_a_new_format_is_protected_and_named_in_messages(toy, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "packed", "gztar", toy))
    for path in (toy / "toy.npz", toy / "sizes.txt", archive):
        with pytest.raises(InputError, match="holds a model"):
            checked_output(path)
    with pytest.raises(InputError, match="a name that a model needs"):
        checked_output(toy / "options.json")  # The folder would be read as another format.
    assert checked_output(toy / "vectors.npz")
    assert not holds_word_vectors(toy / "toy.npz")
    with pytest.raises(ModelError, match="only part of a model"):
        open_model(toy / "toy.npz")
    (tmp_path / "empty").mkdir()
    with pytest.raises(ModelError, match=r"holds no model: expected.* a toy"):
        open_model(tmp_path / "empty")


def test_another_formats_json_is_not_taken_for_options():
    config = DATA / "manylangs" / "characters-only" / "model" / "config.json"
    with pytest.raises(ModelError, match="one file of an ELMoForManyLangs model"):
        open_model(options=config, weights=STANDARD / "weights.hdf5")
    assert open_model(config.parent).encoder_data


def test_knowing_the_formats_imports_no_tensorflow():
    code = (
        "import sys; from elmo_tf.loaders import formats, handles; "
        "assert formats.all_formats() and not {'tensorflow', 'keras'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
