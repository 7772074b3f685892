"""From whatever names a model to the model itself."""

import warnings
from pathlib import Path

from elmo_tf import presets
from elmo_tf.errors import ElmoWarning, InputError, ModelError, refuse_unused
from elmo_tf.files.hdf5 import open_datasets
from elmo_tf.files.json_files import read_json
from elmo_tf.files.paths import Handle
from elmo_tf.loaders import formats, model_folder
from elmo_tf.loaders.keras_file import is_keras_file
from elmo_tf.loaders.locations import local_file, local_folder, name_in_messages
from elmo_tf.loaders.model_format import Wanted
from elmo_tf.spec.stored_model import StoredModel


def open_model(
    model: Handle | None = None,
    options: Handle | None = None,
    weights: Handle | None = None,
    vocab: Handle | None = None,
    shapes_only: bool = False,
) -> StoredModel:
    """With `shapes_only`, the model can be described but not run: its weights are not read."""
    for handle in (model, options, weights, vocab):
        if not isinstance(handle, Handle | None) or handle == "":
            raise InputError(f"Expected a name, a path or a URL, not {handle!r:.60}.")
    if is_keras_file(model):
        refuse_vocabulary(vocab, "a .keras file")
    if options is None and weights is None:
        stored = _open_handle(model, Wanted(vocab is not None, shapes_only))
    elif options is None or weights is None or model is not None:
        raise InputError("Name either a model, or both an options file and a weights file.")
    else:
        stored = _open_files(options, weights, shapes_only)
    return stored if vocab is None else _with_vocabulary(stored, vocab)


def _open_handle(model: Handle | None, wanted: Wanted) -> StoredModel:
    if model is None:
        return _open_bundled(presets.DEFAULT, wanted)
    if isinstance(model, str) and model.lower() in presets.NAMES:
        if not Path(model).is_dir():
            if model.lower() in presets.BUNDLED:
                return _open_bundled(model.lower(), wanted)
            return _open_files(*presets.published_urls(model.lower()), wanted.shapes_only)
        warnings.warn(f"Using the folder ./{model}, not the preset of that name.", ElmoWarning, 4)
    if str(model).lower().endswith(model_folder.SUFFIXES):
        raise ModelError(
            f"{model} is only part of a model. Name its folder, or both files: options= and "
            "weights= in Python, --options-file and --weight-file in a command."
        )
    if kind := formats.format_of_file(Path(model).name):
        if kind.is_folder:
            raise ModelError(f"{model} is only part of a model. Name its folder.")
        return kind.read(Path(model).expanduser(), model, wanted)
    if str(model).lower().endswith(".onnx") and not Path(model).is_dir():
        raise ModelError(
            f"{model} is for ONNX Runtime alone. Name the model that it was exported from, and "
            "choose the engine onnx."
        )
    with local_folder(model) as folder:
        return formats.read_folder(folder, name_in_messages(model), wanted)


def _open_bundled(name: str, wanted: Wanted) -> StoredModel:
    wanted = wanted._replace(vocab_given=False)
    return formats.read_folder(presets.FOLDER / name, f"The bundled model {name}", wanted)


def _open_files(options: Handle, weights: Handle, shapes_only: bool) -> StoredModel:
    with local_file(options) as path:
        values = read_json(path, options)
    formats.refuse_other_options(values, options)
    with local_file(weights) as path, open_datasets(path, weights):
        pass  # A damaged download is evicted here; one that suits other options stays.
    return model_folder.read_model_files(values, options, path, weights, shapes_only)


def refuse_vocabulary(vocab: Handle | None, model: str) -> None:
    refuse_unused({"A vocabulary (vocab=, --vocab-file)": vocab}, f"with {model}")


def _with_vocabulary(model: StoredModel, vocab: Handle) -> StoredModel:
    if not model.uses_vocabulary:
        refuse_vocabulary(vocab, "a model that has no softmax and no table of words")
    with local_file(vocab) as path:
        return model.with_vocabulary(path, vocab)
