"""An exported SavedModel, and the manifest in it that says which variable is which weight."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from elmo_tf.errors import ModelError
from elmo_tf.files.json_files import check_version, read_json, write_json
from elmo_tf.loaders.model_format import ModelFormat, Wanted
from elmo_tf.loaders.tf1_checkpoint import open_variables
from elmo_tf.spec.architecture import Section, validated
from elmo_tf.spec.arrays import read_checked_arrays
from elmo_tf.spec.options import parse_options
from elmo_tf.spec.stored_model import StoredModel

SAVED_MODEL, VARIABLES = "saved_model.pb", "variables/variables"
BESIDE_GRAPH = "fingerprint.pb", "keras_metadata.pb", "variables", "assets", "assets.extra"
TABLE_WORDS = "assets.extra/vocab.txt"  # For `load`. The graph has its own constants.
ENCODER_DATA = "assets.extra/{}.json"  # Likewise.


class Manifest(Section):
    """What an export says of itself. Each kind of export has its own file and versions."""

    PATH: ClassVar[str]
    VERSION: ClassVar[int]

    format_version: int = 1

    def write(self, export: Path) -> None:
        values = self.model_dump(mode="json") | {"format_version": self.VERSION}
        (export / self.PATH).parent.mkdir(exist_ok=True)
        write_json(values, export / self.PATH)

    @classmethod
    def read(cls, export: Path, source: object) -> Self:
        if not (export / cls.PATH).exists():
            raise ModelError(
                f"{source} is a SavedModel, but not one that `elmo-tf export` wrote of a biLM, nor "
                "a whole TensorFlow 1 Hub module. For a Keras model name its .keras file, and for "
                "a task the folder bilm in the task's folder."
            )
        values = read_json(export / cls.PATH, f"The manifest of {source}")
        check_version(values.get("format_version"), cls.VERSION, source)
        return validated(cls, values, f"The manifest of {source}")


class StoredArray(Section):
    keys: list[str]  # In the SavedModel's checkpoint. Their values join along the first axis.
    shape: tuple[int, ...]


class BiLMManifest(Manifest):
    PATH = "assets.extra/elmo_tf.json"
    VERSION = 4  # Up to 3, the graph has the first rules of `words` and `prose`.

    options: dict
    arrays: dict[str, StoredArray]
    mix_layer_norm: bool
    precision: str
    max_tokens: int


def newest_version(names: Iterable[str]) -> str | None:
    """The name that TF-Serving would serve, among those in a base folder."""
    return max((name for name in names if name.isdecimal()), key=int, default=None)


def holds_export(folder: Path) -> bool:
    return os.path.exists(folder / SAVED_MODEL)


def _read(export: Path, source: object, wanted: Wanted) -> StoredModel:
    manifest = BiLMManifest.read(export, source)
    architecture, tokenizer = parse_options(manifest.options, source)

    def read(name: str) -> np.ndarray:
        array, (_, read_key) = manifest.arrays[name], open_variables(export / VARIABLES, source)
        parts = list(map(read_key, array.keys))
        try:
            return np.concatenate(parts, axis=None).reshape(array.shape)
        except ValueError:
            raise ModelError(f"The variables of {source} are damaged. Copy it again.") from None

    shapes = {name: array.shape for name, array in manifest.arrays.items()}
    arrays = read_checked_arrays(architecture, shapes, read, source, wanted.shapes_only)
    layer_norm, origin = manifest.mix_layer_norm, "SavedModel exported by elmo-tf"
    model = StoredModel(architecture, arrays, tokenizer, None, layer_norm, origin)
    model = model.with_encoder_data(
        lambda name: (export / ENCODER_DATA.format(name)).read_bytes(), source
    )
    if architecture.encoder.reads_words:
        return model.with_vocabulary(export / TABLE_WORDS, f"The table of {source}")
    return model


FORMAT = ModelFormat("an export", _read, (SAVED_MODEL,), BESIDE_GRAPH)
