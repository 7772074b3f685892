"""A trained task, in a folder or on a server, which predicts for new texts."""

import itertools
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import elmo_serving
from elmo_tasks.arguments import Examples, as_file, checked_keywords, is_path, reading_options
from elmo_tasks.data import read_labelled, read_raw
from elmo_tasks.folder import StoredTask, read_settings
from elmo_tasks.kinds import KINDS
from elmo_tasks.settings import Settings
from elmo_tasks.splits import check_labels, labels_of
from elmo_tf.embedder import Embedder
from elmo_tf.errors import InputError, ModelError, refuse_unused
from elmo_tf.files.lines import display_name
from elmo_tf.files.streams import peek
from elmo_tf.forks import forks_wait
from elmo_tf.readers.formats import check_options_apply
from elmo_tf.readers.read_options import FLAG_NAMES, ReadOptions

if TYPE_CHECKING:
    from elmo_tasks.models.batches import Predictor


def load(
    folder: str | os.PathLike, *, engine: str = "auto", precision: str = "float32"
) -> "TrainedTask":
    """Opens a folder that `train` wrote. `engine` and `precision` are as in `elmo_tf.load`."""
    if not is_path(folder):
        raise InputError(f"Expected the path of a task's folder, not {type(folder).__name__}.")
    stored = StoredTask(Path(folder).expanduser())
    if stored.bilm:
        return TrainedTask(stored, Embedder(stored.bilm, precision, engine=engine))
    refuse_unused(
        {"--engine": engine != "auto", "--precision": precision != "float32"}, "without ELMo"
    )
    return TrainedTask(stored, None)


class TrainedTask:
    """Make one with `elmo_tasks.load`.

    Its methods take a file's path or examples. Their keywords are the flags that say how a file is
    read, such as `text_column` and `id_column`.
    """

    def __init__(self, stored: StoredTask, embedder: Embedder | None) -> None:
        self._settings, self._labels = stored.settings, stored.lexicon.labels
        self._source: StoredTask | Predictor = stored
        self._embedder = embedder
        self._starting = threading.Lock()

    def _start(self) -> "Predictor":
        """The model is built on first use, so that a mistake in a file shows before it."""
        with forks_wait(), self._starting:
            from elmo_tasks.models.batches import Predictor, featurizer

            if isinstance(self._source, StoredTask):
                self._featurize = featurizer(self._embedder)
                self._source = Predictor(self._source.build())
            return self._source

    @property
    def task(self) -> str:
        return self._settings.task

    @property
    def labels(self) -> list[str]:
        """The labels or tags of the training data."""
        return list(self._labels)

    def predict(self, texts: Examples, **reading: Any) -> list[dict[str, Any]]:
        """What `elmo-tf task predict` prints: a dict for each text, in order, with its `key`."""
        return list(self.predict_iter(texts, **reading))

    def predict_iter(self, texts: Examples, **reading: Any) -> Iterator[dict[str, Any]]:
        """Like `predict`, but lazily and in bounded memory."""
        settings, options = self._reading(reading)
        with as_file(texts, self.task, options, "texts", labelled=False) as (path, options):
            _, records = peek(read_raw(path, settings, options), 1)
            predictor, (keyed, to_predict) = self._start(), itertools.tee(records)
            examples = (example for _, example in to_predict)
            predictions = predictor.predict(examples, display_name(path), self._featurize)
            for (key, _), prediction in zip(keyed, predictions, strict=True):
                yield {"key": key} | predictor.model.as_json(prediction)

    def evaluate(self, examples: Examples, **reading: Any) -> dict[str, Any]:
        """What `elmo-tf task evaluate` prints: `score`, from 0 to 100, and the other measures."""
        settings, options = self._reading(reading)
        name = display_name(examples) if isinstance(examples, str | os.PathLike) else "the data"
        with as_file(examples, self.task, options, name, labelled=True) as (path, options):
            check_options_apply(options, [path], has_parts=True)
            gold = read_labelled(path, settings, options)
        check_labels(labels_of(KINDS[self.task], gold), self.labels, name)
        predictor = self._start()
        model, predicted = predictor.model, list(predictor.predict(gold, name, self._featurize))
        scores = model.score(gold, predicted) | {"examples": len(gold)}
        return {"task": self.task, **scores, **model.class_scores(gold, predicted)}

    def _reading(self, keywords: dict[str, Any]) -> tuple[Settings, ReadOptions]:
        keywords, settings = checked_keywords(keywords, FLAG_NAMES), self._settings
        options = reading_options({"tokenizer": settings.tokenizer} | keywords)
        # Training has settled what bare tags mean: without a scheme, it took them as plain.
        settled = {"tokenizer": options.tokenizer, "tag_scheme": settings.tag_scheme or "plain"}
        return settings.model_copy(update=settled), options


class ServedTask:
    """A tagger or a classifier. `folder` is needed only for the columns that it was trained on."""

    def __init__(self, address: str, model_name: str, folder: Path | None = None) -> None:
        self._client = elmo_serving.Client(address, model_name)
        self._model = model = self._client.served_model()
        if model.task is None:
            raise ModelError(f"{model} is not an export of `elmo-tf task export`.")
        self.task, self.labels = model.task, model.labels
        self._settings = read_settings(folder) if folder else Settings(task=self.task)
        if self._settings.task != self.task:
            raise InputError(f"{folder} is for {self._settings.task}, but {model} for {self.task}.")

    def predict_iter(self, path: str, **reading: Any) -> Iterator[dict[str, Any]]:
        keywords = checked_keywords(reading, FLAG_NAMES)
        options = reading_options({"tokenizer": self._model.tokenizer} | keywords)
        settings = self._settings.model_copy(update={"tokenizer": options.tokenizer})
        keyed, to_send, to_place = itertools.tee(read_raw(path, settings, options), 3)
        tokens = (example.tokens for _, example in to_send)
        texts = (getattr(example, "text", None) for _, example in to_place)
        records = self._client.task_records(self._model, tokens, texts)
        for (key, _), record in zip(keyed, records, strict=True):
            yield record | {"key": key}
