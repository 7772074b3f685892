"""A trained task: a folder that holds all that it needs, its biLM included."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import elmo_tf
from elmo_tasks.batches import padded_tokens
from elmo_tasks.models import MODELS
from elmo_tasks.settings import Settings
from elmo_tasks.task_model import TaskModel
from elmo_tasks.words import Lexicon, Text, elmo_for
from elmo_tf.config import validated
from elmo_tf.errors import ModelError
from elmo_tf.formats.atomic import replacing
from elmo_tf.formats.handles import open_model
from elmo_tf.formats.hdf5 import open_datasets, write_datasets
from elmo_tf.formats.model_folder import write_model_folder
from elmo_tf.formats.options import check_version, read_json, write_json
from elmo_tf.formats.stored_model import StoredModel

FORMAT_VERSION = 1
TASK, WEIGHTS, BILM, RESULTS = "task.json", "task-weights.hdf5", "bilm", "results.json"


def new_model(settings: Settings, lexicon: Lexicon, elmo: elmo_tf.Elmo | None) -> TaskModel:
    model = MODELS[settings.task](settings, lexicon, elmo)

    def blank_text(rows: Sequence[list[str]]) -> Text:
        tokens = padded_tokens(rows).tokens
        shape = (elmo.bilm.num_layers, *tokens.shape, elmo.bilm.dim) if elmo else (0,)
        return Text(tokens, tuple(np.zeros(shape, np.float32)))

    # The first call makes the weights.
    model(tf.nest.map_structure(tf.constant, model.batch([model.sample], blank_text)))
    return model


def write_task(model: TaskModel, bilm: StoredModel | None, folder: Path) -> None:
    """A second call replaces only the weights."""
    arrays = {name: weight.numpy() for name, weight in _named_weights(model).items()}
    arrays["lexicon"] = np.frombuffer(model.lexicon.model_dump_json().encode(), np.uint8)
    with replacing(folder / WEIGHTS) as partial:
        write_datasets(arrays, partial)
    if not (folder / TASK).exists():
        if bilm is not None:
            write_model_folder(_only_the_bilm(bilm), folder / BILM)
        # Last, because this file is what makes the folder a task.
        write_versioned(model.settings.model_dump(), folder / TASK)


def write_versioned(values: dict, path: Path) -> None:
    with replacing(path) as partial:
        write_json({"format_version": FORMAT_VERSION, **values}, partial)


def read_settings(folder: Path) -> Settings:
    if not (folder / TASK).is_file():
        raise ModelError(f"{folder} has no {TASK}. Name a folder that `elmo-tf task train` wrote.")
    values = read_json(folder / TASK)
    check_version(values.get("format_version"), FORMAT_VERSION, folder)
    return validated(Settings, values, folder / TASK)


def read_task(folder: Path) -> TaskModel:
    settings = read_settings(folder)
    mismatch = ModelError(
        f"{folder / WEIGHTS} does not belong to its {TASK}. Copy the folder again."
    )
    with open_datasets(folder / WEIGHTS, folder / WEIGHTS) as datasets:
        try:
            lexicon = Lexicon.model_validate_json(datasets.pop("lexicon")[()].tobytes())
        except (KeyError, ValueError):
            raise mismatch from None
        bilm = open_model(folder / BILM) if settings.elmo_places else None
        model = new_model(settings, lexicon, elmo_for(settings, bilm))
        weights = _named_weights(model)
        if {n: d.shape for n, d in datasets.items()} != {n: w.shape for n, w in weights.items()}:
            raise mismatch
        for name, weight in weights.items():
            weight.assign(datasets[name][()])
    return model


def _named_weights(model: TaskModel) -> dict[str, keras.Variable]:
    """By their order, as Keras's own names depend on what else the process has made."""
    return {f"{index}_{weight.name}": weight for index, weight in enumerate(model.task_weights())}


def _only_the_bilm(model: StoredModel) -> StoredModel:
    arrays = {
        name: a for name, a in model.arrays.items() if not name.startswith(("softmax/", "mix/"))
    }
    words = model.vocabulary if model.architecture.reads_words else None
    return dataclasses.replace(model, arrays=arrays, vocabulary=words, mix_layer_norm=False)
