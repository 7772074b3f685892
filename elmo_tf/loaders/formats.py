"""The model formats, and which of them a folder holds."""

import pkgutil
from pathlib import Path
from typing import Any

from elmo_tf.errors import ModelError
from elmo_tf.loaders.export import holds_export, newest_version
from elmo_tf.loaders.model_format import ModelFormat, Wanted, visible
from elmo_tf.spec.stored_model import StoredModel

# Each module has a `FORMAT`. A folder with the marks of several is read as the first of them.
FORMATS = [
    "elmo_tf.loaders.hub",
    "elmo_tf.loaders.export",
    "elmo_tf.loaders.manylangs.folder",
    "elmo_tf.loaders.model_folder",
    "elmo_tf.loaders.keras_file",
]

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
    """Reads the model in `folder`, in its newest version, or in its only subfolder."""
    for _ in range(_MAX_DEPTH):
        paths = visible(folder)
        if kind := format_of_folder([path.name for path in paths if path.is_file()]):
            return kind.read(folder, source, wanted)
        names = [path.name for path in paths if path.is_dir()]
        exports = [name for name in names if holds_export(folder / name)]
        inner = names[0] if len(names) == 1 else newest_version(exports)
        if inner is None:
            break
        folder = folder / inner
    expected = ", or ".join(kind.description for kind in reversed(folder_formats()))
    hint = f" If one of its folders does, such as {names[0]}, name that." if names else ""
    raise ModelError(f"{source} holds no model: expected {expected}.{hint}")
