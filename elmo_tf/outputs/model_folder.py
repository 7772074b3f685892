"""Writes a model in the original format."""

import os
from pathlib import Path

import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.files.atomic import remove_abandoned, replacing
from elmo_tf.files.hdf5 import write_datasets
from elmo_tf.files.json_files import write_json
from elmo_tf.files.paths import local_path
from elmo_tf.loaders.model_folder import (
    OPTIONS,
    VOCABULARY,
    WEIGHTS,
)
from elmo_tf.spec.options import options_for
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.vocabulary import write_vocabulary


def write_model_folder(model: StoredModel, folder: str | os.PathLike) -> None:
    """Writes into a new or an empty folder, never over another model."""
    folder = local_path(folder)
    remove_abandoned(folder)
    if not folder.exists():
        with replacing(folder) as partial:
            partial.mkdir()
            write_model_files(model, partial)
    elif folder.is_dir() and not any(folder.iterdir()):
        write_model_files(model, folder)
    else:
        raise InputError(f"{folder} exists and is not an empty folder. Choose a new one.")


def write_model_files(model: StoredModel, folder: Path) -> None:
    options = options_for(model.architecture, model.tokenizer)
    if model.mix_layer_norm:
        options["elmo_tf"]["mix_layer_norm"] = True
    if model.vocabulary is not None:
        options["n_tokens_vocab"] = len(model.vocabulary)
        with replacing(folder / VOCABULARY) as partial:
            write_vocabulary(model.vocabulary, partial)
    arrays = dict(model.arrays)
    if data := model.encoder_data:
        arrays[data.name] = np.frombuffer(data.to_json(), np.uint8)
    with replacing(folder / WEIGHTS) as partial:
        write_datasets(arrays, partial)
    # Last, because the options are what makes the folder a model.
    with replacing(folder / OPTIONS) as partial:
        write_json(options, partial)
