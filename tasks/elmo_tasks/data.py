"""A task's files, read as its settings say."""

from collections.abc import Iterable
from typing import Any

from elmo_tasks.batches import lengths_of
from elmo_tasks.models import MODELS
from elmo_tasks.readers import classification, coref, entailment, qa, srl, tagging
from elmo_tasks.readers.options import ReadOptions
from elmo_tasks.settings import Settings
from elmo_tf.errors import InputError

_READERS = {
    reader.__name__.rpartition(".")[2]: reader
    for reader in (tagging, classification, entailment, qa, srl, coref)
}


def read_labelled(path: str, settings: Settings, encoding: str, phrases: bool = False) -> list[Any]:
    examples = _READERS[settings.task].read(
        path, _options(settings, encoding=encoding, phrases=phrases)
    )
    lengths_of(MODELS[settings.task], examples, path)
    return examples


def read_raw(path: str, settings: Settings, encoding: str, text_format: str) -> Iterable[Any]:
    if text_format != "auto" and settings.task != "tagging":
        raise InputError("--input-format is for tagging. Other tasks go by the file's content.")
    options = _options(settings, encoding=encoding, text_format=text_format)
    return _READERS[settings.task].read_raw(path, options)


def _options(settings: Settings, **more: Any) -> ReadOptions:
    columns = settings.model_dump(include={"text_column", "label_column"})
    return ReadOptions(settings.tokenizer, **columns, **more)
