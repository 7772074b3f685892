"""Examples in batches of similar length, with the frozen biLM's layers from a cache."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import filelock
import numpy as np
import tensorflow as tf

import elmo_tf
from elmo_tasks.kinds import Kind
from elmo_tasks.task_model import Batch, Featurizer
from elmo_tasks.words import Text
from elmo_tf.text.padding import padded_rows

# Rows times the longest row. A longer example has a batch to itself.
MAX_POSITIONS = 32_768


def padded_tokens(rows: Sequence[list[str]]) -> Text:
    return Text(padded_rows(rows, ""))


def cached_featurizer(
    embedder: elmo_tf.Embedder, name: str, rows: Iterable[list[str]], folder: Path
) -> Featurizer:
    """Runs the biLM once over the distinct rows, unless an earlier run left them in `folder`."""
    numbers = {row: number for number, row in enumerate(dict.fromkeys(map(tuple, rows)))}
    key = hashlib.sha256(json.dumps([name, *numbers]).encode()).hexdigest()[:20]
    with filelock.FileLock(folder / f".{key}.lock"):  # Runs side by side compute it once.
        cache = embedder.cache(list(numbers), folder / f"{key}.hdf5")

    def featurize(rows: Sequence[list[str]]) -> Text:
        tokens = padded_tokens(rows).tokens
        layers = np.zeros((embedder.num_layers, *tokens.shape, embedder.dim), np.float32)
        for index, row in enumerate(rows):
            layers[:, index, : len(row)] = cache[numbers[tuple(row)]]
        return Text(tokens, tuple(layers))

    return featurize


def length_batches(
    kind: type[Kind], lengths: Sequence[int], size: int, keys: Sequence[float] | np.ndarray
) -> list[list[int]]:
    """The examples' numbers in the order of `keys`, cut into batches."""
    groups: list[list[int]] = []
    size, longest = min(size, kind.max_batch_size), 0
    for number in np.argsort(keys, kind="stable").tolist():
        longest = max(longest, lengths[number])
        positions = (len(groups[-1]) + 1) * longest if groups else 0
        fits = positions <= MAX_POSITIONS and positions * longest <= kind.max_position_pairs
        if groups and len(groups[-1]) < size and fits:
            groups[-1].append(number)
        else:
            groups.append([number])
            longest = lengths[number]
    return groups


def batch_signature(batch: Batch) -> Batch:
    """A signature for such batches, so that one graph serves them all."""

    def spec(array: np.ndarray) -> tf.TensorSpec:
        return tf.TensorSpec(
            [None] * array.ndim, tf.string if array.dtype == object else array.dtype
        )

    return tf.nest.map_structure(spec, batch)
