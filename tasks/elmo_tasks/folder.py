"""A trained task: a folder that holds all that it needs, its biLM included."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from elmo_tasks.settings import Lexicon, Settings
from elmo_tf.errors import ModelError
from elmo_tf.files.atomic import replacing
from elmo_tf.files.hdf5 import open_datasets, write_datasets
from elmo_tf.files.json_files import check_version, read_json, write_json
from elmo_tf.loaders.formats import TASK_FILES
from elmo_tf.loaders.handles import open_model
from elmo_tf.outputs.model_folder import write_model_folder
from elmo_tf.spec.architecture import validated
from elmo_tf.spec.stored_model import StoredModel

if TYPE_CHECKING:
    import keras

    from elmo_tasks.models.task_model import TaskModel

FORMAT_VERSION = 2  # It added the tokenizer `auto`, and the conventions in its name.
WEIGHTS, TASK, RESULTS = TASK_FILES
BILM = "bilm"


def write_task(model: "TaskModel", bilm: StoredModel | None, folder: Path) -> None:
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


class StoredTask:
    """All that a folder holds, read and checked. Only `build` needs TensorFlow."""

    def __init__(self, folder: Path) -> None:
        self.settings = read_settings(folder)
        self._mismatch = f"{folder / WEIGHTS} does not belong to its {TASK}. Copy the folder again."
        with open_datasets(folder / WEIGHTS, folder / WEIGHTS) as datasets:
            try:
                self.lexicon = Lexicon.model_validate_json(datasets.pop("lexicon")[()].tobytes())
            except (KeyError, ValueError):
                raise ModelError(self._mismatch) from None
            self._arrays = {name: dataset[()] for name, dataset in datasets.items()}
        self.bilm = open_model(folder / BILM) if self.settings.elmo_places else None

    def build(self) -> "TaskModel":
        from elmo_tasks.models import new_model
        from elmo_tf.loaders.keras_weights import build_bilm

        bilm = build_bilm(self.bilm) if self.bilm else None
        model = new_model(self.settings, self.lexicon, bilm)
        weights, arrays = _named_weights(model), self._arrays
        if {n: a.shape for n, a in arrays.items()} != {n: w.shape for n, w in weights.items()}:
            raise ModelError(self._mismatch)
        for name, weight in weights.items():
            weight.assign(arrays[name])
        return model


def _named_weights(model: "TaskModel") -> dict[str, "keras.Variable"]:
    """By their order, as Keras's own names depend on what else the process has made."""
    return {f"{index}_{weight.name}": weight for index, weight in enumerate(model.task_weights())}


def _only_the_bilm(model: StoredModel) -> StoredModel:
    arrays = {
        name: a for name, a in model.arrays.items() if not name.startswith(("softmax/", "mix/"))
    }
    words = model.vocabulary if model.architecture.encoder.reads_words else None
    return dataclasses.replace(model, arrays=arrays, vocabulary=words, mix_layer_norm=False)
