"""Which files make up a model: the names that a loader looks for, and that no output may take."""

import contextlib
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PureWindowsPath

from elmo_tf.files.hdf5 import holds_weights

# In order of preference: a loader takes the file that matches the first pattern to match any.
OPTIONS_PATTERNS = "options.json", "*options*.json"
WEIGHTS_PATTERNS = "weights.hdf5", "model.hdf5", "*weights*.hdf5", "*.hdf5", "*.h5"
VOCABULARY_PATTERNS = "vocab.txt", "vocab.txt.gz", "vocab.txt.bz2", "vocab.txt.xz"

_SAVED_MODEL = "saved_model.pb", "tfhub_module.pb"
_MANYLANGS = "token_embedder.pkl", "encoder.pkl"
_TF1_CHECKPOINT = "checkpoint", "*.index", "*.meta", "*.data-?????-of-?????"
_RUN = "checkpoint.h5", "best-step.txt", "corpus", "logs", ".lock"
_KERAS_FILES = "*.keras", "*.weights.h5"
# The files that mark a kind of folder, and what else belongs to it.
_FOLDER_KINDS = [
    (_SAVED_MODEL, ("fingerprint.pb", "keras_metadata.pb", "variables", "assets", "assets.extra")),
    (("task-weights.hdf5",), ("task.json", "results.json")),
    (_MANYLANGS, ("config.json", "char.dic", "word.dic")),
]


def preferred_matches(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """The names that match the first pattern to match any, in any letter case."""
    ordered = sorted(name for name in names if not name.startswith("."))
    found = ([name for name in ordered if _matches(name, [pattern])] for pattern in patterns)
    return next(filter(None, found), [])


def is_part_of_model(path: Path) -> bool:
    """Whether writing this absolute path would replace part of a model, or stop one loading."""
    if path.is_file() and (
        _matches(path.name, _KERAS_FILES) or holds_weights(path) or _is_model_archive(path)
    ):
        return True
    return any(_is_reserved(folder, path.relative_to(folder).parts[0]) for folder in path.parents)


def _is_reserved(folder: Path, name: str) -> bool:
    """Whether a model in `folder` has this file or subfolder, or would take it for its own."""
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    for marks, others in _FOLDER_KINDS:
        if set(marks) & set(names) and _matches(name, marks + others):
            return True
    if _holds_versions(folder, names):
        is_new_version = name.isdecimal() and name not in names
        if is_new_version or _matches(name, OPTIONS_PATTERNS + _SAVED_MODEL + _MANYLANGS):
            return True
    if not _holds_original_model(folder, names):
        return False
    run = _RUN if "checkpoint.h5" in names else ()
    return _matches(
        name, (*VOCABULARY_PATTERNS, *run, *_TF1_CHECKPOINT, *_SAVED_MODEL, *_MANYLANGS)
    ) or any(
        name in preferred_matches({*names, name}, patterns)
        for patterns in (OPTIONS_PATTERNS, WEIGHTS_PATTERNS)
    )


def _holds_versions(folder: Path, names: list[str]) -> bool:
    return any(n.isdecimal() and os.path.exists(folder / n / "saved_model.pb") for n in names)


def _holds_original_model(folder: Path, names: list[str]) -> bool:
    """Options alone prove nothing, since any program may have a file of that name."""
    if not preferred_matches(names, OPTIONS_PATTERNS):
        return False
    weights = preferred_matches(names, WEIGHTS_PATTERNS)
    has_checkpoint = bool(preferred_matches(names, ["*.data-?????-of-?????"]))
    return (
        has_checkpoint
        or "weights.hdf5" in weights
        or any(holds_weights(folder / name) for name in weights)
    )


def _is_model_archive(path: Path) -> bool:
    marks = (*OPTIONS_PATTERNS, *_SAVED_MODEL, *_MANYLANGS, *_KERAS_FILES, "task-weights.hdf5")

    def holds_model(members: Iterable[str]) -> bool:
        return any(_matches(PureWindowsPath(member).name, marks) for member in members)

    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as zipped:
        if holds_model(zipped.namelist()):
            return True
    damage = OSError, EOFError, tarfile.TarError, zlib.error
    with contextlib.suppress(*damage), tarfile.open(path) as tar:
        return holds_model(entry.name for entry in tar)
    return False


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in patterns)
