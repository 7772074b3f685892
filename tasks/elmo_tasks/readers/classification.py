"""Texts with one label each: trees, CSV, TSV or JSON lines."""

from collections.abc import Iterator

from elmo_tasks.examples import Labelled
from elmo_tasks.readers.source import (
    FilePath,
    Line,
    at_least_one,
    lines_of,
    peek,
    suffix_of,
)
from elmo_tasks.readers.tables import TABLE_SUFFIXES, Column, check_spellings, read_columns
from elmo_tasks.readers.tokens import tokenize
from elmo_tasks.readers.trees import read_trees, starts_a_tree
from elmo_tf.text.read_options import ReadOptions

TEXT_NAMES = ("text", "sentence", "review", "tweet", "comment", "message", "content", "document")
LABEL_NAMES = ("label", "class", "category", "sentiment", "target", "intent", "topic")


def read(path: FilePath, options: ReadOptions) -> list[Labelled]:
    first, lines = peek(lines_of(path, options))
    if starts_a_tree(first) and suffix_of(path) not in TABLE_SUFFIXES:
        return at_least_one(read_trees(lines, options.phrases), path)
    label = Column(LABEL_NAMES, "--label-column", options.label_column, is_label=True)
    rows = at_least_one(read_columns(lines, [_text_column(options), label]), path)
    check_spellings(rows)
    texts = tokenize((Line(place, text) for place, (text, _) in rows), options, allow_empty=False)
    return [Labelled(tokens, cells[1]) for tokens, (_, cells) in zip(texts, rows, strict=True)]


def read_raw(path: FilePath, options: ReadOptions) -> Iterator[Labelled]:
    lines = lines_of(path, options)
    if suffix_of(path) in TABLE_SUFFIXES or options.text_column:
        rows = read_columns(lines, [_text_column(options)])
        lines = (Line(place, text) for place, (text,) in rows)
    return (Labelled(tokens) for tokens in tokenize(lines, options))


def _text_column(options: ReadOptions) -> Column:
    return Column(TEXT_NAMES, "--text-column", options.text_column)
