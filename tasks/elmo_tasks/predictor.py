"""A trained task, which predicts for new texts and is scored on labelled ones."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from elmo_tasks.arguments import (
    Source,
    as_file,
    checked_keywords,
    is_path,
    reading_options,
)
from elmo_tasks.batches import batch_signature, length_batches, lengths_of, padded_tokens
from elmo_tasks.data import read_labelled, read_raw
from elmo_tasks.folder import read_task
from elmo_tasks.settings import Settings
from elmo_tasks.splits import check_labels, labels_of
from elmo_tasks.task_model import Featurizer, TaskModel
from elmo_tf.errors import InputError
from elmo_tf.text.lines import display_name
from elmo_tf.text.read_options import FLAG_NAMES, ReadOptions
from elmo_tf.text.sentences import chunks

BATCH_SIZE = 64
# Examples are sorted by length within a window, which bounds the memory that a stream takes.
EXAMPLES_PER_WINDOW, TOKENS_PER_WINDOW = 4096, 400_000


def load(folder: str | os.PathLike) -> "TrainedTask":
    """Opens a folder that `train` or `elmo-tf task train` wrote."""
    if not is_path(folder):
        raise InputError(f"Expected the path of a task's folder, not {type(folder).__name__}.")
    return TrainedTask(read_task(Path(folder).expanduser()))


class TrainedTask:
    """Make one with `elmo_tasks.load`.

    Its methods take a file's path or examples. Their keywords are the flags that say how a file is
    read, such as `text_column` and `id_column`.
    """

    def __init__(self, model: TaskModel) -> None:
        self._model, self._predictor = model, Predictor(model)

    @property
    def task(self) -> str:
        return self._model.settings.task

    @property
    def labels(self) -> list[str]:
        """The labels or tags of the training data."""
        return list(self._model.lexicon.labels)

    def predict(self, texts: Source, **reading: Any) -> list[dict[str, Any]]:
        """What `elmo-tf task predict` prints: a dict for each text, in order, with its `key`."""
        return list(self.predict_iter(texts, **reading))

    def predict_iter(self, texts: Source, **reading: Any) -> Iterator[dict[str, Any]]:
        """Like `predict`, but lazily and in bounded memory."""
        settings, options = self._reading(reading)
        with as_file(texts, self.task, options, "texts", labelled=False) as (path, options):
            keyed, to_predict = itertools.tee(read_raw(path, settings, options))
            examples = (example for _, example in to_predict)
            predictions = self._predictor.predict(examples, display_name(path))
            for (key, _), prediction in zip(keyed, predictions, strict=True):
                yield {"key": key} | self._model.as_json(prediction)

    def evaluate(self, examples: Source, **reading: Any) -> dict[str, Any]:
        """What `elmo-tf task evaluate` prints: `score`, from 0 to 100, and the other measures."""
        model, (settings, options) = self._model, self._reading(reading)
        name = display_name(examples) if isinstance(examples, str | os.PathLike) else "the data"
        with as_file(examples, self.task, options, name, labelled=True) as (path, options):
            gold = read_labelled(path, settings, options)
        check_labels(labels_of(type(model), gold), self.labels, name)
        predicted = list(self._predictor.predict(gold, name))
        scores = model.score(gold, predicted) | {"examples": len(gold)}
        return {"task": self.task, **scores, **model.class_scores(gold, predicted)}

    def _reading(self, keywords: dict[str, Any]) -> tuple[Settings, ReadOptions]:
        keywords, settings = checked_keywords(keywords, FLAG_NAMES), self._model.settings
        options = reading_options({"tokenizer": settings.tokenizer} | keywords)
        return settings.model_copy(update={"tokenizer": options.tokenizer}), options


class Predictor:
    """Runs a model on examples, in batches of similar length."""

    def __init__(self, model: TaskModel) -> None:
        self._model = model
        self._graph = tf.function(lambda batch: model.decode(model(batch)), autograph=False)

    def predict(
        self, examples: Iterable[Any], source: object, featurize: Featurizer = padded_tokens
    ) -> Iterator[Any]:
        """A prediction for each example, lazily and in order."""
        model, done = self._model, 0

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
        batch = self._model.batch(examples, featurize)
        decoded = self._graph.get_concrete_function(batch_signature(batch))(batch)
        return self._model.predictions(examples, tf.nest.map_structure(np.asarray, decoded))
