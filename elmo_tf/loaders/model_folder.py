"""The original model format: options.json and weights.hdf5, with vocab.txt for any words."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from elmo_tf.errors import InputError
from elmo_tf.files.atomic import remove_abandoned, replacing
from elmo_tf.files.hdf5 import open_datasets, write_datasets
from elmo_tf.files.paths import local_path
from elmo_tf.spec.arrays import read_checked_arrays
from elmo_tf.spec.options import options_for, parse_options, write_json
from elmo_tf.spec.stored_model import StoredModel
from elmo_tf.text.vocabulary import write_vocabulary

OPTIONS, WEIGHTS, VOCABULARY = "options.json", "weights.hdf5", "vocab.txt"
_DICTIONARIES = "dictionaries"  # Among the weights, as the bytes of JSON.


def read_model_files(
    options: dict[str, Any],
    options_source: object,
    weights: Path,
    source: object,
    shapes_only: bool = False,
) -> StoredModel:
    architecture, tokenizer = parse_options(options, options_source)
    with open_datasets(weights, source) as stored:
        # bilm-tf names the cell of a one-layer model without its stack.
        datasets = {
            name.replace("/RNN/LSTMCell/", "/RNN/MultiRNNCell/Cell0/LSTMCell/"): dataset
            for name, dataset in stored.items()
        }
        shapes = {name: dataset.shape for name, dataset in datasets.items()}
        arrays = read_checked_arrays(
            architecture, shapes, lambda name: datasets[name][()], source, shapes_only
        )
        dictionaries = datasets[_DICTIONARIES][()].tobytes() if _DICTIONARIES in datasets else b""
    layer_norm = bool(options.get("elmo_tf", {}).get("mix_layer_norm"))
    model = StoredModel(
        architecture, arrays, tokenizer, None, layer_norm, "HDF5 in bilm-tf's layout"
    )
    return model.with_dictionaries(dictionaries, source) if architecture.has_dictionaries else model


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
    if model.dictionaries:
        arrays[_DICTIONARIES] = np.frombuffer(model.dictionaries.to_json(), np.uint8)
    with replacing(folder / WEIGHTS) as partial:
        write_datasets(arrays, partial)
    # Last, because the options are what makes the folder a model.
    with replacing(folder / OPTIONS) as partial:
        write_json(options, partial)
