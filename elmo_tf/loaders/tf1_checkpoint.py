"""TensorFlow's stored variables, and the checkpoints of them that bilm-tf writes as it trains."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from elmo_tf.errors import ModelError
from elmo_tf.spec.architecture import Architecture
from elmo_tf.spec.arrays import SOFTMAX, Arrays, Shape, read_checked_arrays
from elmo_tf.spec.parts import WORD_TABLE, lstm_prefix

CHECKPOINT_FORMAT = "bilm-tf checkpoint"
SHARDS = "*.data-?????-of-?????"
CHECKPOINT_FILES = "checkpoint", "*.index", "*.meta", SHARDS

_LSTM_VARIABLE = re.compile(r"RNN_(\d)/rnn/(?:multi_rnn_cell/cell_(\d+)/)?lstm_cell/(.+)")
_LSTM_NAMES = {"kernel": "W_0", "bias": "B", "projection/kernel": "W_P_0"}


def find_checkpoint(folder: Path) -> Path | None:
    """The prefix of the folder's current checkpoint.

    Its `checkpoint` file holds the path at the time of training, so only the name is used.
    """
    prefixes = [path.with_suffix("") for path in folder.glob("*.index")]
    state = folder / "checkpoint"
    named = state.is_file() and re.search(rb'([^/\\"]+)"\s*$', state.read_bytes(), re.MULTILINE)
    for prefix in prefixes:
        if named and prefix.name.encode() == named[1]:
            return prefix
    return max(prefixes, key=lambda p: list(map(int, re.findall(r"\d+", p.name))), default=None)


def read_checkpoint(
    architecture: Architecture, prefix: Path, slot: str = "", shapes_only: bool = False
) -> Arrays:
    """Reads the weights or, with `slot="/Adagrad"`, the optimiser's accumulators, if any."""
    stored, read = open_variables(prefix, f"the checkpoint {prefix}")
    if slot and not any(key.endswith(slot) for key in stored):
        return {}
    keys = {_dumped_name(key): key for key in stored if "/Adagrad" not in key}
    if WORD_TABLE in keys and SOFTMAX[1] in keys:
        keys.setdefault(SOFTMAX[0], keys[WORD_TABLE])  # With share_embedding_softmax.
    shapes = {name: stored[key] for name, key in keys.items()}
    return read_checked_arrays(
        architecture, shapes, lambda name: read(keys[name] + slot), prefix, shapes_only
    )


def open_variables(
    prefix: Path, source: object
) -> tuple[dict[str, Shape], Callable[[str], np.ndarray]]:
    """The shape under each key of a checkpoint or a SavedModel, and a function that reads a key."""
    import tensorflow as tf

    def checked(call: Callable[..., Any], *arguments: str) -> Any:
        try:
            return call(*arguments)
        except (tf.errors.OpError, RuntimeError, IndexError, ValueError) as error:
            raise ModelError(
                f"The variables of {source} are damaged or cut short. Copy its .index and .data "
                f"files again. ({str(error).splitlines()[0][:160]})"
            ) from None

    reader = checked(tf.train.load_checkpoint, str(prefix))
    shapes = {key: tuple(shape) for key, shape in checked(reader.get_variable_to_shape_map).items()}
    return shapes, lambda key: np.asarray(checked(reader.get_tensor, key))


def _dumped_name(key: str) -> str:
    key = key.removeprefix("lm/")
    if match := _LSTM_VARIABLE.fullmatch(key):
        direction, layer, name = match.groups()
        return f"{lstm_prefix(int(direction), int(layer or 0))}/{_LSTM_NAMES.get(name, name)}"
    return key
