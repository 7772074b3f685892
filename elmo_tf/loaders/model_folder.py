"""The original format: options.json, weights.hdf5 or a checkpoint, and vocab.txt for any words."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from elmo_tf.errors import ModelError
from elmo_tf.files.downloads import Unavailable, download
from elmo_tf.files.hdf5 import holds_weights, open_datasets
from elmo_tf.files.json_files import read_json
from elmo_tf.loaders import tf1_checkpoint as tf1
from elmo_tf.loaders.formats import refuse_other_options
from elmo_tf.loaders.model_format import ModelFormat, Wanted, matches, visible
from elmo_tf.spec.arrays import SOFTMAX, read_checked_arrays
from elmo_tf.spec.options import parse_options
from elmo_tf.spec.parts import WORD_TABLE
from elmo_tf.spec.stored_model import StoredModel

OPTIONS, WEIGHTS, VOCABULARY = "options.json", "weights.hdf5", "vocab.txt"
SUFFIXES = ".hdf5", ".h5", ".json"
RUN_CHECKPOINT = "checkpoint.h5"  # Not .hdf5: simple-elmo takes any such file for the weights.

# In order of preference: the file is taken that matches the first pattern to match any.
_OPTIONS = OPTIONS, "*options*.json"
_WEIGHTS = WEIGHTS, "model.hdf5", "*weights*.hdf5", "*.hdf5", "*.h5"
_VOCABULARIES = VOCABULARY, "vocab.txt.gz", "vocab.txt.bz2", "vocab.txt.xz"
_RUN = RUN_CHECKPOINT, "best-step.txt", "corpus", "logs", ".lock"


def _read(folder: Path, source: object, wanted: Wanted) -> StoredModel:
    vocab_given, shapes_only = wanted
    options = _find_file(folder, _OPTIONS) or folder / OPTIONS
    options_source = f"{options.name} of {source}"
    values = read_json(options, options_source)
    refuse_other_options(values, options_source)
    architecture, tokenizer = parse_options(values, options_source)
    weights = _find_file(folder, _WEIGHTS)
    checkpoint = tf1.find_checkpoint(folder)
    # Weights that bilm-tf dumped beside its checkpoint lack the softmax.
    if checkpoint and (vocab_given or not weights):
        arrays = tf1.read_checkpoint(architecture, checkpoint, shapes_only=shapes_only)
        model = StoredModel(architecture, arrays, tokenizer, source_format=tf1.CHECKPOINT_FORMAT)
    elif weights:
        weights_source = f"{weights.name} of {source}"
        model = read_model_files(values, options_source, weights, weights_source, shapes_only)
    else:
        raise ModelError(f"{source} has {options.name}, but no {WEIGHTS} and no checkpoint.")
    if model.uses_vocabulary and not vocab_given and (vocabulary := find_vocabulary(folder)):
        return model.with_vocabulary(vocabulary, f"{vocabulary.name} of {source}")
    return model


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
        layer_norm = bool(options.get("elmo_tf", {}).get("mix_layer_norm"))
        model = StoredModel(
            architecture, arrays, tokenizer, None, layer_norm, "HDF5 in bilm-tf's layout"
        )
        return model.with_encoder_data(lambda name: datasets[name][()].tobytes(), source)


def fetch_folder(url: str, folder: Path) -> None:
    """HTTP cannot list a folder, so this asks for the usual names."""
    folder.mkdir(exist_ok=True)
    download(f"{url}/{OPTIONS}", folder / OPTIONS)
    read_json(folder / OPTIONS)
    download(f"{url}/{WEIGHTS}", folder / WEIGHTS)
    with open_datasets(folder / WEIGHTS, url) as datasets:
        has_words = SOFTMAX[0] in datasets or WORD_TABLE in datasets
    for name in _VOCABULARIES if has_words else ():
        try:
            return download(f"{url}/{name}", folder / name)
        except Unavailable:  # The model would be cached without its words.
            raise
        except ModelError:
            continue


def find_vocabulary(folder: Path) -> Path | None:
    return _find_file(folder, _VOCABULARIES)


def _find_file(folder: Path, patterns: Sequence[str]) -> Path | None:
    found = _preferred((path.name for path in visible(folder) if path.is_file()), patterns)
    if len(found) > 1:
        raise ModelError(
            f"{folder} holds both {found[0]} and {found[1]}. Name the options and the "
            "weights apart, or keep one model in each folder."
        )
    return folder / found[0] if found else None


def _preferred(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """The names that match the first pattern to match any, in any letter case."""
    ordered = sorted(name for name in names if not name.startswith("."))
    found = ([name for name in ordered if matches(name, [pattern])] for pattern in patterns)
    return next(filter(None, found), [])


class _Original(ModelFormat):
    def is_in(self, folder: Path, names: list[str]) -> bool:
        """Options alone prove nothing, since any program may have a file of that name."""
        return bool(_preferred(names, _OPTIONS)) and (
            bool(_preferred(names, [tf1.SHARDS]))
            or any(n == WEIGHTS or holds_weights(folder / n) for n in _preferred(names, _WEIGHTS))
        )

    def owns(self, name: str, names: list[str]) -> bool:
        return matches(name, self.others + (_RUN if RUN_CHECKPOINT in names else ())) or any(
            name in _preferred({*names, name}, patterns) for patterns in (_OPTIONS, _WEIGHTS)
        )


_BESIDE = *_VOCABULARIES, *tf1.CHECKPOINT_FILES
FORMAT = _Original(f"{OPTIONS} with {WEIGHTS} or a checkpoint", _read, _OPTIONS, _BESIDE)
