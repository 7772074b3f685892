"""A task's model as a graph that predicts."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from elmo_tasks.batches import batch_signature, length_batches, padded_tokens
from elmo_tasks.kinds import lengths_of
from elmo_tasks.task_model import Featurizer, TaskModel
from elmo_tf.files.streams import chunks

BATCH_SIZE = 64
# Examples are sorted by length within a window, which bounds the memory that a stream takes.
EXAMPLES_PER_WINDOW, TOKENS_PER_WINDOW = 4096, 400_000


class Predictor:
    """Runs a model on examples, in batches of similar length."""

    def __init__(self, model: TaskModel) -> None:
        self.model = model
        self._graph = tf.function(lambda batch: model.decode(model(batch)), autograph=False)

    def predict(
        self, examples: Iterable[Any], source: object, featurize: Featurizer = padded_tokens
    ) -> Iterator[Any]:
        """A prediction for each example, lazily and in order."""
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
