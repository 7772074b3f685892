"""A served tagger or classifier, which predicts for a file as a `TrainedTask` does."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elmo_serving.client import Client
from elmo_tasks.arguments import checked_keywords, reading_options
from elmo_tasks.data import read_raw
from elmo_tasks.folder import read_settings
from elmo_tasks.settings import Settings
from elmo_tf.errors import InputError, ModelError
from elmo_tf.readers.read_options import FLAG_NAMES


class ServedTask:
    """The task's `folder` is needed only for the columns that it was trained on."""

    def __init__(self, address: str, model_name: str, folder: Path | None = None) -> None:
        self._client = Client(address, model_name)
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
        keyed, to_send = itertools.tee(read_raw(path, settings, options))
        records = self._client.task_records(self._model, (example.tokens for _, example in to_send))
        for (key, _), record in zip(keyed, records, strict=True):
            yield record | {"key": key}
