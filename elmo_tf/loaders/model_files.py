"""The names that no output may take, because a model has them or would take them for its own."""

import os
from pathlib import Path, PureWindowsPath

from elmo_tf.files.archives import legible_names
from elmo_tf.files.hdf5 import holds_weights
from elmo_tf.loaders.export import holds_export
from elmo_tf.loaders.formats import all_formats, folder_formats
from elmo_tf.loaders.model_format import matches

# A trained task is no format that `load` reads. Its weights mark its folder.
_TASK_WEIGHTS = "task-weights.hdf5"
TASK_FILES = _TASK_WEIGHTS, "task.json", "results.json"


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
