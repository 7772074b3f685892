"""Runs a task's model on examples, and scores what it says."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from elmo_tasks.batches import any_size, grouped, lengths_of, plain_text
from elmo_tasks.task_model import TaskModel, TextOf
from elmo_tf.text.sentences import chunks

BATCH_SIZE = 64
# Examples are sorted by length within a window, which bounds the memory that a stream takes.
EXAMPLES_PER_WINDOW, TOKENS_PER_WINDOW = 4096, 400_000


class Predictor:
    def __init__(self, model: TaskModel) -> None:
        self._model = model
        self._graph = tf.function(lambda batch: model.decide(model(batch)), autograph=False)

    def predict(
        self, examples: Iterable[Any], source: object, text_of: TextOf = plain_text
    ) -> Iterator[Any]:
        """A prediction for each example, lazily and in order."""
        model, done = self._model, 0

        def size(example: Any) -> int:
            return sum(map(len, model.rows(example)))

        for window in chunks(examples, EXAMPLES_PER_WINDOW, size, TOKENS_PER_WINDOW):
            lengths = lengths_of(type(model), window, source, done + 1)
            predicted: dict[int, Any] = {}
            for numbers in grouped(type(model), lengths, BATCH_SIZE, lengths):
                own = self._predict_batch([window[number] for number in numbers], text_of)
                predicted.update(zip(numbers, own, strict=True))
            yield from (predicted[number] for number in range(len(window)))
            done += len(window)

    def _predict_batch(self, examples: list[Any], text_of: TextOf) -> list[Any]:
        batch = self._model.batch(examples, text_of)
        decided = self._graph.get_concrete_function(any_size(batch))(batch)
        return self._model.predictions(examples, tf.nest.map_structure(np.asarray, decided))

    def evaluate(
        self, examples: list[Any], source: object, text_of: TextOf = plain_text
    ) -> dict[str, float]:
        predicted = list(self.predict(examples, source, text_of))
        return self._model.score(examples, predicted) | {"examples": len(examples)}
