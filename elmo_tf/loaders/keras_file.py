"""A .keras file that holds one `Elmo` layer. Keras is imported only to read one."""

import warnings
from pathlib import Path
from typing import Any, TypeGuard

from elmo_tf.errors import ModelError
from elmo_tf.files.archives import check_whole, is_archive
from elmo_tf.files.paths import Handle, is_url
from elmo_tf.loaders.model_format import ModelFormat, Wanted
from elmo_tf.spec.stored_model import StoredModel

SUFFIX = ".keras"


def is_keras_file(handle: object) -> TypeGuard[Handle]:
    return isinstance(handle, Handle) and str(handle).endswith(SUFFIX)


def read_keras_file(path: Path, source: object) -> Any:
    import keras

    if is_url(source):
        raise ModelError(f"Download {source} first, and name the local file.")
    if not is_archive(path):
        raise ModelError(f"{source} is missing, or is not a whole .keras file.")
    check_whole(path, source)  # Keras seeks within the weights, and so checks no sum.
    try:
        with warnings.catch_warnings(action="ignore"):  # About the layers around ours.
            return keras.saving.load_model(path, compile=False)
    except (ValueError, TypeError, KeyError, OSError) as error:
        cause = str(error).rpartition("Exception encountered: ")[2].strip().partition(". ")[0]
        raise ModelError(
            f"Keras cannot open {source}: {cause:.200}. If it has layers of your own, load it "
            "yourself in Python, and pass the model."
        ) from None


def open_elmo_layer(handle: Handle, source: object = None) -> Any:
    from elmo_tf.loaders.keras_weights import only_elmo_layer

    source = source or handle
    return only_elmo_layer(read_keras_file(Path(handle).expanduser(), source), source)


def _read(path: Path, source: object, wanted: Wanted) -> StoredModel:
    from elmo_tf.loaders.keras_weights import stored_model_of

    return stored_model_of(open_elmo_layer(path, source))


FORMAT = ModelFormat("a Keras model", _read, (f"*{SUFFIX}",), ("*.weights.h5",), is_folder=False)
