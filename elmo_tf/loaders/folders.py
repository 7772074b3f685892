"""Tells apart the kinds of folder that hold a model."""

from pathlib import Path
from typing import NamedTuple

from elmo_tf.errors import ModelError
from elmo_tf.files.json_files import read_json
from elmo_tf.loaders.export import newest_version, read_export
from elmo_tf.loaders.manylangs import folder as manylangs
from elmo_tf.loaders.model_files import (
    OPTIONS_PATTERNS,
    VOCABULARY_PATTERNS,
    WEIGHTS_PATTERNS,
    preferred_matches,
)
from elmo_tf.loaders.model_folder import OPTIONS, WEIGHTS, read_model_files
from elmo_tf.loaders.tf1_checkpoint import CHECKPOINT_FORMAT, find_checkpoint, read_checkpoint
from elmo_tf.spec.options import parse_options
from elmo_tf.spec.stored_model import StoredModel

_MAX_DEPTH = 8


class Wanted(NamedTuple):
    """What the caller needs of a model."""

    vocab_given: bool = False  # It has the vocabulary, so it wants the softmax and no vocab.txt.
    shapes_only: bool = False  # See `read_checked_arrays`.


def read_folder(folder: Path, source: object, wanted: Wanted) -> StoredModel:
    """Reads the model in `folder`, in its newest version, or in its only subfolder."""
    for _ in range(_MAX_DEPTH):
        if (folder / "tfhub_module.pb").exists():
            from elmo_tf.loaders.hub.module import read_hub_module  # It imports TensorFlow.

            return read_hub_module(folder, source, wanted.shapes_only)
        if (folder / "saved_model.pb").exists():
            return read_export(folder, source, wanted.shapes_only)
        if any((folder / name).exists() for name in manylangs.MARKS):
            return manylangs.read_manylangs(folder, source, wanted.shapes_only)
        if options := _find_file(folder, *OPTIONS_PATTERNS):
            return _read_original(options, source, wanted)
        names = [path.name for path in _visible(folder) if path.is_dir()]
        exports = [name for name in names if (folder / name / "saved_model.pb").exists()]
        inner = names[0] if len(names) == 1 else newest_version(exports)
        if inner is None:
            break
        folder = folder / inner
    raise ModelError(
        f"{source} holds no model: expected {OPTIONS} with {WEIGHTS} or a checkpoint, a Hub "
        "module, ELMoForManyLangs' files, or an export."
        + (f" If one of its folders does, such as {names[0]}, name that." if names else "")
    )


def _read_original(options: Path, source: object, wanted: Wanted) -> StoredModel:
    vocab_given, shapes_only = wanted
    folder, options_source = options.parent, f"{options.name} of {source}"
    values = read_json(options, options_source)
    architecture, tokenizer = parse_options(values, options_source)
    weights = _find_file(folder, *WEIGHTS_PATTERNS)
    checkpoint = find_checkpoint(folder)
    # Weights that bilm-tf dumped beside its checkpoint lack the softmax.
    if checkpoint and (vocab_given or not weights):
        arrays = read_checkpoint(architecture, checkpoint, shapes_only=shapes_only)
        model = StoredModel(architecture, arrays, tokenizer, source_format=CHECKPOINT_FORMAT)
    elif weights:
        weights_source = f"{weights.name} of {source}"
        model = read_model_files(values, options_source, weights, weights_source, shapes_only)
    else:
        raise ModelError(f"{source} has {options.name}, but no {WEIGHTS} and no checkpoint.")
    if model.uses_vocabulary and not vocab_given and (vocabulary := find_vocabulary(folder)):
        return model.with_vocabulary(vocabulary, f"{vocabulary.name} of {source}")
    return model


def find_vocabulary(folder: Path) -> Path | None:
    return _find_file(folder, *VOCABULARY_PATTERNS)


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MAC")))
    except OSError as error:
        raise ModelError(f"Cannot read {folder}: {error.strerror}.") from None


def _find_file(folder: Path, *patterns: str) -> Path | None:
    """The one file that matches the first pattern to match any, in any letter case."""
    matches = preferred_matches((p.name for p in _visible(folder) if p.is_file()), patterns)
    if len(matches) > 1:
        raise ModelError(
            f"{folder} holds both {matches[0]} and {matches[1]}. Name the options and the "
            "weights apart, or keep one model in each folder."
        )
    return folder / matches[0] if matches else None
