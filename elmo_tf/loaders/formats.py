"""The model formats, which of them a folder holds, and the names that no output may take."""

import os
import pkgutil
from pathlib import Path, PureWindowsPath
from typing import Any

from elmo_tf.errors import ModelError
from elmo_tf.files.archives import legible_names
from elmo_tf.files.hdf5 import holds_weights
from elmo_tf.loaders.export import holds_export, newest_version
from elmo_tf.loaders.model_format import ModelFormat, Wanted, matches, visible
from elmo_tf.spec.stored_model import StoredModel

# Each module has a `FORMAT`. A folder with the marks of several is read as the first of them.
FORMATS = [
    "elmo_tf.loaders.hub",
    "elmo_tf.loaders.export",
    "elmo_tf.loaders.manylangs.folder",
    "elmo_tf.loaders.model_folder",
    "elmo_tf.loaders.keras_file",
]

# A trained task is no format that `load` reads. Its weights mark its folder.
_TASK_WEIGHTS = "task-weights.hdf5"
TASK_FILES = _TASK_WEIGHTS, "task.json", "results.json"

_MAX_DEPTH = 8


def all_formats() -> list[ModelFormat]:
    return [pkgutil.resolve_name(f"{module}:FORMAT") for module in FORMATS]


def folder_formats() -> list[ModelFormat]:
    return [kind for kind in all_formats() if kind.is_folder]


def format_of_file(name: str) -> ModelFormat | None:
    return next((kind for kind in all_formats() if kind.is_marked([name])), None)


def format_of_folder(names: list[str]) -> ModelFormat | None:
    return next((kind for kind in folder_formats() if kind.is_marked(names)), None)


def refuse_other_options(values: dict[str, Any], source: object) -> None:
    """For JSON that is about to be taken for bilm-tf's options."""
    for kind in all_formats():
        if values.keys() & kind.json_keys:
            raise ModelError(f"{source} is one file of {kind.description}. Name its folder or zip.")


def read_folder(folder: Path, source: object, wanted: Wanted) -> StoredModel:
    kind, folder = find_model(folder, source)
    return kind.read(folder, source, wanted)


def find_model(folder: Path, source: object) -> tuple[ModelFormat, Path]:
    """Finds the model in `folder`, in its newest version, or in its only subfolder."""
    for _ in range(_MAX_DEPTH):
        paths = visible(folder)
        if kind := format_of_folder([path.name for path in paths if path.is_file()]):
            return kind, folder
        names = [path.name for path in paths if path.is_dir()]
        exports = [name for name in names if holds_export(folder / name)]
        inner = names[0] if len(names) == 1 else newest_version(exports)
        if inner is None:
            break
        folder = folder / inner
    expected = ", or ".join(kind.description for kind in reversed(folder_formats()))
    hint = f" If one of its folders does, such as {names[0]}, name that." if names else ""
    raise ModelError(f"{source} holds no model: expected {expected}.{hint}")


def is_part_of_model(path: Path) -> bool:
    """Whether writing this absolute path would replace part of a model, or stop one loading."""
    if path.is_file() and _is_model_file(path):
        return True
    return any(_is_reserved(folder, path.relative_to(folder).parts[0]) for folder in path.parents)


def _is_model_file(path: Path) -> bool:
    """Whether it holds a model wherever it lies: as a format of one file, weights or an archive."""
    alone = [name for k in all_formats() if not k.is_folder for name in k.marks + k.others]
    marks = [_TASK_WEIGHTS, *alone, *(mark for kind in folder_formats() for mark in kind.marks)]
    if matches(path.name, alone) or holds_weights(path):
        return True
    return any(matches(PureWindowsPath(member).name, marks) for member in legible_names(path))


def _is_reserved(folder: Path, name: str) -> bool:
    """Whether a model in `folder` has this file or subfolder, or would take it for its own."""
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    is_mark = False  # Of a format so far, which would hide a later one, or the folder's versions.
    for kind in folder_formats():
        if kind.is_in(folder, names) and (is_mark or kind.owns(name, names)):
            return True
        is_mark |= kind.is_marked([name])
    has_versions = any(version.isdecimal() and holds_export(folder / version) for version in names)
    if has_versions and (is_mark or (name.isdecimal() and name not in names)):
        return True
    return _TASK_WEIGHTS in names and matches(name, TASK_FILES)
