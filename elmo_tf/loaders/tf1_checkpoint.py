"""The TensorFlow 1 checkpoints that bilm-tf writes while it trains."""

import re
from pathlib import Path

from elmo_tf.errors import ModelError
from elmo_tf.spec.architecture import Architecture
from elmo_tf.spec.arrays import (
    SOFTMAX,
    Arrays,
    read_checked_arrays,
)
from elmo_tf.spec.parts import WORD_TABLE, lstm_prefix

CHECKPOINT_FORMAT = "bilm-tf checkpoint"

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
    import tensorflow as tf

    try:
        reader = tf.train.load_checkpoint(str(prefix))
        shapes = reader.get_variable_to_shape_map()
        if slot and not any(key.endswith(slot) for key in shapes):
            return {}
        keys = {_dumped_name(key): key for key in shapes if "/Adagrad" not in key}
        if WORD_TABLE in keys and SOFTMAX[1] in keys:
            keys.setdefault(SOFTMAX[0], keys[WORD_TABLE])  # With share_embedding_softmax.
        return read_checked_arrays(
            architecture,
            {name: tuple(shapes[key]) for name, key in keys.items()},
            lambda name: reader.get_tensor(keys[name] + slot),
            prefix,
            shapes_only,
        )
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        raise ModelError(
            f"The checkpoint {prefix} is damaged or incomplete. Copy its .index and .data files "
            f"again. ({str(error).splitlines()[0][:160]})"
        ) from None


def _dumped_name(key: str) -> str:
    key = key.removeprefix("lm/")
    if match := _LSTM_VARIABLE.fullmatch(key):
        direction, layer, name = match.groups()
        return f"{lstm_prefix(int(direction), int(layer or 0))}/{_LSTM_NAMES.get(name, name)}"
    return key
