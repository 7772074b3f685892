"""A task's files, read as its settings say."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from elmo_tasks.kinds import KINDS, lengths_of
from elmo_tasks.readers import classification, coref, entailment, qa, srl, tagging
from elmo_tasks.settings import Settings
from elmo_tf.files.lines import FilePath
from elmo_tf.readers.formats import GRID_FORMATS, OBJECT_FORMATS, check_options_apply, format_of
from elmo_tf.readers.read_options import ReadOptions

_READERS = {
    reader.__name__.rpartition(".")[2]: reader
    for reader in (tagging, classification, entailment, qa, srl, coref)
}


def read_labelled(
    path: FilePath, settings: Settings, options: ReadOptions | None = None
) -> list[Any]:
    """The tokenizer is that of `settings`, and so is any column that `options` does not name."""
    examples = _READERS[settings.task].read(path, _as_trained(options, settings))
    lengths_of(KINDS[settings.task], examples, path)
    return examples


def read_raw(
    path: FilePath, settings: Settings, options: ReadOptions | None = None
) -> Iterator[tuple[str, Any]]:
    """Yields `(key, example)` for every record, even an empty one. The key is the user's id, or
    else the record's number from 0.
    """
    options = options or ReadOptions()
    check_options_apply(options, [path], has_parts=settings.task in ("entailment", "qa"))
    # Training's column is one of tokens for a tagger, and else one of a table. Prose has none.
    tables = GRID_FORMATS + OBJECT_FORMATS + ("auto",) * bool(options.id_column or options.header)
    alike = ("conll",) if settings.task == "tagging" else tables
    if format_of(path, options.input_format) not in alike:
        settings = settings.model_copy(update={"text_column": None})
    return _READERS[settings.task].read_raw(path, _as_trained(options, settings))


def _as_trained(options: ReadOptions | None, settings: Settings) -> ReadOptions:
    options = options or ReadOptions()
    return dataclasses.replace(
        options,
        tokenizer=settings.tokenizer,
        text_column=options.text_column or settings.text_column,
        label_column=options.label_column or settings.label_column,
        tag_scheme=options.tag_scheme or settings.tag_scheme,
    )
