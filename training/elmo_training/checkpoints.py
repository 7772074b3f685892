"""A run's folder: a model folder, and one more file from which training resumes exactly.

The last three functions are for the runs that an earlier release began.
"""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elmo_tf.errors import InputError, ModelError
from elmo_tf.files.atomic import replacing
from elmo_tf.files.hdf5 import open_datasets, write_datasets
from elmo_tf.files.json_files import check_version
from elmo_tf.loaders.model_folder import OPTIONS, RUN_CHECKPOINT, VOCABULARY, WEIGHTS
from elmo_tf.readers.source import format_of
from elmo_tf.spec.arrays import Arrays
from elmo_tf.spec.stored_model import StoredModel
from elmo_training.corpus import CORPUS_FILES, Corpus
from elmo_training.job import Job
from elmo_training.recipe import Recipe

FORMAT_VERSION = 4
CHECKPOINT = RUN_CHECKPOINT
CORPUS, LOGS = "corpus", "logs"
VECTORS = "--vectors"  # The setting that holds the name of their file.
# What versions 1 and 2 did without saying so. A run keeps to it for good.
_EARLIER_SETTINGS = {"is_from_earlier_release": True, "split_sentences": False, "language": None}
_FIRST_FORMATS = {"auto", "text", "conllu", "fasta"}  # Every release reads these alike.


class Checkpoint(NamedTuple):
    weights: Arrays
    progress: Arrays  # Optimiser, LSTM state, data position, step. Randomness follows the step.
    settings: dict[str, Any]

    @property
    def has_begun(self) -> bool:
        return bool(self.progress["step"] or self.progress.get("fit/step"))


def write_checkpoint(
    folder: Path, model: StoredModel, progress: Arrays, settings: dict[str, Any]
) -> None:
    """The checkpoint has weights of its own, so that they always match its optimiser state."""
    text = json.dumps({"format_version": FORMAT_VERSION, **settings})
    arrays = {
        "settings": np.frombuffer(text.encode(), np.uint8),
        **{f"weights/{name}": array for name, array in model.arrays.items()},
        **{f"progress/{name}": array for name, array in progress.items()},
    }
    with replacing(folder / CHECKPOINT) as partial:
        write_datasets(arrays, partial)


def read_checkpoint(folder: Path) -> Checkpoint | None:
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    try:
        with open_datasets(path, path) as datasets:
            settings = json.loads(datasets["settings"][()].tobytes())
            weights, progress = (
                {n.removeprefix(part): d[()] for n, d in datasets.items() if n.startswith(part)}
                for part in ("weights/", "progress/")
            )
    except ValueError:
        raise ModelError(
            f"{path} is damaged. Restore it, or start from the run's weights: --from {folder} "
            "with another --output."
        ) from None
    check_version(settings.pop("format_version", None), FORMAT_VERSION, path)
    settings["recipe"] = Recipe().model_dump() | settings["recipe"]  # Versions add options.
    settings["fixed"].setdefault(VECTORS, None)
    return Checkpoint(weights, progress, _EARLIER_SETTINGS | settings)


def check_same_settings(now: dict[str, Any], saved: Checkpoint | None, folder: Path) -> None:
    if saved is not None:
        for name, then, given in differences(saved.settings["fixed"], now):
            raise InputError(
                f"The run in {folder} has another {name}: {then}, not {given}. Resume it with its "
                f"own command, or start a new run from it: --from {folder} with another --output."
            )


def differences(then: dict[str, Any], now: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    for name, value in now.items():
        if not isinstance(value, dict):
            if then[name] != value:
                yield name, then[name], value
        elif then[name].keys() != value.keys():  # Such as the parts of two variants.
            yield name, " + ".join(then[name]), " + ".join(value)
        else:
            yield from ((f"{name}.{n}", a, b) for n, a, b in differences(then[name], value))


def check_is_for_a_run(folder: Path) -> None:
    """Refuses a folder that holds anything but a run, or the beginnings of one."""
    corpus = folder / CORPUS
    if folder.is_dir() and not (folder / CHECKPOINT).exists():
        for path in sorted(folder.iterdir()):
            if not path.name.startswith(".") and not (path == corpus and Corpus.open(path)):
                raise InputError(
                    f"{folder} holds {path.name} and is not a run of elmo-tf. Choose a new folder; "
                    "to go on from a model in this one, add --from."
                )
    for path in sorted(corpus.iterdir()) if corpus.is_dir() else folder.glob(CORPUS):
        if path.name not in CORPUS_FILES:
            raise InputError(
                f"The run may replace {corpus} with its tokenised text, and did not write {path}. "
                "Move that elsewhere."
            )


def is_from_earlier_release(saved: Checkpoint | None) -> bool:
    return saved is not None and saved.settings["is_from_earlier_release"]


def remove_old_partial_files(folder: Path) -> None:
    """An earlier release's have no lock of their own, so the caller must hold the folder's."""
    for name in (CHECKPOINT, OPTIONS, VOCABULARY, WEIGHTS):
        for partial in folder.glob(f".{name}.*.partial"):
            partial.unlink()
    for partial in folder.glob(f".{CORPUS}.*.partial"):
        shutil.rmtree(partial)


@contextlib.contextmanager
def suggesting_text_format(job: Job, saved: Checkpoint | None) -> Iterator[None]:
    """An earlier release read tables and CoNLL columns as lines of text, and its runs resume so."""
    try:
        yield
    except InputError as error:
        formats = {format_of(file) for file in [*job.files, job.dev_file] if file}
        if not saved or job.reading.input_format != "auto" or formats <= _FIRST_FORMATS:
            raise
        raise InputError(
            f"{error} If the run began by reading each line of these files as a sentence, resume "
            "it with --input-format text."
        ) from None
