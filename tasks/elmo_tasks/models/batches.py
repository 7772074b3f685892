"""Examples in batches of similar length, with cached layers, and the graph that predicts them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow as tf

import elmo_tf
from elmo_tasks.kinds import Kind, lengths_of
from elmo_tasks.models.task_model import Batch, Featurizer, TaskModel
from elmo_tasks.models.words import Text
from elmo_tf.files.streams import chunks
from elmo_tf.forks import check_tensorflow_can_run
from elmo_tf.text.padding import padded_rows

# Rows times the longest row. A longer example has a batch to itself.
MAX_POSITIONS = 32_768
BATCH_SIZE = 64
# Examples are sorted by length within a window, which bounds the memory that a stream takes.
EXAMPLES_PER_WINDOW, TOKENS_PER_WINDOW = 4096, 400_000


def padded_tokens(rows: Sequence[list[str]]) -> Text:
    return Text(padded_rows(rows, ""))


def featurizer(embedder: elmo_tf.Embedder | None) -> Featurizer:
    """Runs the biLM on each batch."""
    if embedder is None:
        return padded_tokens
    return lambda rows: _with_layers(rows, embedder.embed(rows, "all"))


def cached_featurizer(
    embedder: elmo_tf.Embedder, name: str, rows: Iterable[list[str]], folder: Path
) -> Featurizer:
    """Runs the biLM once over the distinct rows, unless an earlier run left them in `folder`."""
    numbers = {row: number for number, row in enumerate(dict.fromkeys(map(tuple, rows)))}
    key = hashlib.sha256(json.dumps([name, *numbers]).encode()).hexdigest()[:20]
    with filelock.FileLock(folder / f".{key}.lock"):  # Runs side by side compute it once.
        cache = embedder.cache(list(numbers), folder / f"{key}.hdf5")
    return lambda rows: _with_layers(rows, [cache[numbers[tuple(row)]] for row in rows])


def _with_layers(rows: Sequence[list[str]], arrays: list[np.ndarray]) -> Text:
    tokens, (depth, _, dim) = padded_tokens(rows).tokens, arrays[0].shape
    layers = np.zeros((depth, *tokens.shape, dim), np.float32)
    for index, array in enumerate(arrays):
        layers[:, index, : array.shape[1]] = array
    return Text(tokens, tuple(layers))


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


class Predictor:
    """Runs a model on examples, in batches of similar length."""

    def __init__(self, model: TaskModel) -> None:
        self.model = model
        self._graph = tf.function(lambda batch: model.decode(model(batch)), autograph=False)

    def predict(
        self, examples: Iterable[Any], source: object, featurize: Featurizer
    ) -> Iterator[Any]:
        """A prediction for each example, lazily and in order."""
        check_tensorflow_can_run()
        model, done = self.model, 0

        def size(example: Any) -> int:
            return sum(map(len, model.rows(example)))

        for window in chunks(examples, EXAMPLES_PER_WINDOW, size, TOKENS_PER_WINDOW):
            lengths = lengths_of(type(model), window, source, done + 1)
            predicted: dict[int, Any] = {}
            for numbers in length_batches(type(model), lengths, BATCH_SIZE, lengths):
                batch = self._predict_batch([window[number] for number in numbers], featurize)
                predicted.update(zip(numbers, batch, strict=True))
            yield from (predicted[number] for number in range(len(window)))
            done += len(window)

    def _predict_batch(self, examples: list[Any], featurize: Featurizer) -> list[Any]:
        batch = self.model.batch(examples, featurize)
        decoded = self._graph.get_concrete_function(batch_signature(batch))(batch)
        return self.model.predictions(examples, tf.nest.map_structure(np.asarray, decoded))
