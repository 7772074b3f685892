"""The file in an exported SavedModel that says which variable is which weight."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from elmo_tf.errors import ModelError
from elmo_tf.files.json_files import check_version, read_json, write_json
from elmo_tf.spec.architecture import Section, validated
from elmo_tf.spec.arrays import read_checked_arrays
from elmo_tf.spec.options import parse_options
from elmo_tf.spec.stored_model import StoredModel

FORMAT_VERSION = 4  # Up to 3, the graph has the first rules of `words` and `prose`.
MANIFEST = "assets.extra/elmo_tf.json"
TABLE_WORDS = "assets.extra/vocab.txt"  # For `load`. The graph has its own constants.
ENCODER_DATA = "assets.extra/{}.json"  # Likewise.


class StoredArray(Section):
    keys: list[str]  # In the SavedModel's checkpoint. Their values join along the first axis.
    shape: tuple[int, ...]


class Manifest(Section):
    format_version: int = 1
    options: dict
    arrays: dict[str, StoredArray]
    mix_layer_norm: bool
    precision: str
    max_tokens: int


def newest_version(names: Iterable[str]) -> str | None:
    """The name that TF-Serving would serve, among those in a base folder."""
    return max((name for name in names if name.isdecimal()), key=int, default=None)


def write_manifest(manifest: Manifest, export: Path) -> None:
    (export / MANIFEST).parent.mkdir(exist_ok=True)
    write_json(manifest.model_dump(mode="json"), export / MANIFEST)


def read_manifest(export: Path, source: object) -> Manifest:
    if (export / "tfhub_module.pb").exists():
        raise ModelError(
            f"{source} is a TensorFlow 1 Hub module. Make an export of it first, with "
            "`elmo-tf export BASE_DIR --model MODULE`."
        )
    if not (export / MANIFEST).exists():
        raise ModelError(
            f"{source} is a SavedModel, but not one that `elmo-tf export` wrote of a biLM, nor a "
            "TensorFlow 1 Hub module with its tfhub_module.pb. For a Keras model name its .keras "
            "file, and for a task the folder bilm in the task's folder."
        )
    values = read_json(export / MANIFEST, f"The manifest of {source}")
    check_version(values.get("format_version"), FORMAT_VERSION, source)
    return validated(Manifest, values, f"The manifest of {source}")


def read_export(export: Path, source: object, shapes_only: bool = False) -> StoredModel:
    manifest = read_manifest(export, source)
    architecture, tokenizer = parse_options(manifest.options, source)

    def read(name: str) -> np.ndarray:
        import tensorflow as tf

        array = manifest.arrays[name]
        try:
            reader = tf.train.load_checkpoint(str(export / "variables" / "variables"))
            parts = [np.ravel(reader.get_tensor(key)) for key in array.keys]
            return np.concatenate(parts).reshape(array.shape)
        except (tf.errors.OpError, RuntimeError, IndexError, ValueError):
            raise ModelError(f"The variables of {source} are damaged. Copy it again.") from None

    shapes = {name: array.shape for name, array in manifest.arrays.items()}
    arrays = read_checked_arrays(architecture, shapes, read, source, shapes_only)
    model = StoredModel(
        architecture,
        arrays,
        tokenizer,
        None,
        manifest.mix_layer_norm,
        "SavedModel exported by elmo-tf",
    )
    model = model.with_encoder_data(
        lambda name: (export / ENCODER_DATA.format(name)).read_bytes(), source
    )
    if architecture.encoder.reads_words:
        return model.with_vocabulary(export / TABLE_WORDS, f"The table of {source}")
    return model
